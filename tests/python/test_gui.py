"""ti.GUI off screen, and the image, video and mesh files of ti.tools."""

import sys

import numpy as np
import pytest
from PIL import Image

import taichi_like as ti

RED, GREEN = [1, 0, 0], [0, 1, 0]


@pytest.fixture
def gui():
    return ti.GUI("test", (200, 100), show_gui=False)


def rgb(gui):
    return gui.get_image()[..., :3]


def test_a_circle_has_its_area_and_keeps_a_fraction_of_a_pixel(gui):
    gui.circle((50.3 / 200, 0.5), radius=10.5)
    ink = rgb(gui)[..., 0]
    assert ink.sum() == pytest.approx(np.pi * 10**2, rel=0.01)
    assert np.average(np.arange(200) + 0.5, weights=ink.sum(1)) == pytest.approx(50.3, abs=0.02)


def test_circles_take_fields_and_palettes(gui, arch):
    centres, kinds = ti.Vector.field(2, ti.f32, 2), ti.field(ti.i32, 2)
    centres.from_numpy(np.array([[0.25, 0.5], [0.75, 0.5]]))
    kinds[0] = 1
    gui.circles(centres, np.array([3, 9]), palette=[0xFF0000, 0x00FF00], palette_indices=kinds)
    assert rgb(gui)[[50, 56, 156], 50].tolist() == [GREEN, [0, 0, 0], RED]


@pytest.mark.parametrize("end", [(0.8, 0.2), (0.2, 0.9), (0.7, 0.8), (0.1, 0.3)])
def test_a_line_covers_its_length_in_any_direction(gui, end):
    gui.line((0.2, 0.2), end, radius=2.5)
    length = np.hypot(*(np.subtract(end, 0.2) * gui.res))
    assert rgb(gui)[..., 0].sum() == pytest.approx(4 * length + np.pi * 4, rel=0.02)


def test_two_triangles_tile_a_box_in_either_winding(gui):
    a, b = np.array([[0.1, 0.1], [0.1, 0.1]]), np.array([[0.6, 0.1], [0.1, 0.6]])
    gui.triangles(a, b, np.full((2, 2), 0.6), color=np.array([0xFF0000, 0x00FF00]))
    assert (rgb(gui).sum(2) > 0).sum() == 100 * 50
    assert rgb(gui)[[110, 30], [15, 55]].tolist() == [RED, GREEN]


def test_shapes_far_away_or_not_finite_are_harmless(gui):
    points = np.array([[np.nan, 0.5], [np.inf, -np.inf], [1e30, 1e30], [-3, 0.5]])
    gui.circles(points, radius=5)
    gui.lines(points, points + 1e-3)
    gui.triangles(points, points * 2, points * 3)
    gui.text("outside", (-2, 3))
    gui.circles(np.zeros((0, 2)))
    assert not rgb(gui).any()


def test_text_and_arrows_land_where_they_are_put(gui):
    gui.text("Größe 100%", (0.5, 0.5), font_size=20)
    x, y = rgb(gui)[..., 0].nonzero()
    assert 100 <= x.min() < 105 and 40 < y.max() <= 50
    gui.clear()
    gui.arrow((0.1, 0.5), (0.5, 0), radius=2)
    ink = rgb(gui)[..., 0]
    assert ink[30].sum() == pytest.approx(3) and ink[110].sum() > 8


def test_a_contour_runs_smoothly_through_its_colours(gui):
    gui.contour(np.array([[3.0], [7.0]]), normalize=True)
    green = rgb(gui)[:, 50, 1]
    assert green[0] < 0.1 and green[-1] > 0.9 and np.abs(np.diff(green)).max() < 0.05


def test_show_writes_the_frame_with_y_upwards_then_clears(gui, tmp_path):
    gui.background_color = 0x0000FF
    picture = np.zeros((200, 100, 3))
    picture[0, 99] = [1, 0.5, 7]
    gui.set_image(picture)
    gui.show(tmp_path / "frame.png")
    assert Image.open(tmp_path / "frame.png").getpixel((0, 0)) == (255, 128, 255)
    assert (rgb(gui) == [0, 0, 1]).all() and gui.frame == 1


def test_bad_arguments_name_the_cause(gui):
    with pytest.raises(ValueError, match=r"\(3, 3\) but the window is \(200, 100\)"):
        gui.set_image(np.zeros((3, 3)))
    with pytest.raises(ValueError, match="pos must have shape"):
        gui.circles(np.zeros((5, 3)))
    with pytest.raises(ValueError, match="radius has 2 entries for 5"):
        gui.circles(np.zeros((5, 2)), radius=np.ones(2))
    with pytest.raises(RuntimeError, match="not on a desktop"):
        gui.get_key_event()


def test_a_missing_library_comes_with_its_command(gui, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r'pip install "taichi_like\[gui\]"'):
        gui.show(tmp_path / "frame.png")


def test_no_window_library_is_loaded_by_importing(run_program):
    libraries = {"pygame", "moderngl", "PIL", "OpenImageIO", "pyevtk", "imageio_ffmpeg"}
    run_program(f"import sys; assert not {libraries} & sys.modules.keys()")


def test_a_notebook_shows_frames_in_one_output(run_program):
    run_program("""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.kernel = object()
        shown = []
        shell.display_pub.publish = lambda data, **how: shown.append((data, how.get("update")))
        gui = ti.GUI("test", 8)
        gui.show()
        gui.show()
        assert [bool(update) for _, update in shown] == [False, True]
        assert "image/png" in shown[0][0]
    """)


def test_text_at_a_place_that_is_no_number_is_left_out(gui):
    gui.text("lost", (np.nan, 0.5))
    gui.text("lost", (0.5, np.inf))
    assert not rgb(gui).any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("gui.circle((0, 0), color=(1, 0, 0))", "rgb_to_hex"),
        ("gui.text('a', (0, 0), color=(1, 0, 0))", "rgb_to_hex"),
        ("gui.set_image(ti.Struct.field({'heat': float}, shape=(200, 100)))", "one of heat"),
        ("gui.vector_field(np.zeros((4, 4, 2)), 0)", "arrow_spacing"),
        ("ti.tools.imresize(np.zeros((4, 4)), 2.5)", "positive whole sizes"),
        ("ti.tools.PLYWriter(1).add_vertex_channel('a b', 'int', [1])", "one word"),
        ("ti.tools.VideoManager(folder, framerate=0)", "must be positive"),
    ],
)
@pytest.mark.ti_archs("cpu")
def test_a_wrong_kind_of_argument_is_named(arch, gui, tmp_path, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        eval(call, {"gui": gui, "ti": ti, "np": np, "folder": tmp_path})
