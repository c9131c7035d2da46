"""Calling kernels: arguments, results, specialisation, threads and inspection."""

import array
import collections
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_like as ti

Array = ti.types.ndarray()


def test_scalars_of_every_width(arch):
    @ti.kernel
    def echo(
        a: ti.i8, b: ti.u64, c: ti.f16, d: ti.f64, e: bool
    ) -> tuple[ti.i8, ti.u64, ti.f16, ti.f64, bool]:
        return a, b, c, d, e

    assert echo(-7, 2**64 - 1, 1.5, 0.1, True) == (-7, 2**64 - 1, 1.5, 0.1, 1)
    named = echo(np.int64(3), e=np.bool_(False), d=2, c=np.float32(4), b=np.uint64(2**63))
    assert named == (3, 2**63, 4, 2, 0)


def test_many_arguments_and_results(arch):
    Big = ti.types.matrix(6, 7, ti.i32)

    @ti.kernel
    def shift(m: Big, by: int) -> Big:
        return m + by

    m = np.arange(42).reshape(6, 7)
    np.testing.assert_array_equal(shift(m, 5), m + 5)


VIEWS = [lambda a: a, np.asfortranarray, lambda a: a[::-1, ::2], lambda a: a[1:, :, ::-1]]


@pytest.mark.parametrize("view", VIEWS)
def test_numpy_arrays_are_used_in_place(arch, view):
    @ti.kernel
    def rotate(a: ti.types.ndarray(ti.math.vec3, ndim=2)):
        for i, j in a:
            a[i, j] = a[i, j].yzx + a.shape[1] * i + j

    a = view(np.arange(5 * 38 * 3, dtype=np.float32).reshape(5, 38, 3))
    expected = np.roll(a, -1, axis=2) + np.arange(a.size // 3).reshape(*a.shape[:2], 1)
    rotate(a)
    np.testing.assert_array_equal(a, expected)


def test_a_read_only_array_can_only_be_read(arch):
    @ti.kernel
    def copy(source: Array, target: Array):
        for i in target:
            target[i] = source[i]

    fives, out = np.broadcast_to(np.int32(5), 20), np.zeros(20, np.int32)
    copy(fives, out)
    assert out.tolist() == [5] * 20
    with pytest.raises(ValueError, match=r"'target' of copy is written .* read-only"):
        copy(out, fives)


def test_what_makes_a_new_specialisation(arch):
    compiled = []

    @ti.kernel
    def note(key: ti.template(), a: Array, n: int):
        compiled.append(None)

    def compilations(key, a):
        before = len(compiled)
        note(key, a, before)
        return len(compiled) - before

    x, a = ti.field(float, 2), np.zeros(3)
    keys = [1, 1.0, True, "1", (1, x), [1, x], {"k": x}, 2**70, None, x, ti.field(float, 2)]
    assert [compilations(key, a) for key in keys] == [1] * len(keys)
    assert [compilations(key, np.ones(9)) for key in keys] == [0] * len(keys)
    assert compilations((1, x), ti.ndarray(ti.f64, 7)) == 0
    assert compilations(1, np.zeros(3, np.float32)) == compilations(1, np.zeros((3, 1))) == 1
    ti.init(arch=arch)
    assert compilations(1, a) == 1


def test_a_new_object_never_takes_a_dead_ones_code(arch):
    @ti.data_oriented
    class Constant:
        def __init__(self, value):
            self.value = value

        @ti.func
        def twice(self):
            return 2 * self.value

        @ti.kernel
        def get(self, extra: int) -> int:
            return self.twice() + extra

    assert [Constant(k).get(1) for k in range(5)] == [1, 3, 5, 7, 9]
    bound = Constant(10).get
    assert (bound(extra=2), bound.__name__) == (22, "get")
    assert "param" in bound.inspect(0).ir


def test_first_calls_from_several_threads(arch):
    gate = threading.Barrier(4)
    counts = ti.field(ti.i32, shape=4)

    @ti.kernel
    def total(a: Array, scale: ti.template()) -> int:
        result = 0
        for i in a:
            result += scale * a[i]
        return result

    def work(k):
        gate.wait()
        for _ in range(20):
            counts[k] += total(np.full(1000, k, np.int32), k // 2 + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert counts.to_numpy().tolist() == [0, 20_000, 80_000, 120_000]


def test_inspect_shows_the_code_without_running_it(arch):
    x = ti.field(float, shape=1000)

    @ti.kernel
    def ramp(slope: float):
        for i in x:
            x[i] = slope * i

    report = ramp.inspect(2.0)
    [loop] = report.loops
    assert loop.location == f"{__file__}:{ramp.__wrapped__.__code__.co_firstlineno + 2}"
    assert loop.lanes >= 1 and loop.reason in str(report)
    assert "store" in report.ir and "define" in report.llvm_ir
    assert (".entry" if arch == ti.cuda else "ret") in report.assembly
    assert x[1] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1.5, [1, 2], np.zeros(2)), r"'n' of take takes i32, not 1.5"),
        ((1, [1], np.zeros(2)), r"'v' of take takes vector\(2, i32\), not list of shape"),
        ((1, [1, 2.5], np.zeros(2)), "of float64"),
        ((1, [1, 2], [0.0]), "or an array with __dlpack__, not list"),
        ((1, [1, 2], np.zeros((2, 2))), "ndim=1, not 2"),
        ((1, [1, 2], np.zeros(2, complex)), "complex128"),
        ((1, [1, 2], np.zeros(2, ">f8")), ">f8"),
        ((1, [1, 2], np.zeros(17, np.uint8)[1:].view(np.float64)), "not aligned"),
        ((1, [1, 2]), "missing a required argument: 'a'"),
    ],
)
def test_bad_arguments_are_refused_by_name(arch, arguments, words):
    @ti.kernel
    def take(n: ti.i32, v: ti.types.vector(2, ti.i32), a: ti.types.ndarray(ti.f64, 1)) -> int:
        return n + v.y + a.shape[0]

    with pytest.raises((ti.TaichiRuntimeTypeError, ti.TaichiSyntaxError), match=words) as caught:
        take(*arguments)
    assert len(caught.traceback) == 1
    assert take(1, (2, 3), np.zeros(4)) == 8


