"""ti.ui off screen: the canvas, the camera and the 3-D scene."""

import numpy as np
import pytest

import taichi_like as ti

SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2
TWO_TRIANGLES = np.array([0, 1, 2, 0, 2, 3])


@pytest.fixture
def window():
    window = ti.ui.Window("test", (160, 100), show_window=False)
    yield window
    window.destroy()


@pytest.fixture
def camera():
    """One unit at the origin is 25 pixels."""
    camera = ti.ui.Camera()
    camera.position(0, 0, 2)
    camera.lookat(0, 0, 0)
    camera.fov(90)
    return camera


@pytest.fixture
def scene(window, camera):
    window.get_scene().set_camera(camera)
    return window.get_scene()


def picture(window):
    window.get_canvas().scene(window.get_scene())
    return window.get_image_buffer_as_numpy()[..., :3]


def test_the_canvas_draws_in_order_over_its_background(window, arch):
    centres = ti.Vector.field(2, ti.f32, 1)
    centres[0] = 0.5, 0.5
    canvas = window.get_canvas()
    canvas.circles(centres, 0.2, color=(1, 0, 0))
    centres[0] = 0, 0  # too late for this frame
    canvas.lines(np.array([[0, 0.5], [1, 0.5]]), 0.04, color=(0, 1, 0))
    canvas.set_background_color((0, 0, 1))
    image = window.get_image_buffer_as_numpy()[..., :3]
    assert image[80, [50, 60, 75]].tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert image[5, :, 1].sum() == pytest.approx(4)
    window.show()
    assert (window.get_image_buffer_as_numpy()[..., :3] == [0, 0, 1]).all()


def test_an_image_is_stretched_and_triangles_blend_their_colours(window):
    canvas = window.get_canvas()
    canvas.set_image(np.array([[0, 255]], np.uint8))
    corners = np.array([[0, 0], [0.3, 0], [0, 0.3]])
    canvas.triangles(corners, indices=np.array([0, 1, 2]), per_vertex_color=np.eye(3))
    image = window.get_image_buffer_as_numpy()
    assert image[150, [49, 50], 0].tolist() == [0, 1]
    assert image[16, 10, :3] == pytest.approx([1 / 3] * 3, abs=0.03)
    with pytest.raises(ValueError, match="there are 3 vertices"):
        canvas.triangles(corners, indices=np.array([0, 1, 3]))


def test_the_camera_matrices_take_the_world_to_the_screen(camera):
    camera.z_near(1)
    camera.z_far(3)
    points = np.array([[2, 1, 1, 1], [0, 0, -1, 1]])
    clip = points @ camera.get_view_matrix() @ camera.get_projection_matrix(2)
    np.testing.assert_allclose(clip[:, :3] / clip[:, 3:], [[1, 1, 1], [0, 0, 0]], atol=1e-6)


def test_a_sphere_is_lit_and_hides_what_is_behind_it(window, scene):
    scene.point_light((0, 0, 2), (0.5, 0.5, 0.5))
    scene.ambient_light((0.25, 0.25, 0.25))
    scene.particles(np.zeros((1, 3)), 1, color=(1, 0, 0))
    scene.mesh(4 * SQUARE, TWO_TRIANGLES, color=(0, 1, 0))
    image = picture(window)
    assert image[80, 50] == pytest.approx([0.75, 0, 0], abs=0.01)
    assert (image[..., 0] > 0).sum() == pytest.approx(np.pi * 50**2 / 3, rel=0.02)
    assert (image.sum(2) > 0).sum() == 100 * 100
    depth = window.get_depth_buffer_as_numpy()
    assert depth[[80, 120, 5], 50] == pytest.approx([0.1, 0.05, 0], abs=1e-3)


@pytest.mark.parametrize(("two_sided", "brightness"), [(False, 0), (True, 1)])
def test_a_mesh_lit_from_behind(window, scene, two_sided, brightness):
    scene.point_light((0, 0, -9), (1, 1, 1))
    scene.mesh(SQUARE, TWO_TRIANGLES, color=(1, 1, 1), two_sided=two_sided)
    assert picture(window)[80, 50, 0] == pytest.approx(brightness, abs=0.01)


