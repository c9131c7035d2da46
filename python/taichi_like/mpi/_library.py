"""mpi4py, and this process's place in the job."""

import functools
from typing import Any

try:
    from mpi4py import MPI
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise ImportError(
        f"taichi_like.mpi needs mpi4py and an MPI library ({error}). Install Open MPI or MPICH "
        '(on Debian: apt-get install openmpi-bin), and run: pip install "taichi_like[mpi]"'
    ) from None

__all__ = ["MPI", "communicator", "gather_objects", "pieces_of", "pkl5", "rank", "size"]

rank: int = MPI.COMM_WORLD.rank
size: int = MPI.COMM_WORLD.size

MOST_BYTES = 1 << 30  # in one call, since MPI counts in a C int


@functools.cache
def communicator() -> Any:
    """The package's own communicator, separate from the program's. The first call is collective.

    One for each grid could not be freed safely: freeing is collective too, and ranks collect their
    garbage at different times.
    """
    return MPI.COMM_WORLD.Dup()


def pieces_of(memory: Any) -> list[list[Any]]:
    """Contiguous memory as messages that MPI can count. With one tag, they keep their order."""
    whole = MPI.buffer(memory)
    return [[whole[at : at + MOST_BYTES], MPI.BYTE] for at in range(0, len(whole), MOST_BYTES)]


def gather_objects(comm: Any, own: Any, root: int | None) -> list[Any] | None:
    """Each rank's object on the rank `root`, or on all if that is None. They may pass 2 GiB."""
    if root is not None and root not in range(size):
        raise ValueError(f"the root is None or a rank from 0 to {size - 1}, not {root!r}")
    large = pkl5.Intracomm(comm)
    return large.allgather(own) if root is None else large.gather(own, root)
