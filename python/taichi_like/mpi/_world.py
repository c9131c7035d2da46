"""The job as a whole: starting each rank's runtime, ending all ranks together, and reducing."""

import ctypes
import functools
import os
import sys
import traceback
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from taichi_like import _runtime
from taichi_like._field import Field
from taichi_like._matrix import Matrix
from taichi_like.mpi._sharing import share_of_machine

try:
    from mpi4py import MPI
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise ImportError(
        f"taichi_like.mpi needs mpi4py and an MPI library ({error}). Install Open MPI or MPICH "
        '(on Debian: apt-get install openmpi-bin), and run: pip install "taichi_like[mpi]"'
    ) from None

rank: int = MPI.COMM_WORLD.rank
size: int = MPI.COMM_WORLD.size

_SEED_STEP = 1 << 40  # so that no rank of one seed repeats a rank of a nearby seed
_OPERATIONS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX}
_cuda_aware: bool | None = None


def init(arch: Any = None, *, cuda_aware: bool | None = None, **options: Any) -> None:
    """`ti.init` for one rank of many.

    Ranks on one machine take its GPUs in turn, and divide its cores and each device's memory cap.
    `cuda_aware` says whether MPI can send from a GPU's memory; by default, the library is asked.
    """
    global _cuda_aware
    options |= share_of_machine(MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED), arch, options)
    seed = options.get("random_seed", os.getenv("TI_RANDOM_SEED") or 0)
    options["random_seed"] = (int(seed) + rank * _SEED_STEP) % 2**63
    _runtime.init(arch, **options)
    _cuda_aware = cuda_aware


def is_cuda_aware() -> bool:
    """Whether messages can lie in the GPU's memory."""
    return _library_is_cuda_aware() if _cuda_aware is None else _cuda_aware


@functools.cache
def _library_is_cuda_aware() -> bool:
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return query is not None and query() == 1


def reduce(value: Any, operation: str = "sum") -> Any:
    """The "sum", "min" or "max" over all ranks, entry by entry, which every rank gets.

    A number gives a number. A vector, a matrix, a NumPy array or a field gives an array.
    """
    if operation not in _OPERATIONS:
        raise ValueError(f"the operation is 'sum', 'min' or 'max', not {operation!r}")
    own = np.asarray(value.to_numpy() if isinstance(value, Field | Matrix) else value)
    if own.dtype.kind not in "biuf":
        raise TypeError(
            f"reduce takes a number, an array of numbers or a plain field, not {value!r}"
        )
    # MPI trusts every rank to pass the same type and size.
    kinds = MPI.COMM_WORLD.allgather((own.dtype, own.shape))
    if any(shape != own.shape for _, shape in kinds):
        raise ValueError(f"reduce needs one shape on all ranks, not {[s for _, s in kinds]}")
    total = own.astype(
        np.result_type(np.int32 if own.dtype.kind != "f" else np.float32, *(t for t, _ in kinds)),
        order="C",
    )
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, total, _OPERATIONS[operation])
    return total if total.shape else total.item()


def gather_objects(comm: Any, own: Any, root: int | None) -> list[Any] | None:
    """Each rank's object on the rank `root`, or on all if that is None. They may pass 2 GiB."""
    if root is not None and root not in range(size):
        raise ValueError(f"the root is None or a rank from 0 to {size - 1}, not {root!r}")
    large = pkl5.Intracomm(comm)
    return large.allgather(own) if root is None else large.gather(own, root)


def _abort(message: str, status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.write(f"Rank {rank} of {size} ends the job:\n{message}")
    sys.stderr.flush()
    MPI.COMM_WORLD.Abort(status)


def _on_exception(
    kind: type[BaseException], error: BaseException, where: TracebackType | None
) -> None:
    _abort("".join(traceback.format_exception(kind, error, where)), 1)


def _exit(status: Any = None, /) -> NoReturn:
    if status not in (None, 0):
        is_number = isinstance(status, int)
        _abort(f"sys.exit({status})\n" if is_number else f"{status}\n", status if is_number else 1)
    raise SystemExit(status)


# A rank that merely exits would wait in MPI_Finalize for ranks that are waiting for it.
if size > 1:
    sys.excepthook = _on_exception
    sys.exit = _exit
