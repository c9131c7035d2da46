"""Argument packs: what kernels see of their members, and what a pack refuses."""

import numpy as np
import pytest

import taichi_like as ti

Spring = ti.types.struct(stiffness=ti.f64, anchor=ti.math.ivec2)
Clock = ti.types.argpack(ticks=ti.u8, is_running=bool)


def test_each_launch_sees_the_members_as_they_are(arch):
    Scene = ti.types.argpack(pull=ti.math.vec2, spring=Spring, clock=Clock, out=ti.types.ndarray())

    @ti.func
    def ticks_of(clock: Clock):
        return clock.ticks if clock.is_running else 0

    @ti.kernel
    def measure(scene: Scene):
        for i in scene.out:
            stretch = scene.pull.y - scene.spring.anchor.x
            scene.out[i] = scene.spring.stiffness * stretch + ticks_of(scene.clock) + i

    scene = Scene([0, 0], Spring(), {"ticks": 0, "is_running": False}, ti.ndarray(ti.f64, 2))
    for step in range(8):
        scene.pull.y = step
        scene.spring.stiffness = 0.1 * step
        scene["spring"].anchor = [-step, 0]
        scene.clock.ticks, scene.clock.is_running = 200 + step, step % 2
        scene.out = np.zeros(3) if step % 3 else ti.ndarray(ti.f64, 5)
        measure(scene)
        wanted = 0.1 * step * 2 * step + (200 + step) * (step % 2) + 2
        assert scene.out[2] == pytest.approx(wanted, rel=1e-14)


def test_a_member_has_its_own_type_in_a_kernel(arch):
    Sizes = ti.types.argpack(small=ti.u8, nested=ti.types.struct(large=ti.i64))

    @ti.kernel
    def double(sizes: Sizes) -> tuple[ti.i64, ti.i64]:
        return sizes.small + sizes.small, sizes.nested.large + sizes.nested.large

    assert double(Sizes(small=200, nested={"large": 2**30})) == (144, 2**31)


def test_new_numbers_and_arrays_compile_nothing(arch, translations):
    Job = ti.types.argpack(amount=float, target=ti.types.ndarray(float, 1))

    @ti.kernel
    def pour(job: Job):
        for i in job.target:
            job.target[i] += job.amount

    for size in range(1, 5):
        job = Job(size, ti.ndarray(float, size))
        pour(job)
        assert job.target.to_numpy().tolist() == [size] * size
    assert translations["pour"] == 1


def test_a_pack_holds_textures(arch):
    Canvas = ti.types.argpack(sheet=ti.types.rw_texture(1), ink=float)
    Picture = ti.types.argpack(sheet=ti.types.texture(1))

    @ti.kernel
    def paint(canvas: Canvas):
        for i in canvas.sheet:
            canvas.sheet.store(i, ti.math.vec4(canvas.ink))

    @ti.kernel
    def look(picture: Picture) -> float:
        return picture.sheet.sample_lod(0.5, 0).r

    canvas = Canvas(ti.Texture(ti.Format.r8, (2,)), 0)
    for fmt, ink, seen in [("r8", 0.2, 0.2), ("r8", 3, 1), ("r32f", 3, 3), ("r16", 0.4, 0.4)]:
        canvas.sheet, canvas.ink = ti.Texture(ti.Format[fmt], (4,)), ink
        paint(canvas)
        assert look(Picture(canvas.sheet)) == pytest.approx(seen)


def test_a_tape_keeps_the_members_of_each_launch(arch):
    Term = ti.types.argpack(weight=float, x=ti.types.ndarray())
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def add(term: Term):
        for i in term.x:
            loss[None] += term.weight * term.x[i]

    first, second = (ti.ndarray(float, 2, needs_grad=True) for _ in range(2))
    term = Term(2, first)
    with ti.ad.Tape(loss):
        add(term)
        term.weight, term.x = 5, second
        add(term)
    assert (first.grad[1], second.grad[1]) == (2, 5)


def test_python_reads_a_pack_like_a_struct():
    ti.init(arch=ti.cpu)
    pack = ti.types.argpack(at=ti.math.vec2, clock=Clock)([1, 2], Clock(3.0, True))
    assert isinstance(pack, ti.ArgPack)
    assert pack.to_dict() == {"at": [1, 2], "clock": {"ticks": 3, "is_running": 1}}
    assert (pack.keys, len(pack), list(pack.clock)) == (["at", "clock"], 2, [3, 1])


def test_a_pack_refuses_what_does_not_suit():
    ti.init(arch=ti.cpu)
    clock = Clock(ticks=7, is_running=True)
    with pytest.raises(OverflowError, match="ticks"):
        clock.ticks = 256
    with pytest.raises(AttributeError, match="no member 'tocks'"):
        clock.tocks = 1
    assert clock.to_dict() == {"ticks": 7, "is_running": 1}
    for args, named in [((1,), {}), ((1, 1, 1), {}), ((1, 1), {"ticks": 2}), ((1,), {"other": 2})]:
        with pytest.raises(ti.TaichiSyntaxError, match="each of ticks, is_running once"):
            Clock(*args, **named)
    with pytest.raises(ValueError, match="ndim=2"):
        ti.types.argpack(grid=ti.types.ndarray(ndim=2))(np.zeros(3))
    with pytest.raises(ti.TaichiTypeError, match="'field' needs"):
        ti.types.argpack(field=ti.template())
    with pytest.raises(ValueError, match="'clock' needs"):
        ti.types.struct(clock=Clock)

    @ti.kernel
    def wind(clock: Clock):
        clock.ticks = 1

    with pytest.raises(ti.TaichiCompilationError, match="ticks"):
        wind(clock)
    assert clock.ticks == 7
