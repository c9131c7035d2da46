"""The BVH of boxes, against brute force."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.geometry import BVH


def boxes(count, dim, seed=0):
    """On a coarse grid, so that many touch. Some are points, unbounded or empty."""
    rng = np.random.default_rng(seed)
    lower = rng.integers(-30, 30, (count, dim)).astype(float)
    upper = lower + rng.integers(0, 12, (count, dim))
    upper[1::9] = lower[1::9]
    upper[2::17, 0] = lower[2::17, 0] - 1
    lower[3::50, 1], upper[3::100] = -np.inf, np.inf
    return lower, upper


def overlaps(tree, lower, upper):
    counts = ti.field(int, (len(lower), tree.lower.shape[0]))
    corners = ti.types.ndarray(ti.types.vector(lower.shape[1], ti.f64))

    @ti.kernel
    def look(lower: corners, upper: corners):
        for i in lower:
            for j in tree.query(lower[i], upper[i]):
                counts[i, j] += 1

    look(lower, upper)
    return counts.to_numpy()


def expected(own, asked):
    low, high = np.maximum(own[0], asked[0][:, None]), np.minimum(own[1], asked[1][:, None])
    return (low <= high).all(-1)


@pytest.mark.parametrize(("dim", "dtype"), [(2, ti.f32), (3, ti.f32), (3, ti.f64)], ids=str)
@pytest.mark.parametrize("count", [1, 4, 5, 600])
def test_each_overlap_is_found_once(arch, dim, dtype, count):
    own, asked = boxes(count, dim), boxes(80, dim, 1)
    asked[0][0], asked[1][0], asked[0][5, 0] = -np.inf, np.inf, np.nan
    tree = BVH(*own, dtype=dtype)
    assert (overlaps(tree, *asked) == expected(own, asked)).all()
    for seed, update in enumerate((tree.refit, tree.rebuild), 2):
        own = boxes(count, dim, seed)
        tree.lower.from_numpy(own[0])
        tree.upper.from_numpy(own[1])
        with ti.capture() as step:
            update()
        step.replay()
        assert (overlaps(tree, *asked) == expected(own, asked)).all()


def test_break_continue_offsets_and_nesting(arch):
    lower, upper = (ti.Vector.field(2, float, 40, offset=100) for _ in range(2))
    lower.from_numpy(np.arange(40)[:, None] * np.ones(2))
    upper.from_numpy(lower.to_numpy() + 1)
    tree = BVH(lower, upper)

    @ti.kernel
    def count() -> ti.types.vector(3, int):
        first, odd, pairs = 0, 0, 0
        for _ in tree.query([0, 0], [99, 99]):
            first += 1
            break
        for j in tree.query([0, 0], [99, 99]):
            if j % 2 == 0:
                continue
            odd += j
            for _ in tree.query(lower[j], upper[j]):
                pairs += 1
        return [first, odd, pairs]

    assert count().to_list() == [1, sum(range(101, 140, 2)), 59]


def test_a_loop_over_overlaps_has_derivatives(arch):
    own = boxes(50, 2)
    tree = BVH(*own)
    w, loss = ti.field(float, 50, needs_grad=True), ti.field(float, (), needs_grad=True)
    w.fill(3)

    @ti.kernel
    def measure():
        for i in w:
            for j in tree.query(tree.lower[i], tree.upper[i]):
                loss[None] += w[i] * w[j]

    with ti.ad.Tape(loss):
        measure()
    assert (w.grad.to_numpy() == 6 * expected(own, own).sum(1)).all()


def test_bad_boxes_are_refused(arch):
    lower, upper = boxes(10, 3)
    with pytest.raises(ValueError, match="equally long"):
        BVH(lower, upper[:9])
    upper[6, 1] = np.nan
    with pytest.raises(AssertionError, match="box 6 of the BVH has a NaN"):
        BVH(lower, upper)
        ti.sync()
