"""Reading and setting `ti.cfg`."""

import pytest

import taichi_like as ti


def test_fast_math_changes_a_kernel_that_has_already_run(arch):
    @ti.kernel
    def error_of(a: float, b: float, c: float) -> float:
        return c + a * b

    def observed():
        return error_of(1 + 2**-13, 1 - 2**-13, -1), error_of.inspect(0, 0, 0).hash

    ti.init(arch, fast_math=False)
    exact = observed()
    ti.init(arch)
    observed()
    ti.cfg.fast_math = False
    assert not ti.cfg.fast_math and observed() == exact and exact[0] == 0


@pytest.mark.parametrize("switch", ["debug", "check_out_of_bound"])
def test_checks_can_be_turned_on_and_off_and_fields_stay(arch, switch):
    x = ti.field(int, 4)
    x.fill(7)

    @ti.kernel
    def read(i: int) -> int:
        return x[i]

    assert read(9) == 0
    setattr(ti.cfg, switch, True)
    with pytest.raises(ti.TaichiAssertionError):
        read(9)
    setattr(ti.cfg, switch, False)
    assert (read(9), read(1)) == (0, 7)


def test_the_ir_and_the_profile_can_be_asked_for_late(arch, capsys):
    x = ti.field(int, 4)

    @ti.kernel
    def bump():
        for i in x:
            x[i] += 1

    bump()
    ti.lang.impl.current_cfg().print_ir = True
    ti.cfg.kernel_profiler = True
    bump()
    assert "// kernel bump" in capsys.readouterr().out
    assert ti.profiler.query_kernel_profiler_info("bump").counter == 1


def test_what_cannot_change_raises_and_what_means_nothing_is_kept(arch):
    ti.cfg.arch, ti.cfg.default_fp, ti.cfg.opt_level = ti.cfg.arch, ti.f32, 1
    assert ti.cfg.opt_level == 1 and "default_fp=f32" in repr(ti.cfg)
    for name, value in ("default_fp", ti.f64), ("cpu_max_num_threads", -1), ("fastmath", False):
        with pytest.raises(AttributeError, match=rf"test_configuration.py.*{name} .* ti\.init"):
            setattr(ti.cfg, name, value)
    with pytest.raises(ValueError, match="True or False"):
        ti.cfg.debug = "no"
    ti.init(arch)
    assert ti.cfg.default_fp == ti.f32 and not hasattr(ti.cfg, "opt_level")
