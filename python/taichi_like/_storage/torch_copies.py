"""`to_torch` and `from_torch`: copies between fields or ndarrays and torch tensors."""

from typing import Any, Protocol

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NoViewError, TaichiTypeError
from taichi_like._interop.libraries import DeviceKind, is_tensor
from taichi_like._interop.views import View, refuse_view
from taichi_like._values.dtypes import DataType
from taichi_like._values.fitting import converted, require_fit


class Grid(Protocol):
    """What these copies need of a field or an ndarray."""

    dtype: DataType
    _element: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def _storage(self) -> _core.Storage: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def from_numpy(self, arr: np.ndarray) -> None: ...
    def _view(self) -> View: ...
    def _host_copy(self) -> np.ndarray: ...
    def _new_packed(self) -> View: ...
    def _packed_copy(self) -> View: ...
    def _owns_storage(self) -> bool: ...
    def _require_shape(self, shape: tuple[int, ...], what: str) -> None: ...


def import_torch(what: str) -> Any:
    """The module, or an error that says what needs it."""
    try:
        import torch
    except ImportError as error:
        raise ImportError(f"{what} needs PyTorch: pip install torch") from error
    return torch


def to_tensor(grid: Grid, device: Any, copy: bool | None) -> Any:
    """A tensor with the grid's axes and then those of its elements."""
    torch = import_torch("to_torch")
    _core.forbid_in_capture("to_torch", "call it before or after")
    kind, gpu = grid.__dlpack_device__()
    own = torch.device("cpu") if kind == DeviceKind.CPU else torch.device("cuda", gpu)
    wanted = own if device is None and not copy else torch.empty(0, device=device).device
    if not copy:
        try:
            if wanted != own:
                refuse_view(f"the data is on {own}, not on {wanted}")
            return torch.from_dlpack(grid._view())
        except NoViewError:
            if copy is not None:
                raise
    if own.type == "cpu" or wanted.type == "cpu":
        return torch.from_numpy(grid._host_copy()).to(wanted)
    try:
        view = torch.from_dlpack(grid._view())
    except NoViewError:
        view = torch.from_dlpack(grid._packed_copy())
    return view.to(wanted, copy=True, memory_format=torch.contiguous_format)


def checked_tensor(grid: Grid, tensor: Any) -> Any:
    """The tensor in the grid's shape. Raises if the grid cannot take it."""
    if not is_tensor(tensor) or tensor.is_complex():
        given = f"a tensor of {tensor.dtype}" if is_tensor(tensor) else type(tensor)
        raise TaichiTypeError(f"from_torch takes a tensor of real numbers, not {given}")
    torch = import_torch("from_torch")
    _core.forbid_in_capture("from_torch", "call it before the replay, or copy with a kernel")
    grid._require_shape(tuple(tensor.shape), "from_torch")
    tensor = tensor.detach().to_dense().reshape(grid.shape + grid._element)
    own = getattr(torch, grid.dtype._numpy.name, None)
    if grid.dtype._is_quantised:
        converted(tensor.double().numpy(force=True), grid.dtype, "from_torch")
    elif tensor.dtype not in (own, torch.bool):
        # torch has no minimum for its narrowest floats and its wider unsigned integers.
        has_extremes = tensor.element_size() > 1 and tensor.is_signed()
        numbers = tensor if has_extremes else tensor.double()
        if grid.dtype._is_float and numbers.is_floating_point():
            numbers = numbers.nan_to_num(0.0, 0.0, 0.0)
        require_fit((numbers.min().item(), numbers.max().item()), grid.dtype, "from_torch")
    return tensor


def copy_in(grid: Grid, tensor: Any) -> None:
    """Copies in what `checked_tensor` gave, and converts its type."""
    torch = import_torch("from_torch")
    is_watched = _core.launch_observer() is not None  # a tape cannot see what torch writes
    if tensor.is_cuda and grid.__dlpack_device__()[0] == DeviceKind.CUDA and not is_watched:
        try:
            return _copy_into(torch.from_dlpack(grid._view()), tensor)
        except NoViewError:
            if grid._owns_storage():
                staging = grid._new_packed()
                _copy_into(torch.from_dlpack(staging), tensor)
                return grid._storage.copy_from(staging.storage)
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks most of these
        tensor = tensor.float()
    return grid.from_numpy(tensor.numpy(force=True))


def _copy_into(view: Any, tensor: Any) -> None:
    ours, theirs = view.untyped_storage(), tensor.untyped_storage()
    distance = theirs.data_ptr() - ours.data_ptr()
    view.copy_(tensor.clone() if -theirs.nbytes() < distance < ours.nbytes() else tensor)
