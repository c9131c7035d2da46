"""The settings in force, where Taichi keeps them."""

from types import SimpleNamespace as _SimpleNamespace

from taichi_like import _dtypes, _runtime


def current_cfg() -> _SimpleNamespace:
    """A copy of the main options of `ti.init`."""
    context = _runtime.current_context()
    return _SimpleNamespace(
        arch=_runtime.current_arch(),
        default_fp=_dtypes.as_dtype(float),
        default_ip=_dtypes.as_dtype(int),
        debug=context.debug,
        fast_math=context.fast_math,
        check_out_of_bound=context.check_out_of_bound,
        kernel_profiler=context.kernel_profiler,
        print_ir=context.print_ir,
        random_seed=context.random_seed,
    )
