"""Which calls share a translation, and what a translation keeps alive."""

import dataclasses
import gc
import weakref

import pytest

import taichi_like as ti


class Plain:
    pass


class Slotted:
    __slots__ = ("value",)


@dataclasses.dataclass
class Options:
    gravity: float
    mode: str = "add"

    @property
    def doubled(self):
        return 2 * self.gravity


def test_equal_objects_share_a_translation_and_are_not_kept(arch, translations):
    @ti.kernel
    def read(options: ti.template()) -> float:
        return options.doubled + (1 if ti.static(options.mode == "add") else -1)

    for _ in range(5):
        assert read(Options(1.0)) == 3
    assert translations["read"] == 1
    for step in range(20):
        assert read(Options(step + 0.5)) == 2 * step + 2
    assert translations["read"] == 2
    options = Options(1.0, "subtract")
    assert read(options) == 1
    reference = weakref.ref(options)
    del options
    assert reference() is None


def test_objects_that_only_their_identity_tells_apart_do_not_share(arch):
    first, second = Plain(), Plain()
    numbers = {first: 1, second: 2}

    @ti.kernel
    def look_up(key: ti.template()) -> int:
        return numbers[key]

    @ti.kernel
    def compare(a: ti.template(), b: ti.template()) -> int:
        return ti.static(a is b)

    assert [look_up(first), look_up(second)] == [1, 2]
    assert [compare(first, second), compare(first, first), compare(second, first)] == [0, 1, 0]


def test_guards_keep_nothing_alive(arch):
    def make():
        holder = Plain()
        holder.x, holder.scale = ti.field(float, 1), 1.0
        holder.x[0] = 1

        @ti.kernel
        def read() -> float:
            return holder.x[0] * holder.scale

        holder.read = read
        for holder.scale in (1.0, 2.0, 3.0):
            assert read() == holder.scale
        return weakref.ref(holder)

    reference = make()
    gc.collect()
    assert reference() is None


def test_old_specialisations_are_dropped(arch, translations):
    label = ""

    @ti.kernel
    def is_empty() -> int:
        return ti.static(label == "")

    for label in ["", *map(str, range(200)), "199", "150"]:
        assert is_empty() == (label == "")
    assert translations["is_empty"] == 201
    label = ""
    assert is_empty() and translations["is_empty"] == 202


@pytest.mark.ti_archs("cpu")
def test_objects_that_allow_no_weak_reference_are_let_go_in_the_end(arch):
    @ti.kernel
    def read(holder: ti.template()) -> int:
        return holder.value[0]

    marker = Plain()
    reference = weakref.ref(marker)
    for step in range(2100):
        holder = Slotted()
        holder.value = [1, None if step else marker]
        assert read(holder) == 1
    del marker
    assert reference() is None
