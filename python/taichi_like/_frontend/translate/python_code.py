"""Evaluates attributes, subscripts and calls of Python objects, and guards what they read.

Arguments and results may be tracked objects that are not yet pinned, or may hold a Varying.
"""

import array
import collections
import functools
import io
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from taichi_like._base.errors import TaichiTypeError
from taichi_like._base.scope import is_traced
from taichi_like._core import Expr
from taichi_like._frontend.guards.objects import (
    MISSING,
    Kind,
    find_attribute,
    is_fixed,
    is_library,
    is_ours,
    kind_of,
    module_of,
)
from taichi_like._frontend.guards.reach import MUTATORS, RANDOM_GENERATORS, Via
from taichi_like._frontend.guards.reads import Reads, is_data
from taichi_like._frontend.guards.tracking import WHOLE, is_plain
from taichi_like._frontend.translate import effects, members, text
from taichi_like._frontend.translate.formulas import Formula
from taichi_like._frontend.translate.frame import Frame
from taichi_like._frontend.translate.intrinsics import REPLACEMENTS
from taichi_like._storage.tensor import Tensor
from taichi_like._values import ops
from taichi_like._values.dtypes import INTEGERS, is_dtype
from taichi_like._values.iteration import loop_config
from taichi_like._values.matrix import Matrix
from taichi_like._values.varying import Varying, VaryingMethod, holds_varying, present

# A larger array is guarded only where it is read.
_MOST_BYTES_COMPARED = 32 << 10
# Past so many guards, a helper is called again at each launch if that is quicker than they are.
_MOST_GUARDS_OF_A_HELPER = 4096
_SECONDS_PER_GUARD = 1e-8

_SIMPLE = {Expr, int, float}
_ARRAY_FORM = ("dtype", "ndim", "shape", "size")
_NATIVE_METHODS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
_MUTABLE = (list, dict, set, bytearray, collections.deque, array.array, np.ndarray, io.IOBase)
# The modules of ours whose functions can compute with a Varying.
_TAKE_VARYING = {
    "_frontend.translate.intrinsics", "_frontend.translate.text", "_storage.activity",
    "_storage.field", "_storage.struct_field", "_values.dtypes", "_values.expr",
    "_values.iteration", "_values.matrix", "_values.matrix_types", "_values.ops", "_values.struct",
    "_values.varying", "math",
}  # fmt: skip
_PURE_MODULES = ("builtins", "math", "cmath", "operator", "_operator", "numpy")
# Their functions that are not pure after all.
_INPUT_AND_OUTPUT = {"eval", "exec", "input", "open", "print", "save", "savetxt", "savez", "tofile"}
# The functions that change their first argument.
_CHANGERS = {
    "copyto", "delattr", "delitem", "fill_diagonal", "heapify", "heappop", "heappush",
    "heappushpop", "heapreplace", "iadd", "insort_left", "insort_right", "place", "put", "setattr",
    "setitem",
}  # fmt: skip
# The starts of the names of functions whose every call gives another value.
_UNREPEATABLE = {
    "numpy": ("ranf", "sample", "seed"),
    "posix": ("urandom",),
    "secrets": ("",),
    "time": ("monotonic", "perf_counter", "process_time", "time"),
    "torch": ("bernoulli", "multinomial", "normal", "rand"),
    "uuid": ("uuid1", "uuid4"),
}
# The functions that tell the user something, or end the program.
_REPORTERS = {
    "_warnings": ("warn",),
    "logging": ("critical", "debug", "error", "exception", "info", "log", "warning"),
    "posix": ("_exit", "abort"),
    "pprint": ("pp", "pprint"),
    "sys": ("exit",),
}


def attribute_of(frame: Frame, owner: Any, name: str) -> Any:
    """`owner.name`."""
    annotations = frame.translation.records.get(id(owner))
    annotation = annotations and annotations.get(name)
    if not annotation:
        return _cached_attribute(frame, owner, name)
    if is_dtype(annotation) and not frame.is_static:
        return members.read_number(frame, owner, name, annotation)
    value = _cached_attribute(frame, owner, name)
    title = f"{frame.translation.reads.name_of(owner)}.{name}"
    return members.as_annotated(frame, value, title, annotation)


