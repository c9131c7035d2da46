"""One rank on the fake driver, with a stand-in for a CUDA-aware MPI: `cuda_aware_job.py pool`."""

import collections
import ctypes
import sys

import numpy as np
from job import check_halos
from mpi4py import MPI

import taichi_like as ti
from taichi_like import mpi
from taichi_like.mpi import _grid, _library

driver = ctypes.CDLL("libcuda.so.1")


def current_context():
    context = ctypes.c_void_p()
    assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


def can_share(address):
    return driver.cuIpcGetMemHandle(ctypes.create_string_buffer(64), ctypes.c_uint64(address)) == 0


class CudaAware(MPI.Intracomm):
    """It asks the driver what such a library asks. The fake aborts if no context is current."""

    def Irecv(self, message, source, tag):
        return self._post(receives[tag], message[0], tag)

    def Isend(self, message, dest, tag):
        return self._post(sends[tag], message[0], tag)

    def _post(self, queue, memory, tag):
        assert can_share(memory.address)
        queue.append(memory)
        while receives[tag] and sends[tag]:
            target, source = receives[tag].popleft(), sends[tag].popleft()
            assert len(target) == len(source)
            numbers = map(ctypes.c_uint64, (target.address, source.address, len(source), 0))
            assert driver.cuMemcpyDtoDAsync_v2(*numbers) == 0
            copied.append(len(source))
        return MPI.Request()


receives, sends = (collections.defaultdict(collections.deque) for _ in range(2))
copied = []
_library.MOST_BYTES = 256
_grid.communicator = lambda: CudaAware(MPI.COMM_WORLD)
mpi.init(ti.cuda, cuda_aware=True, memory_pool=sys.argv[1], enable_fallback=False)
check_halos()
assert np.max(copied) == 256 and not any([*receives.values(), *sends.values()])
assert current_context() is None

# The stand-in would have noticed an ndarray's own memory.
array = ti.ndarray(float, 4)
assert not ti._core.call_in_gpu_context(
    ti._base.runtime.current_context(), lambda: can_share(array._storage.address)
)
