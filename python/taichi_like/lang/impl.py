"""The settings in force, where Taichi keeps them."""

from types import SimpleNamespace as _SimpleNamespace

from taichi_like import _dtypes, _runtime


def current_cfg() -> _SimpleNamespace:
    """A copy of `arch`, `default_fp`, `default_ip`, `debug` and `fast_math`."""
    context = _runtime.current_context()
    return _SimpleNamespace(
        arch=_runtime.current_arch(),
        default_fp=_dtypes.as_dtype(float),
        default_ip=_dtypes.as_dtype(int),
        debug=context.debug,
        fast_math=context.fast_math,
    )
