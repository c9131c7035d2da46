import copy
import itertools
import pickle

import numpy as np
import pytest

import taichi_like as ti

Format = ti.Format


def texture_of(fmt, colours):
    texture = ti.Texture(fmt, colours.shape[:-1])

    @ti.kernel
    def draw(
        target: ti.types.rw_texture(colours.ndim - 1, fmt=fmt),
        colours: ti.types.ndarray(element_shape=(4,)),
    ):
        for index in ti.grouped(target):
            target.store(index, colours[index])

    draw(texture, colours)
    return texture


def sampled(texture, positions):
    @ti.kernel
    def sample(
        source: ti.types.texture(texture.num_dims),
        positions: ti.types.ndarray(element_dim=1),
        found: ti.types.ndarray(element_dim=1),
    ):
        for k in positions:
            found[k] = source.sample_lod(positions[k], 0.0)

    found = np.zeros((len(positions), 4), np.float32)
    sample(texture, positions.astype(np.float32), found)
    return found


def interpolated(colours, uv):
    extents = colours.shape[:-1]
    below, weight = np.divmod(uv * extents - 0.5, 1)
    return sum(
        np.prod(np.where(corner, weight, 1 - weight))
        * colours[tuple((below.astype(int) + corner) % extents)]
        for corner in itertools.product((0, 1), repeat=len(extents))
    )


@pytest.mark.parametrize("shape", [(1,), (5,), (4, 7), (3, 2, 5)])
def test_sampling_interpolates_and_repeats(arch, shape):
    rng = np.random.default_rng(0)
    colours = rng.random((*shape, 4), np.float32)
    positions = rng.uniform(-2, 3, (60, len(shape)))
    positions[:3] = [[0], [1], [-1e-9]]
    found = sampled(texture_of(Format.rgba32f, colours), positions)
    np.testing.assert_allclose(found, [interpolated(colours, uv) for uv in positions], atol=1e-5)


@pytest.mark.parametrize(
    ("fmt", "wanted"),
    [
        (Format.r8, [77 / 255, 0, 0, 1]),
        (Format.rg16, [19661 / 65535, 1, 0, 1]),
        (Format.rgba8, [77 / 255, 1, 0, 128 / 255]),
        (Format.bgra8, [77 / 255, 1, 0, 128 / 255]),
        (Format.rgba8srgb, [((149 / 255 + 0.055) / 1.055) ** 2.4, 1, 0, 128 / 255]),
        (Format.rgb16f, [float(np.float16(0.3)), 2, -1, 1]),
        (Format.depth32f, [0.3, 0, 0, 1]),
    ],
)
def test_a_format_rounds_clamps_and_fills_in_channels(arch, fmt, wanted):
    texture = texture_of(fmt, np.array([[0.3, 2, -1, 0.5]], np.float32))
    np.testing.assert_allclose(texture.to_numpy()[0], wanted, rtol=1e-5)
    np.testing.assert_allclose(sampled(texture, np.array([[0.2]]))[0], wanted, rtol=1e-5)


def test_integer_formats_keep_all_digits(arch):
    texture = texture_of(Format.rg32i, np.array([[2**30 + 1, -5, 7, 7]], np.int32))

    @ti.kernel
    def bump(counts: ti.types.rw_texture(1, fmt=Format.rg32i)):
        counts.store(0, counts.load(0) + 1)

    bump(texture)
    assert texture.to_numpy().tolist() == [[2**30 + 2, -4, 0, 1]]
    with pytest.raises(ti.TaichiCompilationError, match="cannot be interpolated"):
        sampled(texture, np.zeros((1, 1)))


def test_one_translation_serves_each_format(arch, translations):
    @ti.func
    def red_at(source, i):
        return source.fetch([i, 0], 0).r

    @ti.kernel
    def red(source: ti.types.texture(2), i: int) -> float:
        return red_at(source, i)

    for size in (1, 2, 3):
        texels = ti.Vector.ndarray(4, ti.u8, (size, size))
        texels.fill([255, 0, 51, 0])
        for fmt, wanted in [(Format.rgba8, 1), (Format.bgra8, 0.2), (Format.rgba8u, 255)]:
            texture = ti.Texture(fmt, (size, size))
            texture.from_ndarray(texels)
            assert red(texture, 0) == pytest.approx(wanted)
            assert red(texture, size) == 0
    assert translations["red"] == 3


