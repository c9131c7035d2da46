"""What DLPack does not tell about torch, CuPy and JAX arrays: their streams and mutability."""

import contextlib
import enum
import sys
from typing import Any, NamedTuple

LEGACY_STREAM = 1
PER_THREAD_STREAM = 2
NO_STREAM = -1


class DeviceKind(enum.IntEnum):
    """DLPack's device type codes."""

    CPU = 1
    CUDA = 2
    MANAGED = 13


class Stream(NamedTuple):
    """A CUDA stream, with the object that must stay alive for the stream to exist."""

    handle: int
    owner: Any = None


def is_tensor(value: Any) -> bool:
    """Whether it is a torch tensor."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_immutable(array: Any) -> bool:
    """Whether it is a JAX array. Those are read-only, although their exports do not say so."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(array, jax.Array)


def lends_its_memory(array: Any) -> bool:
    """Whether the array's DLPack export is known to share its memory, and never to be a copy."""
    cupy = sys.modules.get("cupy")
    return is_tensor(array) or (cupy is not None and type(array) is cupy.ndarray)


def on_gpu_of(array: Any, gpu: int) -> contextlib.AbstractContextManager[Any]:
    """A block in which the array can be exported, which torch does only from its current GPU."""
    return sys.modules["torch"].cuda.device(gpu) if is_tensor(array) else contextlib.nullcontext()


def stream_of(array: Any, gpu: int) -> Stream | None:
    """The stream in which the array's library now queues its work, if it tells."""
    if is_tensor(array):
        return _torch_stream(gpu)
    cupy = sys.modules.get("cupy")
    return _cupy_stream(gpu) if cupy is not None and isinstance(array, cupy.ndarray) else None


def lasting_stream(handle: int, gpu: int) -> Stream | None:
    """The stream with this handle, if it can be kept from being destroyed."""
    if handle == PER_THREAD_STREAM:
        return Stream(handle)
    current = (_cupy_stream(gpu), _torch_stream(gpu))
    return next((stream for stream in current if stream and stream.handle == handle), None)


def _torch_stream(gpu: int) -> Stream | None:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    return Stream(torch.cuda.current_stream(gpu).cuda_stream)  # torch never destroys its own


def _cupy_stream(gpu: int) -> Stream | None:
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return None
    stream = cupy.cuda.get_current_stream(gpu)
    return Stream(stream.ptr, stream)
