"""A checkpoint of a whole job: rank 0 writes one file, and each rank reads its part of it."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like._base import runtime
from taichi_like._base.errors import BadValueError
from taichi_like._base.files import PathLike
from taichi_like._base.scope import user_location
from taichi_like._checkpoint import archive, calls
from taichi_like._checkpoint.archive import Member, Node
from taichi_like._checkpoint.kinds import Spread
from taichi_like._checkpoint.loader import Loader
from taichi_like._checkpoint.saver import Saver, joined
from taichi_like.mpi import _checkpoint_parts as parts
from taichi_like.mpi._grid import BlockField
from taichi_like.mpi._library import MPI, pkl5, rank, size
from taichi_like.mpi._particles import ParticleField, Particles
from taichi_like.mpi._world import job_name


@contextlib.contextmanager
def _own_channel() -> Iterator[Any]:
    comm = MPI.COMM_WORLD.Dup()
    try:
        yield pkl5.Intracomm(comm)
    finally:
        comm.Free()


@contextlib.contextmanager
def _together(comm: Any) -> Iterator[None]:
    """If the block raises on any rank, it raises on all, so that none waits for another."""
    own = None
    try:
        yield
    except Exception as error:
        own = error
    errors = comm.allgather(own)
    if first := own or next(filter(None, errors), None):
        raise first


class _Requests:
    """Rank 0 pulls one piece at a time, so no rank holds more than that."""

    def __init__(self, comm: Any, members: dict[str, Member]) -> None:
        self._comm = comm
        self._pieces = functools.cache(lambda name: iter(members[name].pieces()))
        self.fields: list[Any] = []

    def box(self, owner: int, field: int, corner: Any, extents: Any) -> np.ndarray:
        return self._ask(owner, "box", field, corner, extents)

    def pieces(self, owner: int, name: str) -> Iterator[np.ndarray]:
        while (piece := self._ask(owner, "piece", name)) is not None:
            yield piece

    def _answer(self, what: str, key: Any, *box: Any) -> Any:
        return (
            parts.read_box(self.fields[key], *box)
            if what == "box"
            else next(self._pieces(key), None)
        )

    def _ask(self, owner: int, *request: Any) -> Any:
        if owner == rank:
            return self._answer(*request)
        self._comm.send(request, owner)
        if isinstance(answer := self._comm.recv(source=owner), Exception):
            raise answer
        return answer

    def serve(self) -> None:
        while (request := self._comm.recv(source=0)) is not None:
            try:
                answer = self._answer(*request)
            except Exception as error:
                answer = error
            self._comm.send(answer, 0)

    def end(self) -> None:
        for other in range(1, size):
            self._comm.send(None, other)


@dataclasses.dataclass
class _Share:
    """What one rank holds besides its parts of the spread fields."""

    tree: Node
    members: dict[str, tuple[np.dtype, tuple[int, ...], int]]  # with a checksum each
    random: int


def _checksum(member: Member) -> int:
    return functools.reduce(
        lambda sum_, piece: zlib.crc32(archive.bytes_of(piece), sum_), member.pieces(), 0
    )


def _differing(one: Node, other: Node, name: str, members: set[str]) -> Iterator[str]:
    """The names under which two ranks hold different values. So they do in `members`."""
    kind = one.get("kind") if isinstance(one, dict) and isinstance(other, dict) else None
    if kind == "object" and one["parts"].keys() == other.get("parts", {}).keys():
        pairs = {key: (part, other["parts"][key]) for key, part in one["parts"].items()}
    elif (
        kind == "dict"
        and one["keys"] == other.get("keys")
        and all(type(k) is str for k in one["keys"])
    ):
        pairs = dict(
            zip(one["keys"], zip(one["values"], other["values"], strict=True), strict=True)
        )
    else:
        if one != other or _names_any(one, members):
            yield name
        return
    for key, pair in pairs.items():
        yield from _differing(*pair, joined(name, key), members)


def _names_any(node: Node, members: set[str]) -> bool:
    if isinstance(node, dict | list):
        return any(
            _names_any(part, members)
            for part in (node.values() if isinstance(node, dict) else node)
        )
    return isinstance(node, str) and node in members


def _write(path: PathLike, saver: Saver, shares: list[_Share], requests: _Requests) -> None:
    members, trees, differing = list(saver.members.all.values()), {}, set[str]()
    for owner, share in enumerate(shares):
        own = {
            name for name, facts in share.members.items() if shares[0].members.get(name) != facts
        }
        for name in sorted(own):
            pieces = functools.partial(requests.pieces, owner, name)
            members.append(Member(f"rank{owner}/{name}", *share.members[name][:2], pieces))
        differing.update(_differing(shares[0].tree, share.tree, "", own))
        if share.tree != shares[0].tree:
            trees[str(owner)] = share.tree
    job = {
        "random": [share.random for share in shares],
        "states": trees,
        "differing": sorted(differing),
    }
    calls.write_file(
        path, {"random": shares[0].random, "state": shares[0].tree, "job": job}, members
    )


def _random_counter(saved: list[int]) -> int:
    """A rank that the saving job lacked gets a stream that no earlier job has used."""
    if rank < len(saved):
        return int(saved[rank]) % 2**64
    return int.from_bytes(hashlib.sha256(f"{saved[0]} {rank}".encode()).digest()[:8], "little")


class _Job:
    def writer(self) -> list[Any] | None:
        """What tells this rank's own files from those of the job's other ranks."""
        return [job_name(), rank] if size > 1 and job_name() else None

    def save(self, path: PathLike, saver: Saver, tree: Node) -> None:
        with _own_channel() as comm:
            names = comm.allgather([name for _, name, _ in saver.spread])
            if any(theirs != names[0] for theirs in names):
                raise BadValueError(
                    f"{user_location()}: all ranks must save the same spread fields, not {names}"
                )
            with _together(comm):
                local = dict(saver.members.all)
                facts = {
                    k: (m.dtype, m.shape, _checksum(m) if size > 1 else 0) for k, m in local.items()
                }
            requests = _Requests(comm, local)
            for spread, name, node in saver.spread:
                describe = (
                    parts.describe_particles
                    if isinstance(spread, Particles)
                    else parts.describe_blocks
                )
                node.update(describe(spread, name, saver.members, comm, requests))
            shares = comm.gather(_Share(tree, facts, runtime.current_context().random_counter()), 0)
            with _together(comm):
                if rank != 0:
                    requests.serve()
                else:
                    try:
                        _write(path, saver, shares, requests)
                    finally:
                        requests.end()

    def load(self, path: PathLike, state: Any, skip: set[str], strict: bool) -> int:
        with _own_channel() as comm, contextlib.ExitStack() as stack:
            with _together(comm):
                reader = archive.Reader(stack.enter_context(open(path, "rb")), os.fsdecode(path))
                reader.check(rank, size)
            with _together(comm), reader.expecting_format():
                job: Any = reader.manifest.get(
                    "job", {"random": [reader.manifest["random"]], "states": {}}
                )
                is_same_job = len(job["random"]) == size
                reader.prefix = f"rank{rank}/" if is_same_job else ""
                own = job["states"].get(str(rank)) if is_same_job else None
                loader = Loader(reader, skip, strict, size)
                loader.plan_state(own or reader.manifest["state"], state)
                calls.require_known(skip - loader.skipped)
                counter = _random_counter(job["random"])
                # By name, since some of the steps are collective.
                steps: list[Callable[[], None]] = [
                    parts.plan(spread, name, node, reader, loader.grids)
                    for spread, name, node in sorted(loader.spread, key=lambda item: item[1])
                ]
            loader.run()
            for step in steps:
                step()
        return counter


for _kind in (BlockField, ParticleField, Particles):
    Spread.register(_kind)
Spread.job = _Job()
