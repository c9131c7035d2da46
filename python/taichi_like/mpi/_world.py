"""Starting each rank's runtime."""

import os
from typing import Any

from taichi_like._base import runtime
from taichi_like.mpi._ending import end_job_on_failure
from taichi_like.mpi._library import MPI, rank, size
from taichi_like.mpi._sharing import share_of_machine

_SEED_STEP = 1 << 40  # so that no rank of one seed repeats a rank of a nearby seed
_cuda_aware = False
_job_name = ""


def init(arch: Any = None, *, cuda_aware: bool | None = False, **options: Any) -> None:
    """Starts this rank's context, in place of `ti.init`.

    The ranks on one machine take its GPUs in turn, and share its cores and each device's memory
    cap. Each rank gets its own random sequence.

    Args:
        arch: As for `ti.init`.
        cuda_aware: Send halos directly from GPU to GPU. The MPI library must support that.
        **options: The other options of `ti.init`.
    """
    global _cuda_aware, _job_name
    _job_name = _job_name or MPI.COMM_WORLD.bcast(os.urandom(8).hex())
    options |= share_of_machine(MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED), arch, options)
    seed = options.get("random_seed", os.getenv("TI_RANDOM_SEED") or 0)
    options["random_seed"] = (int(seed) + rank * _SEED_STEP) % 2**63
    runtime.init(arch, **options)
    _cuda_aware = bool(cuda_aware)


def job_name() -> str:
    """A random name that all ranks of this job share. It is empty before `init`."""
    return _job_name


def sends_from_gpu() -> bool:
    """Whether messages lie in the GPU's memory."""
    return _cuda_aware and runtime.current_context().arch == "cuda"


if size > 1:
    end_job_on_failure()