def _cached_attribute(frame: Frame, owner: Any, name: str) -> Any:
    reads, key = frame.translation.reads, (id(owner), name)
    recent = reads.recent
    if key in recent:
        return recent[key]
    value = _attribute_of(frame, owner, name)
    # Cache only if the owner's id stays valid, and a second read would give the same object.
    if reads.is_tracked(owner) and (
        type(value) is Varying
        or kind_of(value) in (Kind.NUMBER, Kind.CONSTANT)
        or reads.is_tracked(value)
        or (type(value) is types.MethodType and value.__self__ is owner)
        or (kind_of(owner) is Kind.NAMED and is_fixed(owner))
    ):
        recent[key] = value
    return value


def _attribute_of(frame: Frame, owner: Any, name: str) -> Any:
    reads, kind = frame.translation.reads, kind_of(owner)
    if kind in (Kind.TRACED, Kind.NUMBER, Kind.CONSTANT):
        return getattr(owner, name)
    if kind is Kind.SEALED or (kind is Kind.NAMED and is_fixed(owner)):
        value = getattr(owner, name)
        # Copy a tuple such as a field's shape: the program may also track it under another name.
        return tuple(list(value)) if type(value) is tuple else value  # noqa: C414
    if kind is Kind.NDARRAY:
        return _attribute_of_ndarray(frame, owner, name)
    if kind is Kind.STRUCT and name not in vars(owner):
        if name in owner._members and reads.is_tracked(owner):
            return reads.entry(reads.stored(owner, "_members"), name)
        return getattr(reads.expanded(owner) if reads.is_tracked(owner) else owner, name)
    if kind is Kind.ARRAY:
        if isinstance(owner, np.ndarray) and name in _ARRAY_FORM:
            return reads.computed(owner, name, getattr(owner, name))
        return getattr(reads.expanded(owner), name)
    if type(owner) is super:
        return _inherited(frame, owner, name)
    stored = find_attribute(owner, name)[1]
    if type(stored) is property and not isinstance(owner, type) and _is_followed(stored.fget):
        return call(frame, reads.stored(reads.stored(owner, name), "fget"), [owner], {})
    value = getattr(owner, name)
    return _guarded_attribute(reads, owner, name, value) if reads.is_tracked(owner) else value


def _attribute_of_ndarray(frame: Frame, array: Any, name: str) -> Any:
    if name == "shape" and not frame.is_static:
        return array._extents()
    value = getattr(array, name)
    if type(value) is types.MethodType:
        return value
    if name == "element_type":  # a new object at each read
        frame.translation.hidden_arrays.argument_for(array, "ndarray")
        return value
    return frame.translation.reads.computed(array, name, value)


