"""The memory of a field or an ndarray, in the forms that other libraries take."""

import dataclasses
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError, NoViewError
from taichi_like._base.scope import user_location
from taichi_like._interop.libraries import LEGACY_STREAM, NO_STREAM, DeviceKind, lasting_stream
from taichi_like._values.dtypes import DataType


def refuse_view(reason: str, remedy: str = "take a copy instead") -> NoReturn:
    """Raises NoViewError with the reason."""
    raise NoViewError(f"{user_location()}: there can be no view, because {reason}: {remedy}")


def device_of(storage: _core.Storage) -> tuple[DeviceKind, int]:
    """Where it lies, in DLPack's terms."""
    gpu = _core.gpu_of(_core.context_of(storage))
    return (DeviceKind.CPU, 0) if gpu is None else (DeviceKind.CUDA, gpu[0])


@dataclasses.dataclass(frozen=True)
class View:
    """A strided view of a storage, which it keeps alive. Strides count scalars, not bytes."""

    storage: _core.Storage
    dtype: DataType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    is_copy: bool = False
    marks: list[object] = dataclasses.field(default_factory=list)  # so a tape knows it is shared

    @classmethod
    def of(cls, storage: _core.Storage, dtype: DataType, shape: tuple[int, ...]) -> "View":
        """A view of a whole storage. Raises NoViewError unless strides can describe it."""
        _core.context_of(storage)  # raises after ti.reset()
        if dtype._is_quantised:
            refuse_view("the field is quantised, so its numbers are parts of words")
        if _core.is_sparse(storage):
            refuse_view("the field is sparse, so its cells come and go")
        strides = _core.strides_of(storage)
        if strides is None:
            refuse_view("the field lies in blocks, so its axes have no single stride")
        return cls(storage, dtype, shape, tuple(strides))

    def entry(self, index: tuple[int, ...]) -> "View":
        """One entry of each element."""
        rank = len(self.shape) - len(index)
        offset = sum(k * stride for k, stride in zip(index, self.strides[rank:], strict=True))
        return View(self.storage, self.dtype, self.shape[:rank], self.strides[:rank], offset)

    def overlaps(self, array: np.ndarray) -> bool:
        """Whether a NumPy array may lie in the same memory."""
        is_on_host = self.__dlpack_device__()[0] == DeviceKind.CPU
        if not is_on_host or _core.current_recording() is not None:
            return False
        return np.may_share_memory(np.asarray(self), array)

    def _lend(self) -> int:
        _core.forbid_in_capture("taking a view of a field or an ndarray", "take it before")
        self.marks[:] = [_core.mark_lent(self.storage)]
        return _core.lend(self.storage) + self.offset * self.dtype._numpy.itemsize

    def _interface(self) -> dict[str, Any]:
        size = self.dtype._numpy.itemsize
        packed = [int(np.prod(self.shape[axis + 1 :])) for axis in range(len(self.shape))]
        axes = zip(self.shape, self.strides, packed, strict=True)
        is_packed = all(extent == 1 or stride == wanted for extent, stride, wanted in axes)
        return {
            "version": 3,
            "data": (self._lend(), False),
            "typestr": self.dtype._numpy.str,
            "shape": self.shape,
            "strides": None if is_packed else tuple(size * stride for stride in self.strides),
        }

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self.__dlpack_device__()[0] != DeviceKind.CPU:
            refuse_view(
                "the data is on the GPU, and NumPy's arrays are on the host",
                "take a copy, or a view for torch, CuPy or JAX",
            )
        return self._interface()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        gpu = _core.gpu_of(_core.context_of(self.storage))
        if gpu is None:
            refuse_view("the data is on the host, not on a GPU")
        return {**self._interface(), "stream": gpu[1]}

    def __dlpack_device__(self) -> tuple[DeviceKind, int]:
        return device_of(self.storage)

    def __dlpack__(self, *, stream: Any = None, max_version: tuple[int, int] | None = None) -> Any:
        address = self._lend()
        link = self._hand_to(stream)
        is_versioned = max_version is not None and max_version[0] >= 1
        return _core.make_dlpack(
            self.storage, address, self.shape, self.strides, link, is_versioned, self.is_copy
        )

    def _hand_to(self, stream: Any) -> _core.StreamLink | None:
        """Orders the consumer's stream after our queued work and, if possible, all later work."""
        kind, gpu = self.__dlpack_device__()
        if stream is None or stream == NO_STREAM:
            return None
        if kind == DeviceKind.CPU or not isinstance(stream, int) or not 0 <= stream < 2**64:
            wanted = "None" if kind == DeviceKind.CPU else "None, -1 or a CUDA stream's handle"
            raise BadValueError(f"{user_location()}: the stream must be {wanted}, not {stream!r}")
        if stream <= LEGACY_STREAM:
            return None
        context = _core.context_of(self.storage)
        _core.lead_stream(context, stream)
        lasting = lasting_stream(stream, gpu)
        return None if lasting is None else _core.StreamLink(context, *lasting)
