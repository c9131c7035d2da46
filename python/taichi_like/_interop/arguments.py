"""Borrowing another library's array for a kernel call."""

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

from taichi_like import _core
from taichi_like._base.recordings import keep_array
from taichi_like._base.runtime import current_context
from taichi_like._interop.libraries import (
    LEGACY_STREAM,
    NO_STREAM,
    DeviceKind,
    Stream,
    is_immutable,
    is_tensor,
    lends_its_memory,
    on_gpu_of,
    stream_of,
)


class Loan(NamedTuple):
    """A DLPack export of an array, in the form that the launcher takes."""

    capsule: Any
    stream: int | None  # the library's current stream; if it is unknown, the launch is synchronous
    is_read_only: bool


def borrow(array: Any) -> Loan:
    """Exports an array that has `__dlpack__`. Raises whatever its library does."""
    if is_tensor(array):
        array = _plain_tensor(array)
    kind, gpu = array.__dlpack_device__()
    if kind not in (DeviceKind.CUDA, DeviceKind.MANAGED):
        loan = _lend(array, None)
        keep_array(loan)
        return loan
    stream = stream_of(array, gpu)
    # The driver orders our streams with the legacy one, whichever context runs the kernel.
    with on_gpu_of(array, gpu):
        loan = _lend(array, stream, stream=NO_STREAM if stream else LEGACY_STREAM)
    if _core.current_recording() is not None:
        _keep_for_replays(loan, stream, gpu)
    return loan


def gradient_of(array: Any) -> Any:
    """An array's `.grad`, or None. A tensor that requires one is given zeros, as in Taichi."""
    if not is_tensor(array):
        return getattr(array, "grad", None)
    torch = sys.modules["torch"]
    stored = torch.Tensor.grad  # a subclass's own property may give a copy
    with _as_plain_tensors():
        if array.is_leaf:
            gradient = stored.__get__(array)
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch warns about reading a non-leaf's .grad
                gradient = stored.__get__(array)
        if gradient is None and array.requires_grad:
            with torch.inference_mode(False):  # or no backward pass could add to it
                gradient = torch.zeros_like(array)
            stored.__set__(array, gradient)
    return gradient


def version_of(array: Any) -> int:
    """A number that changes whenever the array's library changes it; 0 if there is none."""
    if is_tensor(array):
        with _as_plain_tensors():
            return 0 if array.is_inference() else hash((id(array), array._version)) % 2**63 + 1
    is_frozen = isinstance(array, np.ndarray) and not array.flags.writeable and array.flags.owndata
    return id(array) if is_frozen or is_immutable(array) else 0


def _as_plain_tensors() -> Any:
    """A block in which no subclass can intercept torch's functions."""
    return sys.modules["torch"]._C.DisableTorchFunction()


def _plain_tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    tensor_type = torch.Tensor
    _core.know_tensors(tensor_type, getattr(tensor_type, "__dlpack_c_exchange_api__", None))
    if tensor.is_neg():
        raise BufferError("its memory holds the negated values: pass its resolve_neg()")
    # An optimiser steps every parameter that has a gradient, even one of zeros.
    if tensor.requires_grad and tensor.is_leaf and not torch.is_inference_mode_enabled():
        gradient_of(tensor)
    # A subclass's detach() may give a copy, and a kernel's writes would be lost with it.
    with _as_plain_tensors():
        alias = tensor_type.detach(tensor)
        if type(alias) is not tensor_type:
            raise BufferError(
                "its class handles torch's operations itself, so its values may lie anywhere: "
                "pass the plain tensor that it wraps"
            )
    return alias


def _lend(array: Any, own_stream: Stream | None, /, **options: Any) -> Loan:
    capsule = _export(array, **options)
    is_read_only = is_immutable(array)
    if not is_read_only and not lends_its_memory(array):
        # An export may silently be a copy. A second export then has another address.
        again = _export(array, **options)
        is_read_only = _core.dlpack_address(again) != _core.dlpack_address(capsule)
    return Loan(capsule, own_stream.handle if own_stream else None, is_read_only)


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
