"""A stable sort of fields and arrays."""

from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import describe_list, refuse_derivatives, require_writable
from taichi_like._frontend.library import library, viewing
from taichi_like._storage.struct_field import StructField


def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts `keys` in ascending order, in place. Equal keys keep their order.

    Args:
        keys: A field or an array of scalars with one axis.
        values: An optional field or array of the same length, which is reordered with the keys. It
            may hold vectors, matrices or structs.

    Raises:
        ValueError: The lengths differ.

    Example::

        keys, values = np.array([30, 10, 20]), np.array([0.3, 0.1, 0.2])
        ti.algorithms.parallel_sort(keys, values)
        assert values.tolist() == [0.1, 0.2, 0.3]
    """
    require_python_scope("parallel_sort")
    length, _, element = describe_list(keys, "the keys")
    if element:
        raise TaichiRuntimeTypeError(f"{user_location()}: keys must be scalars, not {keys!r}")
    members = [*values._leaves().values()] if isinstance(values, StructField) else [values]
    if values is not None and describe_list(members[0], "the values")[0] != length:
        raise BadValueError(
            f"{user_location()}: there are {length} keys and {values.shape[0]} values: give one "
            "value for each key"
        )
    require_writable(keys, "the keys")
    require_writable(values, "the values")
    refuse_derivatives()
    moved = [member for member in members if member is not None and member is not keys]
    with viewing(keys, *moved, writes=True) as (sorted_keys, *others):
        _core.sort(library(), sorted_keys, others)
