"""`ti.save` and `ti.load`."""

import os
import warnings
from collections.abc import Iterable
from typing import Any, TypeVar

from taichi_like import _core
from taichi_like._base import runtime
from taichi_like._base.errors import BadValueError, CheckpointError, TaichiRuntimeTypeError
from taichi_like._base.files import PathLike, replacing
from taichi_like._base.scope import require_python_scope, user_frame, user_location
from taichi_like._checkpoint import archive, kinds
from taichi_like._checkpoint.kinds import Kind
from taichi_like._checkpoint.loader import Loader
from taichi_like._checkpoint.saver import Saver
from taichi_like._checkpoint.write_behind import writing_behind

_State = TypeVar("_State")


def save(path: PathLike, state: Any, *, skip: Iterable[str] = ()) -> None:
    """Writes a simulation's state to a checkpoint file, with the state of `ti.random`.

    The file is an `.npz` that NumPy can read too. If the write fails or the process is killed, an
    earlier file at that path is left intact.

    Args:
        path: The file to write.
        state: A dict, or an object such as a `ti.data_oriented` one. It may hold fields, ndarrays,
            arrays, numbers, strings, and containers and objects of them.
        skip: The names of parts to leave out, such as "solver.scratch".

    Raises:
        TypeError: The dict holds something that cannot be saved. An attribute of an object that
            cannot be saved is left out instead, with a warning if it may be data.
        ValueError: `skip` names a part that the state does not have.

    Example::

        heat = ti.field(float, shape=16)
        heat.fill(20)
        ti.save("run.npz", {"heat": heat, "step": 300})
        assert np.load("run.npz")["heat"][0] == 20
    """
    skipped = _begin("ti.save", path, state, skip)
    saver = Saver(skipped)
    tree = saver.describe_state(state)
    require_known(skipped - saver.skipped)
    if saver.doubtful:
        warnings.warn(
            f"the checkpoint leaves out {', '.join(saver.doubtful)}: keep what changes in fields, "
            "arrays or numbers, and name the rest in skip=",
            stacklevel=user_frame()[1],
        )
    if saver.spread:
        return kinds.Spread.job.save(path, saver, tree)
    manifest = {"random": runtime.current_context().random_counter(), "state": tree}
    if writer := kinds.Spread.job and kinds.Spread.job.writer():
        manifest["writer"] = writer
    return write_file(path, manifest, saver.members.all.values())


def write_file(path: PathLike, manifest: dict[str, Any], members: Iterable[archive.Member]) -> None:
    with replacing(path, durable=True) as draft, writing_behind(draft) as file:
        if "writer" in manifest:
            _require_own_file(path, *manifest["writer"])
        archive.write(file, manifest, members)


def _require_own_file(path: PathLike, job: str, rank: int) -> None:
    """Raises if another MPI rank has saved to this path, since its data would be lost."""
    try:
        with open(path, "rb") as file:
            their_job, their_rank = archive.Reader(file, "").manifest.get("writer", ("", 0))
    except (OSError, CheckpointError):
        return
    if their_job == job and their_rank != rank:
        raise BadValueError(
            f"{user_location()}: ranks {their_rank} and {rank} both save to {os.fsdecode(path)}, "
            "and the state has no spread field: save on one rank, or put the rank in the name"
        )


def load(
    path: PathLike,
    state: _State,
    *,
    skip: Iterable[str] = (),
    strict: bool = True,
    random_state: bool = True,
) -> _State:
    """Restores a checkpoint into a state that is built like the saved one, and returns that state.

    Fields and arrays are filled in place. Numbers are replaced in the dict or the object.

    Args:
        path: A file that `ti.save` wrote.
        state: The dict or object to restore.
        skip: The names of parts to leave as they are.
        strict: With False, parts that only the file or only the state has are ignored.
        random_state: With False, `ti.random` keeps its own sequence, as an ensemble of runs needs.

    Raises:
        CheckpointError: The file is damaged, is not a checkpoint, or does not match the state.
            Nothing has been changed.

    Example::

        heat = ti.field(float, shape=16)
        heat.fill(20)
        ti.save("run.npz", {"heat": heat, "step": 300})

        heat.fill(0)
        state = ti.load("run.npz", {"heat": heat, "step": 0})
        assert state["step"] == 300 and heat[0] == 20
    """
    skipped = _begin("ti.load", path, state, skip)
    if any(isinstance(part, kinds.Spread) for part in kinds.grids_in(state)):
        counter = kinds.Spread.job.load(path, state, skipped, strict)
    else:
        counter = _load_alone(path, state, skipped, strict)
    if random_state:
        runtime.current_context().set_random_counter(counter)
    return state


def _load_alone(path: PathLike, state: Any, skipped: set[str], strict: bool) -> int:
    """Loads a state that has no distributed parts, and returns the saved random counter."""
    with open(path, "rb") as file:
        reader = archive.Reader(file, os.fsdecode(path))
        reader.check()
        loader = Loader(reader, skipped, strict)
        with reader.expecting_format():
            loader.plan_state(reader.manifest["state"], state)
            counter = int(reader.manifest["random"]) % 2**64
        require_known(skipped - loader.skipped)
        loader.run()
    return counter


def _begin(call: str, path: Any, state: Any, skip: Iterable[str]) -> set[str]:
    require_python_scope(call)
    _core.forbid_in_capture(call, "call it before or after")
    if not isinstance(path, str | os.PathLike):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: {call} takes a path and then the state, not first a "
            f"{type(path).__name__}"
        )
    if kinds.kind_of(state) not in (Kind.DICT, Kind.OBJECT):
        raise TaichiRuntimeTypeError(
            f'{user_location()}: {call} takes a dict, as in {{"x": x}}, or a data-oriented object, '
            f"not a {type(state).__name__}"
        )
    runtime.sync()  # a GPU's fault must not end up in a file, or be blamed on one
    return {skip} if isinstance(skip, str) else set(skip)


def require_known(unused_skips: set[str]) -> None:
    if unused_skips:
        raise BadValueError(
            f"{user_location()}: skip names `{min(unused_skips)}`, but the state has no such part"
        )