def test_the_rows_of_a_field_run_along_the_first_axis(arch):
    values = np.arange(6, dtype=np.float32).reshape(2, 3) / 5
    field, array = ti.field(ti.f32, (2, 3), offset=(4, -1)), ti.ndarray(ti.f32, 6)
    field.from_numpy(values)
    array.from_numpy(values.ravel())
    exact, rounded = ti.Texture(Format.r32f, (3, 2)), ti.Texture(Format.rgba8, (3, 2))
    exact.from_field(field)
    rounded.from_ndarray(array)
    assert np.array_equal(exact.to_numpy()[..., 0], values.T)
    np.testing.assert_allclose(rounded.to_numpy(), exact.to_numpy(), atol=1e-6)


def test_an_image_comes_back_unchanged(arch):
    images = pytest.importorskip("PIL.Image")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)
    texture = ti.Texture(Format.rgba8, (5, 2))
    texture.from_image(images.fromarray(pixels))
    np.testing.assert_allclose(texture.to_numpy()[0, 0, :3] * 255, pixels[0, -1], rtol=1e-6)
    assert np.array_equal(texture.to_image(), pixels)


def test_a_canvas_shows_a_texture(arch):
    colours = np.zeros((8, 8, 4), np.float32)
    colours[4:, :, 0] = colours[:, 4:, 2] = 1
    window = ti.ui.Window("texture", (8, 8), show_window=False)
    window.get_canvas().set_image(texture_of(Format.rgba8, colours))
    assert np.array_equal(window.get_image_buffer_as_numpy()[..., :3], colours[..., :3])


def test_checkpoints_and_pickles_keep_a_texture(arch, tmp_path):
    texture = texture_of(Format.rg16f, np.random.default_rng(0).random((3, 2, 4), np.float32))
    loaded = ti.Texture(Format.rg16f, (3, 2))
    ti.save(tmp_path / "state.npz", {"texture": texture})
    ti.load(tmp_path / "state.npz", {"texture": loaded})
    centre = np.full((1, 2), 0.5)
    for twin in (loaded, pickle.loads(pickle.dumps(texture)), copy.deepcopy(texture)):
        assert np.array_equal(sampled(twin, centre), sampled(texture, centre))


def test_a_global_texture_asks_to_be_a_parameter(arch):
    ramp = ti.Texture(Format.r32f, (2,))

    @ti.kernel
    def look() -> float:
        return ramp.fetch(0, 0).r

    with pytest.raises(ti.TaichiCompilationError, match="pass it to the kernel"):
        look()


def test_a_tape_follows_the_texels_of_a_float_format(arch):
    ramp = ti.Texture(Format.r32f, (2,))
    slope, loss = (ti.field(float, (), needs_grad=True) for _ in range(2))

    @ti.kernel
    def draw_ramp(target: ti.types.rw_texture(1)):
        for i in target:
            target.store(i, ti.math.vec4(slope[None] * (i + 1)))

    @ti.kernel
    def look(source: ti.types.texture(1)):
        loss[None] = source.sample_lod(0.5, 0).r

    with ti.ad.Tape(loss):
        draw_ramp(ramp)
        look(ramp)
    assert slope.grad[None] == 1.5


def test_a_wrong_texture_or_index_is_refused(arch):
    @ti.kernel
    def dot(target: ti.types.rw_texture(2, fmt=Format.r32f), i: int):
        target.store([i, 0], [1, 1, 1, 1])

    right = ti.Texture(Format.r32f, (2, 2))
    dot(right, 0)
    for wrong, cause in [
        (ti.Texture(Format.depth32f, (2, 2)), "of Format.r32f, not Format.depth32f"),
        (ti.Texture(Format.r32f, (2,)), "2 axes, not 1"),
        (ti.Vector.ndarray(1, ti.f32, (2, 2)), "takes a ti.Texture"),
        (None, "takes a ti.Texture"),
    ]:
        with pytest.raises(ti.TaichiRuntimeError, match=cause):
            dot(wrong, 0)
    with pytest.raises(RuntimeError, match="out of range"):
        dot(right, 2)
        ti.sync()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ti.Texture(Format.unknown, (2, 2)), "needs a format"),
        (lambda: ti.Texture(ti.f32, (2, 2)), "expected a format"),
        (lambda: ti.Texture(Format.depth24stencil8, (2, 2)), "stencil"),
        (lambda: ti.Texture(Format.r8, (2, 2, 2, 2)), "one to three axes"),
        (lambda: ti.Texture(Format.r8, (2, 2)).from_field(ti.field(float, 5)), "for each texel"),
        (lambda: ti.types.rw_texture(2, lod=1), "no mipmaps"),
    ],
)
def test_a_texture_that_cannot_be_is_refused(arch, make, cause):
    with pytest.raises((ValueError, ti.TaichiCompilationError), match=cause):
        make()
