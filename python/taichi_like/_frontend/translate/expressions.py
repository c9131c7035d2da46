"""Translates expressions. Python values stay Python values until they meet a run-time value.

A handler may return an object that is not yet guarded as a whole, or that holds a Varying (see
guards/reads.py). `evaluate` resolves both, so it is always safe. `peek` and the other variants add
fewer guards, and so cause fewer recompilations.

Each handler must name its parameters `frame` and `node`: diagnostics.py looks for them.
"""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.arch import cuda
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.runtime import current_arch
from taichi_like._base.scope import is_traced
from taichi_like._core import Expr
from taichi_like._frontend.translate import text
from taichi_like._frontend.translate.frame import Frame, leaves_of, map_leaves
from taichi_like._frontend.translate.python_code import (
    are_identical,
    attribute_of,
    call,
    contains,
    is_func,
    item_of,
    items_of,
    operate,
)
from taichi_like._storage.field import Indexable
from taichi_like._storage.slabs import Slab, sliced
from taichi_like._values import ops
from taichi_like._values.dtypes import INTEGERS, NUMBERS
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct, members_of
from taichi_like._values.varying import Varying, present

BINARY_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda a, b: text.format_percent(a, b) if type(a) is str else a % b,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_UNARY_OPERATORS: dict[type, Callable[[Any], Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MAY_BE_PLACES = (ast.Call, ast.Attribute, ast.Subscript, ast.IfExp)
_ATOMICS = {id(value) for name, value in vars(ops).items() if name.startswith("atomic_")}


def peek(frame: Frame, node: Any) -> Any:
    """Evaluates an expression without guarding the result as a whole."""
    kind = type(node)
    if kind is ast.Name:
        return frame.names[node.id] if node.id in frame.names else frame.look_up(node.id)
    if kind is ast.Constant:
        return node.value
    return _HANDLERS.get(kind, _unsupported)(frame, node)


def evaluate(frame: Frame, node: Any) -> Any:
    """The value of an expression: a Python object, or an Expr."""
    value = peek(frame, node)
    return value if type(value) is Expr else frame.translation.reads.pinned(value)


def evaluate_data(frame: Frame, node: Any) -> Any:
    """The value of an expression, to be copied or computed with. It may hold a Varying."""
    value = peek(frame, node)
    return value if type(value) is Expr else frame.translation.reads.expanded(value)


def evaluate_test(frame: Frame, node: Any) -> Any:
    """Evaluates a condition. For a changing number, only its truth value is guarded."""
    value = peek(frame, node)
    if type(value) is Varying and value.is_scalar:
        return bool(value)
    return frame.translation.reads.pinned(value)


def evaluate_place(frame: Frame, node: Any, kinds: tuple[type, ...] = (Expr, Struct)) -> Any:
    """Like `evaluate_data`, but a func that returns a variable or an element yields an lvalue."""
    outer = frame.kept_as_places
    frame.kept_as_places = kinds if type(node) in _MAY_BE_PLACES else ()
    value = peek(frame, node)
    frame.kept_as_places = outer
    return value if type(value) is Expr else frame.translation.reads.expanded(value)


def peek_all(frame: Frame, nodes: list[Any]) -> list[Any]:
    """The same as `peek` for a list of expressions, with starred ones spread out."""
    values = []
    for node in nodes:
        if type(node) is ast.Starred:
            values.extend(_listed(items_of(frame, peek(frame, node.value))))
        else:
            values.append(peek(frame, node))
    return values


def _listed(values: Any) -> list[Any]:
    """The items of an iterable, which may be vast or endless."""
    items = list(itertools.islice(values, _core.max_entries + 1))
    if len(items) > _core.max_entries:
        raise TaichiSyntaxError(
            f"a kernel can unpack at most {_core.max_entries} values: use a run-time loop"
        )
    return items


def calls(frame: Frame, node: Any, function: Callable[..., Any]) -> bool:
    """Whether the expression is a direct call of this function."""
    if type(node) is not ast.Call:
        return False
    callee = node.func
    is_named = type(callee) is ast.Attribute and callee.attr == function.__name__
    return (is_named or type(callee) is ast.Name) and peek(frame, callee) is function


def name_of(node: Any) -> str:
    """What the source calls a field, for messages."""
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute:
        return f"{name_of(node.value)}.{node.attr}"
    return f"{name_of(node.value)}[...]" if type(node) is ast.Subscript else "field"


def unpack(target: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs each single target in a pattern such as `a, (b, c)` with its part of the value."""
    if type(target) is not ast.Tuple and type(target) is not ast.List:
        yield target, value
        return
    if type(value) is tuple and len(value) == len(target.elts) and _are_names(target.elts):
        yield from zip(target.elts, value, strict=True)
        return
    if any(type(item) is ast.Starred for item in target.elts):
        raise TaichiSyntaxError("a kernel cannot unpack into a starred name")
    is_matrix = isinstance(value, Expr | Matrix)
    if (len(value.get_shape()) != 1) if is_matrix else not hasattr(value, "__iter__"):
        raise TaichiSyntaxError(f"only a tuple, a list or a vector can be unpacked, not {value!r}")
    parts = _listed(value)
    if len(parts) != len(target.elts):
        raise TaichiSyntaxError(f"{len(parts)} values cannot go to {len(target.elts)} targets")
    for item, part in zip(target.elts, parts, strict=True):
        yield from unpack(item, part)


def _are_names(nodes: list[Any]) -> bool:
    return {*map(type, nodes)} == {ast.Name}


def bind_pattern(frame: Frame, node: Any, value: Any) -> None:
    """Binds each name in a pattern as an alias of its part of the value, without a copy."""
    if type(node) is ast.Name:
        frame.bind(node.id, value)
        return
    for target, part in unpack(node, frame.translation.reads.operand(value)):
        if type(target) is not ast.Name:
            raise TaichiSyntaxError("only plain names can stand for compile-time values")
        frame.bind(target.id, part)


def assign_name(frame: Frame, name: str, value: Any) -> None:
    """Declares the variable, or assigns to it if it is visible."""
    if name in frame.names:
        store(frame.names[name], value)
    else:
        frame.declare(name, value)


def store(target: Any, value: Any) -> None:
    """Assigns to an lvalue, or to each lvalue in a list or a struct."""
    if isinstance(target, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(target):
            raise TaichiTypeError(f"this variable holds {len(target)} values, and keeps that size")
        for place, part in zip(target, value, strict=True):
            store(place, part)
    elif type(value) is Slab:
        value._load_into(target)
    elif isinstance(target, Struct):
        places = target._members
        for name, part in members_of(value, places).items():
            store(places[name], part)
    elif type(target) is not Expr and hasattr(target, "_accumulate"):
        target._accumulate(ast.Assign, value)
    else:
        _core.store(target, value)


def _unsupported(frame: Frame, node: Any) -> Any:
    raise TaichiSyntaxError(f"a kernel cannot hold this kind of expression ({type(node).__name__})")


def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    owner = peek(frame, node.value)
    if type(owner) is Expr:
        return getattr(owner, node.attr)
    return attribute_of(frame, owner, node.attr)


def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    base, key = peek(frame, node.value), _index(frame, node.slice)
    if type(base) is Expr and not frame.translation.ruled_out:
        return base[key]
    reads = frame.translation.reads
    if isinstance(base, Indexable):
        if type(key) is tuple and slice in map(type, key) and current_arch() is cuda:
            return sliced(base, key, name_of(node.value))
        element = base._subscript(key, name_of(node.value))
        if type(key) is not Expr and _has_negative_constant(frame, node.slice, key):
            for place in leaves_of(element):
                if type(place) is Expr:
                    _core.refuse_negative_indices(place)
        return element
    if type(key) is slice and isinstance(base, Struct) and key == slice(None):
        return base  # as a tile is loaded: t[:] = ...
    if isinstance(base, Matrix):
        base = reads.expanded(base)
    plain = present(base) if type(base) is Varying else base
    if isinstance(plain, Expr | Matrix):
        if frame.translation.ruled_out:
            key = _within(base.get_shape(), reads.pinned(key))
        if not isinstance(plain, Matrix):
            return base[key]
        if _is_irregular(plain, present(key)):
            return _core.value(base)[key]
        return base[key] if is_traced(key) else item_of(frame, base, key)
    if is_traced(key) and type(plain).__module__ in ("builtins", "numpy"):
        raise TaichiTypeError(
            f"a Python {type(plain).__name__} needs an index that is known while compiling: loop "
            "with ti.static(range(...)), or keep the data in a ti.Vector or a field"
        )
    return item_of(frame, base, key)


def _index(frame: Frame, node: Any) -> Any:
    """Evaluates a subscript's key. Most are made of local names and literals, and need no guard."""
    is_tuple, key = type(node) is ast.Tuple, []
    for part in node.elts if is_tuple else (node,):
        value = None
        if type(part) is ast.Name:
            value = frame.names.get(part.id)
        elif type(part) is ast.Constant:
            value = part.value
        if type(value) is not int and type(value) is not Expr:
            return evaluate_place(frame, node, ())  # an index is a value, even that of a place
        key.append(value)
    return tuple(key) if is_tuple else key[0]


def _has_negative_constant(frame: Frame, node: Any, key: Any) -> bool:
    """Whether an index is a negative constant, as in x[i, -1].

    Indices that use local names do not count, since a bounds test usually protects them.
    """
    nodes, keys = (node.elts, key) if type(node) is ast.Tuple else ([node], [key])
    for part, index in zip(nodes, keys, strict=False):
        if isinstance(index, INTEGERS) and index < 0:
            names = {name.id for name in ast.walk(part) if type(name) is ast.Name}
            if names.isdisjoint(frame.names):
                return True
    return False


def _within(shape: tuple[int, ...], key: Any) -> Any:
    """Zeroes out-of-range indices in a dead operand, such as `v[2] if dim == 3 else 0` in 2-D."""
    indices = key if type(key) is tuple else (key,)
    if len(indices) != len(shape):
        return key
    pairs = zip(indices, shape, strict=True)
    return tuple(0 if isinstance(i, INTEGERS) and not 0 <= i < n else i for i, n in pairs)


def _is_irregular(matrix: Matrix, key: Any) -> bool:
    """Whether NumPy's rules for this subscript could differ from a kernel's."""
    indices = key if type(key) is tuple else (key,)
    return len(indices) != matrix.ndim or any(type(i) is int and i < 0 for i in indices)


def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*(part and evaluate(frame, part) for part in (node.lower, node.upper, node.step)))


def _binary(frame: Frame, node: ast.BinOp) -> Any:
    if type(node.left) is not ast.BinOp or type(node.left.left) is not ast.BinOp:
        left, right = peek(frame, node.left), peek(frame, node.right)
        if type(left) is Expr and type(right) is Expr:
            return BINARY_OPERATORS[type(node.op)](left, right)
        return operate(frame, BINARY_OPERATORS[type(node.op)], left, right)
    # Generated code has sums of more terms than Python allows nested calls.
    chain = [node]
    while type(chain[-1].left) is ast.BinOp:
        chain.append(chain[-1].left)
    value = peek(frame, chain[-1].left)
    for node in reversed(chain):  # an error's place is read from this name
        value = operate(frame, BINARY_OPERATORS[type(node.op)], value, peek(frame, node.right))
    return value


def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    if type(node.op) is ast.Not:
        operand = evaluate_test(frame, node.operand)
        return ops.logical_not(operand) if isinstance(operand, Expr | Matrix) else not operand
    return operate(frame, _UNARY_OPERATORS[type(node.op)], peek(frame, node.operand))


def _compare(frame: Frame, node: ast.Compare) -> Any:
    return _compare_from(frame, node, 0, peek(frame, node.left))


def _compare_from(frame: Frame, node: ast.Compare, first: int, left: Any) -> Any:
    """The rest of a chain. In `0 <= i < x[i]`, the first test guards the load."""
    op = type(node.ops[first])
    if op not in _COMPARISONS and not frame.is_static:
        raise TaichiSyntaxError("'in' and 'is' work only inside ti.static(...)")
    right = peek(frame, node.comparators[first])
    if op in _COMPARISONS:
        holds = operate(frame, _COMPARISONS[op], left, right)
    elif op is ast.Is or op is ast.IsNot:
        holds = are_identical(frame, left, right) == (op is ast.Is)
    else:
        holds = contains(frame, right, left) == (op is ast.In)
    rest = node.comparators[first + 1 :]
    if not rest or (holds is False and frame.is_static):
        return holds
    following = (node, first + 1, right)
    if holds is False:
        return holds & _ruled_out(frame, _compare_from, *following)
    is_harmless = all(isinstance(operand, ast.Name | ast.Constant) for operand in rest)
    if type(holds) is Expr and not holds._shape and not is_harmless:
        return _core.logical_and(holds, lambda: _lazily(frame, _compare_from, *following))
    others = _compare_from(frame, *following)
    return others if holds is True else holds & others


def _boolean(frame: Frame, node: ast.BoolOp, first: int = 0) -> Any:
    left = frame.translation.reads.operand(peek(frame, node.values[first]))
    if type(left) is Varying and not left.is_scalar:
        left = left.pin()
    if first == len(node.values) - 1:
        return left
    is_and = type(node.op) is ast.And
    combine = _core.logical_and if is_and else _core.logical_or
    if isinstance(left, Expr | Matrix):
        return combine(left, lambda: _lazily(frame, _boolean, node, first + 1))
    if bool(left) != is_and:
        return left
    right = _boolean(frame, node, first + 1)
    if not frame.is_static and isinstance(right, Expr | Matrix) and right.get_shape():
        return combine(is_and, lambda: right)
    return right


def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    test = evaluate_test(frame, node.test)
    if frame.is_static or calls(frame, node.test, ops.static):
        return peek(frame, node.body if test else node.orelse)
    if test is None or isinstance(test, (*NUMBERS, str)):
        return _known_conditional(frame, node, bool(test))
    return _core.conditional(
        test,
        lambda: _lazily(frame, evaluate_data, node.body),
        lambda: _lazily(frame, evaluate_data, node.orelse),
    )


def _known_conditional(frame: Frame, node: ast.IfExp, test: bool) -> Any:
    """Translates `a if test else b` for a constant test. The dead side still affects the type."""
    mark = frame.open_scope()
    chosen = evaluate_data(frame, node.body if test else node.orelse)
    frame.close_scope(mark)
    other = _ruled_out(frame, evaluate_data, node.orelse if test else node.body)
    if not any(isinstance(present(leaf), Expr | Matrix) for leaf in leaves_of((chosen, other))):
        return chosen
    return _core.conditional(True, lambda: chosen, lambda: other)


def _ruled_out(frame: Frame, handler: Callable[..., Any], *args: Any) -> Any:
    """Translates a dead operand for its type alone, and returns zeros for its run-time values."""
    _core.begin_if(False)
    frame.translation.ruled_out += 1
    value = _lazily(frame, handler, *args)
    frame.translation.ruled_out -= 1
    _core.end_if()
    return map_leaves(lambda leaf: _zero_like(leaf) if type(leaf) is Expr else leaf, value)


def _zero_like(value: Expr) -> Expr:
    return _core.cast(np.zeros(value._shape, int).tolist(), value._type)


def _lazily(frame: Frame, handler: Callable[..., Any], *args: Any) -> Any:
    """Translates an operand that may not run, in a scope of its own."""
    mark = frame.open_scope()
    frame.regions.append(frame.region("branch"))
    value = handler(frame, *args)
    frame.regions.pop()
    frame.close_scope(mark)
    return value


def _call(frame: Frame, node: ast.Call) -> Any:
    callee = evaluate_place(frame, node.func, (Struct,))  # a method may change its struct
    was_static = frame.is_static
    if callee is ops.static or callee is ops.static_assert or callee is ops.static_print:
        frame.is_static = True
    if id(callee) in _ATOMICS and node.args and type(node.args[0]) is not ast.Starred:
        args = [evaluate_place(frame, node.args[0]), *peek_all(frame, node.args[1:])]
    else:
        args = peek_all(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            kwargs.update(frame.translation.reads.operand(peek(frame, keyword.value)))
        else:
            kwargs[keyword.arg] = peek(frame, keyword.value)
    frame.is_static = was_static
    if is_func(callee):  # directly, since Python's recursion limit bounds the depth of calls
        return callee._call_in_kernel(args, kwargs)
    return call(frame, callee, args, kwargs)


def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    assign_name(frame, node.target.id, evaluate_data(frame, node.value))
    return frame.names[node.target.id]


def _list(frame: Frame, node: ast.List) -> list[Any]:
    return peek_all(frame, node.elts)


def _tuple(frame: Frame, node: ast.Tuple) -> tuple[Any, ...]:
    return tuple(peek_all(frame, node.elts))


def _set(frame: Frame, node: ast.Set) -> set[Any]:
    if not frame.is_static:
        raise TaichiSyntaxError("a set works only inside ti.static(...): use a list or a tuple")
    return set(frame.translation.reads.pinned(peek_all(frame, node.elts)))


def _dict(frame: Frame, node: ast.Dict) -> dict[Any, Any]:
    entries = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            entries.update(evaluate(frame, value))
        else:
            entries[evaluate(frame, key)] = peek(frame, value)
    return entries


def _iterations(frame: Frame, clauses: list[ast.comprehension]) -> Iterator[None]:
    """Binds the names of a comprehension's clauses for each of its items in turn."""
    if not clauses:
        yield
        return
    for item in items_of(frame, peek(frame, clauses[0].iter)):
        frame.translation.count_expansion()
        mark = frame.open_scope()
        bind_pattern(frame, clauses[0].target, item)
        was_static, frame.is_static = frame.is_static, True
        is_kept = all(ops.static(evaluate_test(frame, test)) for test in clauses[0].ifs)
        frame.is_static = was_static
        if is_kept:
            yield from _iterations(frame, clauses[1:])
        frame.close_scope(mark)


def _list_comprehension(frame: Frame, node: ast.ListComp) -> list[Any]:
    return [peek(frame, node.elt) for _ in _iterations(frame, node.generators)]


def _dict_comprehension(frame: Frame, node: ast.DictComp) -> dict[Any, Any]:
    return {
        evaluate(frame, node.key): peek(frame, node.value)
        for _ in _iterations(frame, node.generators)
    }


def _joined_string(frame: Frame, node: ast.JoinedStr) -> Any:
    parts: list[Any] = []
    for piece in node.values:
        if isinstance(piece, ast.FormattedValue):
            value = peek(frame, piece.value)
            spec = evaluate(frame, piece.format_spec) if piece.format_spec else ""
            if type(spec) is not str:
                raise TaichiSyntaxError("a format must be known while compiling")
            if type(value) is Varying and piece.conversion == -1 and not frame.is_static:
                value = text.varying_for(value, spec)
            value = frame.translation.reads.pinned(value)
            parts.extend(text.field_of_f_string(value, piece.conversion, spec))
        else:
            parts.append(evaluate(frame, piece))
    return text.join(parts)


_HANDLERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.NamedExpr: _named,
    ast.List: _list,
    ast.Tuple: _tuple,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.ListComp: _list_comprehension,
    ast.GeneratorExp: _list_comprehension,
    ast.DictComp: _dict_comprehension,
    ast.JoinedStr: _joined_string,
}
