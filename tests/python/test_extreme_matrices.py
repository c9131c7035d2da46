"""Vectors and matrices at the edges: no entries, too many, and huge indices and values."""

import pytest

import taichi_like as ti


@pytest.mark.parametrize("debug", [False, True])
def test_code_for_any_number_of_axes_may_index_the_empty_index(arch, debug):
    ti.init(arch=arch, debug=debug)
    x = ti.field(int, ())

    @ti.kernel
    def visit(axes: int) -> int:
        total = 7
        for index in ti.grouped(x):
            copy = index
            for axis in range(axes):
                copy[axis] += 1
                total += index[axis] + (copy + 1)[axis]
        return total

    assert visit(0) == 7
    if debug:
        with pytest.raises(ti.TaichiAssertionError, match="out of range for a vector of 0"):
            visit(1)


def test_an_empty_vector_is_no_epsilon(arch):
    @ti.kernel
    def length():
        ti.Vector([1.0, 2.0]).normalized(ti.Vector([]))

    with pytest.raises(ti.TaichiTypeError, match="a vector of 0"):
        length()


def test_a_product_with_too_many_entries_is_refused(arch):
    @ti.kernel
    def square():
        long = ti.Vector.zero(float, 2**16)
        long.outer_product(long)

    with pytest.raises(ti.TaichiTypeError, match="65536x65536 matrix has more than"):
        square()


def test_indices_and_steps_may_pass_64_bits(arch):
    @ti.kernel
    def entry(index: ti.template()) -> int:
        return ti.Vector([4, 5, 6])[index]

    @ti.kernel
    def stepped(step: ti.template()) -> int:
        return ti.Vector([4, 5, 6])[1::step].sum()

    assert [stepped(step) for step in [1, 2**63 - 1, 2**70, -(2**70)]] == [11, 5, 5, 5]
    with pytest.raises(ti.TaichiIndexError, match="out of range for a vector of 3"):
        entry(2**70)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize(("dtype", "huge"), [(ti.f32, 2e38), (ti.f64, 1e308)])
def test_a_matrix_near_the_largest_float_has_its_singular_values(arch, size, dtype, huge):
    @ti.kernel
    def largest(entry: dtype) -> dtype:
        return ti.svd(ti.Matrix.diag(size, entry), dtype)[1][0, 0]

    assert largest(huge) == pytest.approx(huge, rel=1e-5)
