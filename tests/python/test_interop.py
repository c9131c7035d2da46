"""Views and DLPack arguments, with NumPy as the other library."""

import gc
import weakref

import numpy as np
import pytest

import taichi_like as ti

on_cpu = pytest.mark.ti_archs("cpu")
needs_dlpack_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy's exports have no flags"
)


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@ti.kernel
def double(values: ti.types.ndarray()):
    for index in ti.grouped(values):
        values[index] *= 2


@ti.kernel
def total(values: ti.types.ndarray(ti.f32, ndim=1)) -> ti.f32:
    result = 0.0
    for i in values:
        result += values[i]
    return result


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def placed(node, field):
    node.place(field)
    return field


VIEWABLE = {
    "scalar": lambda: ti.field(ti.f32, (3, 4)),
    "no axes": lambda: ti.field(ti.f64, ()),
    "ordered": lambda: ti.field(ti.i16, (3, 4, 5), order="kij"),
    "offset": lambda: ti.field(ti.f32, (3, 4), offset=(-1, 7)),
    "vector": lambda: ti.Vector.field(3, ti.f32, 5),
    "matrix apart": lambda: ti.Matrix.field(2, 3, ti.f32, (4, 5), layout=ti.Layout.SOA),
    "entry": lambda: ti.Matrix.field(2, 3, ti.f32, (4, 5)).get_scalar_field(1, 2),
    "member": lambda: ti.Struct.field({"a": ti.u8, "b": ti.math.vec3, "c": ti.f64}, shape=6).b,
    "nested": lambda: placed(ti.root.dense(ti.i, 3).dense(ti.ij, (4, 2)), ti.field(ti.f16)),
    "ndarray": lambda: ti.ndarray(ti.math.mat2, (3, 2)),
}


@on_cpu
@pytest.mark.parametrize("make", VIEWABLE.values(), ids=VIEWABLE)
def test_every_kind_of_view_shares_the_memory(arch, make):
    grid = make()
    view = grid.to_numpy(copy=False)
    values = counting(*view.shape, dtype=view.dtype) + 1
    view[...] = values
    np.testing.assert_array_equal(grid.to_numpy(), values)
    assert not np.shares_memory(grid.to_numpy(), view)
    grid.from_numpy(np.asarray(values * 2))
    for other in (view, np.asarray(grid), np.from_dlpack(grid), np.from_dlpack(Unversioned(grid))):
        assert other.ctypes.data == view.ctypes.data
        np.testing.assert_array_equal(other, values * 2, strict=True)


@on_cpu
def test_each_scalar_type_goes_out_and_comes_back(arch):
    @ti.kernel
    def set_first(values: ti.types.ndarray()):
        values[0] = 1

    for name in "u1 i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64".split():
        array = ti.ndarray(getattr(ti, name), 2)
        set_first(Foreign(array))
        assert np.from_dlpack(array).dtype == array.to_numpy().dtype
        assert np.from_dlpack(array).tolist() == [1, 0]


@on_cpu
def test_a_struct_field_gives_a_view_of_each_member(arch):
    bodies = ti.Struct.field({"mass": ti.f64, "tag": ti.i16}, shape=3)
    views = bodies.to_numpy(copy=False)
    views["mass"][1], views["tag"][2] = 2.5, 7
    assert (bodies[1].mass, bodies[2].tag, bodies[1].tag) == (2.5, 7, 0)
    with pytest.raises(BufferError, match="each member"):
        np.from_dlpack(bodies)


@pytest.mark.parametrize("kind, reason", [("dense", "in blocks"), ("pointer", "sparse")])
def test_a_layout_without_strides_says_so_and_is_copied_on_request(arch, kind, reason):
    x = placed(getattr(ti.root, kind)(ti.ij, 2).dense(ti.ij, 2), ti.field(ti.i32))
    x[1, 2] = 5
    with pytest.raises(ValueError, match=f"test_interop.py:.*{reason}"):
        x.to_numpy(copy=False)
    with pytest.raises(BufferError, match=reason):
        x.__dlpack__()
    assert not hasattr(x, "__array_interface__") and not hasattr(x, "__cuda_array_interface__")
    assert x.to_numpy(copy=None)[1, 2] == np.asarray(x)[1, 2] == 5


@needs_dlpack_1
def test_a_copy_is_exported_on_request(arch):
    x = placed(ti.root.dense(ti.ij, 2).dense(ti.ij, 2), ti.field(ti.f32))
    x.from_numpy(counting(4, 4))
    copy = np.from_dlpack(x, device="cpu", copy=True)
    x.fill(0)
    np.testing.assert_array_equal(copy, counting(4, 4))


def test_a_view_cannot_convert_or_cross_devices(arch):
    x = ti.field(ti.f32, 4)
    with pytest.raises(ValueError, match="of f32, not of float64"):
        x.to_numpy(np.float64, copy=False)
    with pytest.raises(BufferError, match="device"):
        x.__dlpack__(dl_device=(2, 5))
    with pytest.raises(ValueError, match="stream must be"):
        x.__dlpack__(stream="main")
    assert hasattr(x, "__array_interface__") == (arch == ti.cpu)
    assert hasattr(x, "__cuda_array_interface__") == (arch == ti.cuda)
    if arch == ti.cuda:
        with pytest.raises(ValueError, match="on the GPU"):
            x.to_numpy(copy=False)