def _inherited(frame: Frame, proxy: Any, name: str) -> Any:
    """`super(...).name`."""
    reads, order = frame.translation.reads, proxy.__self_class__.__mro__
    for base in order[order.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            stored = reads.of_base(base, name)
            if type(stored) is property:
                return call(frame, reads.stored(stored, "fget"), [proxy.__self__], {})
            return getattr(proxy, name) if hasattr(type(stored), "__get__") else stored
    return getattr(proxy, name)


def is_func(callee: Any) -> bool:
    """Whether it is a `ti.func`, or another callable that translates its own calls."""
    return hasattr(type(callee), "_call_in_kernel")


def _is_followed(function: Any) -> bool:
    return is_func(function) or not is_library(function)


def _guarded_attribute(reads: Reads, owner: Any, name: str, value: Any) -> Any:
    stored = find_attribute(owner, name)[1]  # a cached property has only now been stored
    if stored is value:
        return reads.stored(owner, name)
    if isinstance(stored, _NATIVE_METHODS):
        return value
    if isinstance(stored, staticmethod | classmethod):
        reads.stored(reads.stored(owner, name), "__func__")
    elif type(stored) is types.FunctionType or is_func(stored):
        reads.stored(owner, name)
    elif is_traced(value) or _is_made_anew(value, lambda: getattr(owner, name)):
        reads.pinned(owner)
    else:
        return reads.computed(owner, name, value)
    return value


def _is_made_anew(value: Any, again: Callable[[], Any]) -> bool:
    """Whether each read returns a new object, so that an identity guard could never hold."""
    if kind_of(value) not in (Kind.SEALED, Kind.NAMED, Kind.INSTANCE, Kind.NDARRAY):
        return False
    is_by_value = hasattr(type(value), "tolist") or type(value) is types.MethodType
    return not is_by_value and again() is not value


def item_of(frame: Frame, owner: Any, key: Any) -> Any:
    """`owner[key]`, for an owner that is neither a run-time value nor a field."""
    if owner is None:
        raise TaichiTypeError(
            "this is None, so it has no elements: pass an array, or put this code under "
            "`if ti.static(x is not None)`"
        )
    reads, kind = frame.translation.reads, kind_of(owner)
    if kind is Kind.ARRAY and (isinstance(owner, Matrix) or owner.nbytes <= _MOST_BYTES_COMPARED):
        owner = reads.expanded(owner)
        kind = kind_of(owner)
    if kind in (Kind.TRACED, Kind.SEALED, Kind.NDARRAY):
        return owner[reads.operand(key)]
    if kind is Kind.STRUCT and key in owner._members:
        return reads.entry(reads.stored(owner, "_members"), key)
    getter = find_attribute(type(owner), "__getitem__")[1]
    if type(getter) is types.FunctionType and not is_library(getter):
        return call(frame, reads.stored(owner, "__getitem__"), [owner, key], {})
    if is_func(getter):
        return call(frame, attribute_of(frame, owner, "__getitem__"), [key], {})
    if holds_varying(key) and reads.can_repeat([owner, key]):  # a table, and a changing index
        value = present(owner)[present(key)]
        if is_data(value):
            return reads.repeat(operator.getitem, (owner, key), {}, value, varies=True)
    key = reads.pinned(key)
    if not reads.is_tracked(owner):
        return owner[key]
    if kind is Kind.SEQUENCE and isinstance(key, INTEGERS):
        return reads.item(owner, int(key))
    if kind is Kind.SEQUENCE and type(key) is slice:
        return reads.expanded(owner)[key]
    value = owner[key]  # which may add the key, to a defaultdict
    if kind is Kind.DICT and dict.get(owner, key, MISSING) is value:
        return reads.entry(owner, key)
    is_small = kind is Kind.ARRAY and np.asarray(owner).nbytes <= _MOST_BYTES_COMPARED
    if is_small or not reads.can_repeat(key) or _is_made_anew(value, lambda: owner[key]):
        reads.pinned(owner)
        return value
    return reads.repeat(operator.getitem, (owner, key), {}, value, varies=False)


def items_of(frame: Frame, iterable: Any) -> Iterable[Any]:
    """What a static loop, a comprehension or a `*` runs over."""
    reads = frame.translation.reads
    if type(iterable) in (list, tuple):
        return reads.items(iterable)
    if effects.is_consumed(iterable):
        frame.translation.note_python_effect()
        effects.require_local(frame, iterable, [iterable], "this loop uses up an iterator")
    return reads.operand(iterable)


def operate(frame: Frame, function: Callable[..., Any], *operands: Any) -> Any:
    """Applies one of Python's operators."""
    if _SIMPLE.issuperset(map(type, operands)):
        return function(*operands)
    reads = frame.translation.reads
    values = [reads.operand(operand) for operand in operands]
    if is_traced(values):
        return function(*values)
    return reads.derive(function, values, {})


def are_identical(frame: Frame, left: Any, right: Any) -> bool:
    """`left is right`. The guard of an object's type settles most such tests."""
    reads = frame.translation.reads
    if type(left) is Varying or type(right) is Varying:
        left, right = (present(left), present(right))
    elif reads.is_tracked(left) and reads.is_tracked(right) and left is not right:
        reads.repeat(operator.is_, (left, right), {}, False, varies=False)
    return left is right


def contains(frame: Frame, container: Any, item: Any) -> bool:
    """`item in container`."""
    reads = frame.translation.reads
    if type(container) is dict:
        return reads.entry(container, reads.pinned(item)) is not MISSING
    return reads.derive(operator.contains, (container, item), {})


def call(frame: Frame, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`callee(*args, **kwargs)`."""
    reads = frame.translation.reads
    if type(callee) is types.MethodType:
        if reads.is_tracked(callee):
            reads.stored(callee, "__self__")
            reads.stored(callee, "__func__")
        callee, args = callee.__func__, [callee.__self__, *args]
    if is_func(callee):
        return callee._call_in_kernel(args, kwargs)
    if callee is ops.static:
        return callee(*args, **kwargs)
    if (reader := _READERS.get(id(callee))) and args and not kwargs:
        result = reader(frame, callee, *args)
        if result is not MISSING:
            return result
    if not frame.is_static or is_traced(args) or callee is min or callee is max:
        callee = REPLACEMENTS.get(id(callee), callee)
    if is_ours(callee):
        if callee is ops.static_print:
            frame.translation.note_python_effect()
        return _call_ours(reads, callee, args, kwargs)
    if is_library(callee) and not any(map(_is_python_code, (callee, *args, *kwargs.values()))):
        return _call_library(frame, callee, args, kwargs)
    return _call_helper(frame, callee, args, kwargs)


def _is_python_code(value: Any) -> bool:
    """Whether calling it runs the program's own code, as a partial or a cached function may."""
    if type(value) is types.FunctionType:
        return not is_library(value) or hasattr(value, "__wrapped__")
    if kind_of(value) is not Kind.INSTANCE or not callable(value):
        return False
    inner = getattr(value, "__wrapped__", None) or getattr(value, "func", None)
    return _is_followed(getattr(value, "__func__", inner or value))


def _call_ours(reads: Reads, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if not kwargs and (
        _SIMPLE.issuperset(map(type, args))
        or (len(args) == 1 and reads.is_simple_sequence(args[0]))
    ):
        return callee(*args)
    module = module_of(callee).partition(".")[2]
    needs_values = callee is loop_config or callee is ops.static_print
    if needs_values or module not in _TAKE_VARYING:
        if callee in (Tensor.has_grad, Tensor.has_dual) and reads.can_repeat(args):
            return reads.repeat(callee, args, {}, callee(*args), varies=False)
        return callee(
            *map(reads.for_kernel, args), **{k: reads.for_kernel(x) for k, x in kwargs.items()}
        )
    args = [arg if type(arg) is Expr else reads.operand(arg) for arg in args]
    kwargs = {name: reads.operand(arg) for name, arg in kwargs.items()}
    given = [*args, *kwargs.values()]
    if reads.has_varying and holds_varying(given) and not is_traced(given):
        if module == "_values.matrix":
            is_in_python = isinstance(callee, type) or isinstance(present(given[0]), Matrix)
        else:
            is_in_python = module.startswith("_frontend") and callee is not text.print_in_kernel
        if is_in_python:
            return reads.derive(callee, args, kwargs)
    return callee(*args, **kwargs)


def _call_library(frame: Frame, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    reads, name = frame.translation.reads, getattr(callee, "__name__", "")
    library = (getattr(callee, "__module__", None) or module_of(callee)).partition(".")[0]
    owner = getattr(callee, "__self__", None)
    is_bound = owner is not None and kind_of(owner) is not Kind.NAMED
    if is_bound and reads.is_tracked(callee):
        reads.stored(callee, "__self__")
    if not is_bound:
        if kind_of(callee) is Kind.INSTANCE and reads.is_tracked(callee):
            reads.pinned(callee)  # the type of a partial or a ufunc does not tell what it does
        owner = args[0] if args and "." in getattr(callee, "__qualname__", "") else None
    if type(owner) is str and is_bound and name == "format":
        return text.format_braces(owner, reads.pinned(args), reads.pinned(kwargs))
    if is_bound and kind_of(owner) is Kind.DICT and not kwargs:
        result = _read_dict(reads, owner, name, args)
        if result is not MISSING:
            return result

    is_unseeded = name in ("default_rng", "RandomState", "Random") and not (args or kwargs)
    if is_unseeded or name.startswith(_UNREPEATABLE.get(library, ())):
        remedy = "pass it as an argument" if library == "time" else effects.USE_TI_RANDOM
        effects.forbid(frame, f"`{name}` gives a new value at each call", remedy)
        frame.translation.note_python_effect()
        return callee(*reads.pinned(args), **reads.pinned(kwargs))
    if name in _REPORTERS.get(library, ()):
        effects.forbid(frame, f"`{name}` acts when Python runs it", "use print or assert there")
    changed = _changed_by(name, owner, args, kwargs)
    if changed or library not in _PURE_MODULES or name in _INPUT_AND_OUTPUT:
        frame.translation.note_python_effect()
    for each in changed:
        effects.require_local(frame, each, [each], f"`{name}` {_effect_on(each)}")
    if is_bound and not changed:
        reads.pinned(owner)
    if type(owner) is list and name in ("append", "extend") and not reads.is_tracked(owner):
        return callee(*map(reads.operand, args))
    if not changed and not is_bound and library in _PURE_MODULES:
        if not is_traced(args):
            return reads.derive(callee, args, kwargs)
        if callee in (abs, pow, sum):
            return callee(*map(reads.operand, args), **reads.pinned(kwargs))
    result = callee(*reads.pinned(args), **reads.pinned(kwargs))
    for each in filter(reads.is_tracked, changed):
        reads.forget(each, args[1] if name in ("setattr", "delattr") else WHOLE, for_good=True)
    return result


def _changed_by(name: str, owner: Any, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    changed = [arg for arg in args if effects.is_consumed(arg)]
    is_in_place = name.endswith("_") and not name.endswith("__") and hasattr(owner, "tolist")
    is_mutator = name in MUTATORS and isinstance(owner, (*_MUTABLE, Iterator))
    if is_mutator or is_in_place or isinstance(owner, RANDOM_GENERATORS):
        changed.append(owner)
    if args and ((owner is None and name in _CHANGERS) or name == "shuffle"):
        changed.append(args[-1 if name == "shuffle" else 0])
    if kwargs.get("out") is not None:
        changed.append(kwargs["out"])
    return changed


def _effect_on(changed: Any) -> str:
    if isinstance(changed, RANDOM_GENERATORS):
        return "draws from Python's random numbers"
    if effects.is_consumed(changed):
        return "advances an iterator"
    return f"changes a Python {type(changed).__name__}"


def _read_dict(reads: Reads, owner: Any, name: str, args: list[Any]) -> Any:
    if name == "get" and 1 <= len(args) <= 2:
        value = reads.entry(owner, reads.pinned(args[0]))
        return [*args, None][1] if value is MISSING else value
    if name in ("items", "values") and not args:
        entries = reads.expanded(owner)
        if holds_varying([*entries.values()]):
            return [*getattr(entries, name)()]
    return MISSING


def _call_helper(frame: Frame, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls one of the program's own Python functions, and guards what it may have read."""
    reads, given = frame.translation.reads, [*args, *kwargs.values()]
    code = function.__code__ if type(function) is types.FunctionType else None
    formula = reads.formulas.get(code) if code else None
    if formula and formula.body and is_traced(given):
        # So that a failure is retried as an ordinary Python call.
        reads.has_varying = reads.used_freedom = True
        return frame.translation.call_formula(frame, formula, function, args, kwargs)
    frame.translation.note_python_effect()
    was_given_varying = holds_varying(given)
    reach = reads.reach([function, *given])
    # A list with a Varying in it would be passed as a copy, and a change to that lost.
    can_repeat = reads.can_repeat([function, *given]) and not any(map(_is_varying_list, given))
    if not can_repeat:
        args, kwargs = reads.pinned(args), reads.pinned(kwargs)
    keywords = {name: present(value) for name, value in kwargs.items()}
    before = effects.Snapshot(reach)
    result = reach.watch(functools.partial(function, *present(args), **keywords), before.extend)
    if changes := [*before.changes()]:
        _account_for(frame, function, given, changes, result)
        reach, can_repeat = reach.again([function, *given]), False

    guards = reach.size
    is_quicker = guards > _MOST_GUARDS_OF_A_HELPER and reach.seconds < guards * _SECONDS_PER_GUARD
    if can_repeat and is_quicker and is_data(result):
        return reads.repeat(function, args, kwargs, result, varies=holds_varying(given))
    changing = [each for each in reads.guard(reach) if not each.is_pinned]
    is_followed = is_data(result) or reads.is_tracked(result)
    if can_repeat and is_followed and (changing or holds_varying(given)):
        return reads.repeat(function, args, kwargs, result, varies=True)
    if code and not (formula or changes) and (changing or was_given_varying) and is_traced(given):
        reads.formulas[code] = Formula(function)
    if changing or holds_varying(given):
        reads.pinned([*changing, *given])
    if can_repeat and hasattr(type(function), "cache_info") and not is_plain(result):
        return reads.repeat(function, args, kwargs, result, varies=False)  # the cache keeps it
    return result


def _is_varying_list(value: Any) -> bool:
    return type(value) is list and holds_varying(value)


def _account_for(
    frame: Frame, function: Any, given: list[Any], changes: list[effects.Change], result: Any
) -> None:
    reads = frame.translation.reads
    for (via, owner, name), holder, keys, fills_gap in changes:
        # Filling a cache while computing a result is a harmless effect.
        if not fills_gap or result is None:
            effect = _effect_on(owner) if via is Via.WHOLE else f"assigns to `{name}`"
            changed = holder if type(holder) is dict else owner
            what = f"`{getattr(function, '__name__', type(function).__name__)}` {effect}"
            effects.require_local(frame, changed, [function, *given], what)
        for key in keys:
            reads.forget(holder, key, for_good=not fills_gap)


# Built-ins that read only part of an object, and so need fewer guards. MISSING means "not handled".


def _read_length(frame: Frame, callee: Any, value: Any, *surplus: Any) -> Any:
    is_native = type(value) in (list, tuple, dict, np.ndarray, Varying)
    return frame.translation.reads.length(value) if is_native and not surplus else MISSING


def _read_type(frame: Frame, callee: Any, value: Any, *kinds: Any) -> Any:
    if kind_of(value) is Kind.STRUCT or type(value) is VaryingMethod or len(kinds) > 1:
        return MISSING
    return callee(present(value), *kinds)


def _read_attribute(frame: Frame, callee: Any, owner: Any, *rest: Any) -> Any:
    reads = frame.translation.reads
    if len(rest) not in (1, 1 + (callee is getattr)) or type(rest[0]) is not str:
        return MISSING
    try:
        value = attribute_of(frame, owner, rest[0])
    except AttributeError:
        if callee is getattr and len(rest) == 1:
            raise
        if kind_of(owner) in (Kind.INSTANCE, Kind.NAMED) and reads.is_tracked(owner):
            reads.repeat(hasattr, (owner, rest[0]), {}, hasattr(owner, rest[0]), varies=False)
        return rest[1] if callee is getattr else False
    return value if callee is getattr else True


def _read_namespace(frame: Frame, callee: Any, owner: Any) -> Any:
    return attribute_of(frame, owner, "__dict__")


def _read_in_order(frame: Frame, callee: Any, *args: Any) -> Any:
    values = [frame.translation.reads.expanded(arg) for arg in args]
    if not any(type(value) in (list, tuple) and holds_varying(value) for value in values):
        return MISSING
    if not all(type(value) in (list, tuple) or is_plain(value) for value in values):
        return MISSING
    # A Varying must not hide in an iterator.
    return callee(*values) if callee in (list, tuple) else [*callee(*values)]


_READERS: dict[int, Callable[..., Any]] = {
    id(len): _read_length,
    id(vars): _read_namespace,
    **dict.fromkeys(map(id, (isinstance, type, callable)), _read_type),
    **dict.fromkeys(map(id, (getattr, hasattr)), _read_attribute),
    **dict.fromkeys(map(id, (enumerate, list, reversed, tuple, zip)), _read_in_order),
}