def test_instances_and_parts_of_a_mesh(window, scene):
    moves = np.tile(np.eye(4), (3, 1, 1))
    moves[:, 0, 3] = [-2, 0, 2]
    scene.ambient_light((1, 1, 1))
    scene.mesh_instance(SQUARE, TWO_TRIANGLES, transforms=moves, instance_offset=1, index_count=3)
    lit = picture(window)[..., 0] > 0
    assert lit[[38, 88, 138], 42].tolist() == [False, True, True]
    assert not lit[72, 58]


def test_a_line_has_its_width_and_may_pass_behind_the_camera(window, scene):
    ends = np.array([[-1, 1, 0], [1, 1, 0], [0, -1, 0], [0, -1, 9]])
    scene.lines(ends, 4, color=(1, 1, 1))
    image = picture(window)[..., 0]
    assert image[70].nonzero()[0].tolist() == [73, 74, 75, 76]
    assert image[80, :24].all() and not image[80, 26:70].any()


def test_two_windows_keep_their_own_scenes(window, scene, camera):
    other = ti.ui.Window("other", 40, show_window=False)
    other.get_scene().set_camera(camera)
    for each, colour in [(window, (1, 0, 0)), (other, (0, 1, 0))] * 2:
        each.get_scene().ambient_light(colour)
        each.get_scene().particles(np.zeros((1, 3)), 1, color=(1, 1, 1))
        assert picture(each).max((0, 1)).tolist() == list(colour)
        each.show()
    other.destroy()
    scene.particles(np.zeros((1, 3)), 1, color=(1, 1, 1))
    assert picture(window).max((0, 1)).tolist() == [1, 0, 0]


def test_a_slider_shows_a_value_that_is_no_number(window):
    assert np.isnan(window.get_gui().slider_float("energy", np.nan, 0, 1))
    picture = window.get_image_buffer_as_numpy()[..., :3]
    assert np.isfinite(picture).all() and picture.any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("window.get_canvas().set_background_color(0xFF0000)", "hex_to_rgb"),
        ("window.get_gui().text('a', 0xFF0000)", "hex_to_rgb"),
        ("window.get_scene().particles(points, 0.1, index_offset=-1)", "cannot be negative"),
        ("window.get_scene().mesh(points, vertex_count=-1)", "cannot be negative"),
        ("window.get_scene().set_camera(None)", "takes a ti.ui.Camera"),
    ],
)
def test_a_wrong_argument_is_named_by_its_call_not_by_the_frame(window, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        eval(call, {"window": window, "points": SQUARE})


def dot(window, x):
    window.get_canvas().circles(np.array([[x, 0.5]]), 0.1, color=(1, 1, 1))


def lit(image):
    return (image[[40, 120], 50, 0] > 0).tolist()


@pytest.mark.parametrize("way", ["file", "array"])
def test_reading_a_hidden_window_ends_its_frame(window, tmp_path, way):
    def read():
        if way == "array":
            return window.get_image_buffer_as_numpy()
        window.save_image(tmp_path / "frame.png")
        return ti.tools.imread(tmp_path / "frame.png")

    dot(window, 0.25)
    assert lit(read()) == [True, False]
    dot(window, 0.75)
    assert lit(read()) == [False, True]
    assert lit(read()) == [False, False]
    window.get_gui().text("one")
    first = read()
    window.get_gui().text("one")
    assert first[..., :3].any() and (read() == first).all()


def test_one_frame_of_a_hidden_window_can_be_read_in_each_way(window, tmp_path):
    dot(window, 0.25)
    with pytest.raises(FileNotFoundError):
        window.save_image(tmp_path / "missing" / "frame.png")
    window.save_image(tmp_path / "frame.png")
    window.get_depth_buffer_as_numpy()
    assert lit(ti.tools.imread(tmp_path / "frame.png")) == [True, False]
    assert lit(window.get_image_buffer_as_numpy()) == [True, False]


def test_a_window_that_wanted_a_display_keeps_its_frame_until_show(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    window = ti.ui.Window("test", (160, 100))
    dot(window, 0.25)
    window.get_image_buffer_as_numpy()
    dot(window, 0.75)
    assert lit(window.get_image_buffer_as_numpy()) == [True, True]