@on_cpu
@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack, lambda x: x.to_numpy(copy=False)])
def test_a_view_outlives_its_tree_and_the_runtime(arch, take):
    builder = ti.FieldsBuilder()
    x = placed(builder.dense(ti.i, 100_000), ti.field(ti.i32))
    tree = builder.finalize()
    x.fill(3)
    view = take(x)
    tree.destroy()
    del x
    gc.collect()
    ti.field(ti.i32, 100_000).fill(4)
    ti.init(ti.cpu)
    ti.field(ti.i32, 100_000).fill(5)
    double(view if view.flags.writeable else view.copy())
    assert np.unique(view).tolist() == [6 if view.flags.writeable else 3]


def test_a_field_is_still_no_value(arch):
    x, one = ti.field(ti.f32, 2), ti.field(ti.f32, ())
    for misuse in (lambda: x.fill(one), lambda: ti.Vector([x, x]), lambda: np.float32(2) * x):
        with pytest.raises(TypeError):
            misuse()


def test_an_unused_export_frees_its_memory(arch):
    capsule = ti.ndarray(ti.u8, 4096).__dlpack__(max_version=(1, 0))
    held = ti.memory_stats().in_use_bytes
    del capsule
    assert ti.memory_stats().in_use_bytes == held - 4096


def test_an_ended_field_gives_no_view(arch):
    x = ti.field(ti.f32, 4)
    ti.reset()
    with pytest.raises(RuntimeError, match="ended with its runtime"):
        x.__dlpack__()


@pytest.mark.parametrize("wrap", [Foreign, Unversioned])
def test_a_kernel_writes_a_strided_dlpack_array_in_place(arch, wrap):
    whole, expected = counting(6, 8), counting(6, 8)
    double(wrap(whole[::-2, 1::3].T))
    expected[::-2, 1::3] *= 2
    np.testing.assert_array_equal(whole, expected)
    double(wrap(np.zeros((0, 3), np.float32)))


def test_the_last_axes_of_a_dlpack_array_form_its_elements(arch):
    @ti.kernel
    def transpose(matrices: ti.types.ndarray(ti.math.mat2, ndim=1)):
        for i in matrices:
            matrices[i] = matrices[i].transpose()

    matrices = counting(2, 2, 5).T
    transpose(Foreign(matrices))
    np.testing.assert_array_equal(matrices, counting(2, 2, 5).T.swapaxes(1, 2))


def test_an_ndarray_and_its_export_are_one_buffer(arch):
    @ti.kernel
    def write_then_read(a: ti.types.ndarray(), b: ti.types.ndarray()) -> ti.f32:
        a[0] = 1
        b[0] = 2
        return a[0]

    array = ti.ndarray(ti.f32, 3)
    assert write_then_read(array, Foreign(array)) == 2


def test_a_view_of_the_kernels_own_field_is_refused_if_either_is_written(arch):
    x, y = ti.field(ti.f32, 4), ti.field(ti.f32, 4)

    @ti.kernel
    def add(target: ti.template(), source: ti.types.ndarray()):
        for i in x:
            target[i] = x[i] + source[3 - i]

    x.from_numpy(counting(4))
    add(y, Foreign(x))
    assert y.to_numpy().tolist() == [3] * 4
    with pytest.raises(ValueError, match="'source' of add is given a view that overlaps"):
        add(x, Foreign(x))


@on_cpu
def test_from_numpy_takes_a_view_of_the_same_field(arch):
    x = ti.field(ti.f32, (40, 40), order="ji")
    x.from_numpy(counting(40, 40))
    x.from_numpy(x.to_numpy(copy=False).T)
    np.testing.assert_array_equal(x.to_numpy(), counting(40, 40).T)


@pytest.mark.parametrize(
    "array, reason",
    [
        (Foreign(np.zeros(3)), "takes elements of f32, not f64"),
        (Foreign(np.zeros((3, 3), np.float32)), "ndim=1, not 2"),
        (Foreign(np.zeros((1,) * 20, np.float32)), "axes"),
        (Foreign(np.zeros(3, np.complex64)), "convert it"),
        (Foreign(np.zeros(3, ">f4")), "byte order"),
        (np.zeros(3, ">f4"), "byte order"),
        (Foreign(np.zeros(13, np.uint8)[1:].view(np.float32)), "not aligned"),
        ([1.0], "not list"),
    ],
)
def test_a_wrong_array_is_refused_by_name(arch, array, reason):
    with pytest.raises(TypeError, match=f"'values' of total .*{reason}"):
        total(array)
    assert total(Foreign(counting(4))) == 6


@needs_dlpack_1
def test_a_read_only_dlpack_array_can_only_be_read(arch):
    array = counting(4)
    array.flags.writeable = False
    assert total(Foreign(array)) == 6
    with pytest.raises(ValueError, match=r"'values' of double .* read-only"):
        double(Foreign(array))


def test_a_launch_lets_go_of_its_array(arch):
    array = counting(4)
    watch = weakref.ref(array)
    double(Foreign(array))
    del array
    assert watch() is None


@on_cpu
def test_a_capture_keeps_a_dlpack_array_and_takes_no_view(arch):
    array, x = counting(4), ti.field(ti.f32, 4)
    watch = weakref.ref(array)
    with ti.capture() as step:
        double(Foreign(array))
        with pytest.raises(ti.CaptureError, match="taking a view"):
            x.to_numpy(copy=False)
    del array
    step.replay(3)
    assert watch().tolist() == [0, 8, 16, 24]


def test_no_other_library_is_imported_unasked(run_program):
    run_program("""
        import sys
        import numpy as np

        np.from_dlpack(ti.field(ti.f32, 3))
        assert not {"torch", "cupy", "jax"} & sys.modules.keys()
        sys.modules["torch"] = None
        try:
            ti.field(ti.f32, 3).to_torch()
        except ImportError as error:
            assert "to_torch needs PyTorch" in str(error)
        else:
            raise AssertionError
    """)