def test_the_annotated_element_type_is_checked(arch):
    @ti.kernel
    def first(a: ti.types.ndarray(ti.f32)) -> ti.f64:
        return a[0]

    @ti.kernel
    def first_x(a: ti.types.ndarray(ti.math.vec2)) -> ti.f64:
        return a[0].x

    assert first_x(np.array([[0.1, 0]])) == 0.1  # NumPy's vectors bring their own scalar type
    for wrong in (ti.ndarray(ti.f64, 1), np.zeros(1)):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="takes elements of f32, not f64"):
            first(wrong)
    with pytest.raises(ValueError, match=r"not of shape \(2,\)"):
        first(ti.Vector.ndarray(2, ti.f32, 1))


def test_programs_for_taichi_run_unchanged(run_program):
    result = run_program(
        """
        ti.install_as_taichi()
        import taichi
        import taichi.math as tm
        from taichi.lang.exception import TaichiTypeError
        from taichi.math import *

        assert taichi is ti and tm is ti.math and TaichiTypeError is ti.TaichiTypeError

        def make():
            Pair = taichi.types.vector(2, float)

            @taichi.kernel
            def size(v: "Pair") -> "float":
                text = '''
        a line at the margin
        '''
        # and a comment there
                return length(v) + len(text)

            return size

        print(make()(vec2(3, 4)))
        """
    )
    assert result.stdout == "27.0\n"


@pytest.mark.parametrize("element", [{"element_dim": 1}, {"element_shape": (2,), "dtype": ti.f32}])
def test_the_older_annotations_of_arrays_and_templates(arch, element):
    @ti.kernel
    def swap(pairs: ti.types.ndarray(**element), factor: ti.template(dim=0)):
        for i in pairs:
            pairs[i] = pairs[i].yx * factor

    pairs = np.float32([[1, 2], [3, 4]])
    swap(pairs, 10)
    assert pairs.tolist() == [[20, 10], [40, 30]]
    with pytest.raises(ValueError, match="must agree"):
        ti.types.ndarray(element_dim=2, element_shape=(3,))


def test_any_sequence_can_be_a_vector_or_a_matrix(arch):
    @ti.kernel
    def last(m: ti.math.mat2, v: ti.math.vec2) -> float:
        return (m @ v).y

    rows = collections.deque([range(1, 3), range(3, 5)])
    assert last(rows, array.array("f", [10, 0.5])) == 32
    for wrong in ({0: 1, 1: 2}, {1, 2}, "12", range(1)):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="'v' of last takes vector"):
            last(rows, wrong)


def test_a_kernel_changes_the_entries_of_its_own_copy_of_a_vector(arch):
    @ti.kernel
    def lifted(point: ti.math.vec3) -> ti.math.vec3:
        point.y += 1
        point[2] = 0
        return point

    start = ti.math.vec3(1, 2, 3)
    assert (lifted(start).to_list(), start.to_list()) == ([1, 3, 0], [1, 2, 3])


@pytest.mark.parametrize("kind", [float, np.float16, np.float32, np.float64])
def test_a_template_tells_minus_zero_from_zero(arch, kind):
    @ti.kernel
    def bits(value: ti.template()) -> ti.u32:
        return ti.bit_cast(ti.f32(value), ti.u32)

    assert [bits(kind(zero)) for zero in (0.0, -0.0, 0.0)] == [0, 1 << 31, 0]


def test_subscripted_annotations_check_their_arguments(arch):
    @ti.kernel
    def first(a: ti.types.NDArray[ti.f32, 2], b: ti.types.ndarray[..., 1], k: ti.Template) -> float:
        return a[0, 0] + k * b[0]

    grid, line = np.ones((2, 2), np.float32), np.full(3, 2, np.int16)
    assert first(grid, line, 3) == 7
    with pytest.raises(ValueError, match="takes elements of f32, not f64"):
        first(grid.astype(np.float64), line, 3)
    with pytest.raises(ValueError, match="ndim=1, not 2"):
        first(grid, grid, 3)
    with pytest.raises(ti.TaichiTypeError, match="takes a dtype and ndim"):
        ti.types.ndarray[ti.f32, 2, "clamp"]
