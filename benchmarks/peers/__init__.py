"""Who takes part, and in which workloads."""

import importlib
import importlib.metadata
import importlib.util
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import SOLVER_LOOPS, WORKLOADS

from . import native

OURS = "taichi_like"
CEILINGS = ("saxpy", "sum", "heat", "fractal", "nbody", "scatter", "scatter_two_fields")
TUNED_ON_GPU = ("saxpy", "sum", "heat", "nbody", "scatter", "launch", "replay")
PORTED = (*CEILINGS, "mpm_step", "launch")


@dataclass(frozen=True)
class Peer:
    title: str
    module: str = "taichi_programs"
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    archs: tuple[str, ...] = ("cpu", "cuda")
    package: str = ""  # its name on PyPI
    source: str = ""  # of hand-written code


PEERS = {
    OURS: Peer("taichi_like"),
    "taichi": Peer("Taichi", package="taichi"),
    "quadrants": Peer("Quadrants", package="quadrants"),
    "numba": Peer("Numba", "peers.numba_cpu", PORTED, ("cpu",), "numba"),
    "warp": Peer("Warp", "peers.warp_lang", PORTED, package="warp-lang"),
    "nvcc": Peer("plain CUDA", "", PORTED, ("cuda",), source="plain.cu"),
    "tuned_cuda": Peer(
        "tuned CUDA", "", (*TUNED_ON_GPU, *SOLVER_LOOPS), ("cuda",), source="tuned.cu"
    ),
    "tuned_cpp": Peer("tuned C++", "", (*CEILINGS, *SOLVER_LOOPS), ("cpu",), source="tuned.cpp"),
}


def is_installed(name: str) -> bool:
    source = PEERS[name].source
    return bool(shutil.which(native.compiler(source)) if source else importlib.util.find_spec(name))


def title(name: str) -> str:
    peer = PEERS[name]
    return (
        f"{peer.title} {importlib.metadata.version(peer.package)}" if peer.package else peer.title
    )


def load(name: str, scale: str, builds: Path) -> Any:
    """What has `start`, `sync` and a function for each workload. One peer fits in a process."""
    peer = PEERS[name]
    if peer.source:
        return native.Library(native.build(peer.source, scale, builds))
    os.environ["BENCHMARK_PEER"] = name
    return importlib.import_module(peer.module)
