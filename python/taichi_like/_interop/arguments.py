"""Borrowing another library's array for a kernel call."""

import sys
import warnings
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._capture import keep_array
from taichi_like._interop.libraries import (
    LEGACY_STREAM,
    NO_STREAM,
    DeviceKind,
    Stream,
    is_immutable,
    is_tensor,
    stream_of,
)
from taichi_like._runtime import current_context


class Loan(NamedTuple):
    """An export, as the launcher takes it."""

    capsule: Any
    stream: int | None  # of the library's work, if known; else the launch is waited for
    is_read_only: bool


def borrow(array: Any) -> Loan:
    """Exports an array that has `__dlpack__`. Raises whatever its library does."""
    if is_tensor(array):
        array = _plain_tensor(array)
    kind, gpu = array.__dlpack_device__()
    if kind not in (DeviceKind.CUDA, DeviceKind.MANAGED):
        loan = Loan(_export(array), None, is_immutable(array))
        keep_array(loan)
        return loan
    stream = stream_of(array, gpu)
    # The driver orders our streams with the legacy one, whichever context runs the kernel.
    capsule = _export(array, stream=NO_STREAM if stream else LEGACY_STREAM)
    loan = Loan(capsule, stream.handle if stream else None, is_immutable(array))
    if _core.current_recording() is not None:
        _keep_for_replays(loan, stream, gpu)
    return loan


def gradient_of(array: Any) -> Any:
    """An array's `.grad`, or None. A tensor that requires one is given zeros, as in Taichi."""
    if not is_tensor(array) or not array.requires_grad:
        return getattr(array, "grad", None)
    if array.is_leaf:
        gradient = array.grad
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that torch itself fills in only those of leaves
            gradient = array.grad
    if gradient is None:
        gradient = array.grad = sys.modules["torch"].zeros_like(array)
    return gradient


def _plain_tensor(tensor: Any) -> Any:
    tensor_type = sys.modules["torch"].Tensor
    _core.know_tensors(tensor_type, getattr(tensor_type, "__dlpack_c_exchange_api__", None))
    if tensor.is_neg():
        raise BufferError("its memory holds the negated values: pass its resolve_neg()")
    if tensor.requires_grad and tensor.is_leaf:
        gradient_of(tensor)
    return tensor.detach()


def _export(array: Any, **options: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a library from before DLPack had versions
        return array.__dlpack__(**options)


def _keep_for_replays(loan: Loan, stream: Stream | None, gpu: int) -> None:
    if stream is None and not loan.is_read_only:
        _core.forbid_in_capture(
            "an array whose library does not tell its stream",
            "pass an ndarray, and give that library a view of it",
        )
    keep_array(loan)
    context = current_context()
    if stream is not None and (ours := _core.gpu_of(context)) and ours[0] == gpu:
        keep_array(_core.StreamLink(context, *stream))
