"""Programs keep working in every later release, so no public name or parameter may go.

After adding some, run this file to write public_api.txt again.
"""

import enum
import importlib
import importlib.util
import inspect
from pathlib import Path

import taichi_like as ti

PINNED = Path(__file__).with_name("public_api.txt")


def parameters_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    return [
        marks.get(p.kind.name, "") + p.name + "=" * (p.default is not p.empty)
        for p in parameters
        if p.name != "self"
    ]


def is_ours(thing):
    owner = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return not isinstance(owner, str) or owner.startswith("taichi_like")


def members_of(owner):
    if inspect.ismodule(owner):
        names = getattr(owner, "__all__", vars(owner))
        return {name: getattr(owner, name) for name in names if is_ours(getattr(owner, name))}
    bases = [base for base in reversed(owner.__mro__) if is_ours(base)]
    return {name: getattr(owner, name, None) for base in bases for name in vars(base)}


def public_members():
    """Each object by its name. The members of a class or module with several names come once."""
    found, seen = {}, set()
    pending = [("ti", ti)]
    for prefix, owner in pending:
        for name, member in sorted(members_of(owner).items()):
            if name.startswith("_") or (
                inspect.ismodule(member) and member.__name__ != f"{owner.__name__}.{name}"
            ):
                continue
            found[f"{prefix}.{name}"] = member
            if (inspect.ismodule(member) or inspect.isclass(member)) and member not in seen:
                seen.add(member)
                pending.append((f"{prefix}.{name}", member))
    return found


def has_signature(member):
    if inspect.isclass(member):  # those of exceptions and enums vary with Python's version
        return not issubclass(member, Exception | enum.Enum)
    return inspect.isfunction(member) or inspect.ismethod(member)


def public_api():
    """The parameters under each name."""
    members = public_members().items()
    return {name: parameters_of(each) if has_signature(each) else [] for name, each in members}


def keeps(old, new):
    """Whether every call that fitted the old parameters fits the new ones."""

    def positional(parameters):
        return [p.rstrip("=") for p in parameters if p[0] not in "*:"]

    def names(parameters):
        return {p.strip(":=") for p in parameters}

    required = [p for p in new if p[0] != "*" and p[-1] != "="]
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and names(old) <= names(new)
        and set(required) <= set(old)
    )


def test_no_public_name_or_parameter_has_gone(run_program):
    listed = run_program(f"import runpy; print(runpy.run_path({__file__!r})['as_text']())").stdout
    now, pinned = (
        {name: rest for name, *rest in map(str.split, text.strip().splitlines())}
        for text in (listed, PINNED.read_text())
    )
    if not importlib.util.find_spec("mpi4py"):
        pinned = {name: rest for name, rest in pinned.items() if not name.startswith("ti.mpi")}
    assert [name for name in pinned if name not in now or not keeps(pinned[name], now[name])] == []
    assert now == pinned, f"pin what is new: python {__file__}"


def test_functions_name_their_parameters():
    any_keywords = {
        # The keywords are the user's own names.
        *("ti.Struct", "ti.types.struct", "ti.types.compound_types.struct", "ti.mpi.Particles.add"),
        *("ti.ad.jax_function", "ti.ad.torch_function", "ti.types.argpack", "ti.ArgPack"),
        "ti.Stream.launch",  # it passes them to the kernel
        "ti.graph.Arg",  # it explains those that Taichi has removed
        # They accept, and ignore, dozens of Taichi's options.
        *("ti.init", "ti.mpi.init"),
    }
    # Taichi calls their operands *args, or they stand for a kernel's own.
    any_number = "max min no_activate static_print ArgPack place dispatch launch".split()
    vague = [
        name
        for name, *parameters in map(str.split, PINNED.read_text().splitlines())
        if (any(p.startswith("**") for p in parameters) and name not in any_keywords)
        or ("*args" in parameters and name.rpartition(".")[2] not in any_number)
    ]
    assert vague == []


def as_text():
    importlib.import_module("taichi_like.testing")
    if importlib.util.find_spec("mpi4py"):
        importlib.import_module("taichi_like.mpi")
    return "".join(" ".join([name, *rest]) + "\n" for name, rest in sorted(public_api().items()))


if __name__ == "__main__":
    PINNED.write_text(as_text())
