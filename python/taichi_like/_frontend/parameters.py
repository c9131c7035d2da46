"""A kernel's parameters: how each kind is declared, checked and converted."""

import copy
import dataclasses
import enum
from collections.abc import Mapping, Set, Sized
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    ArrayMismatchError,
    CaptureError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
)
from taichi_like._frontend.annotations import NdarrayType, Record, Template
from taichi_like._interop.arguments import Loan, borrow, gradient_of
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import ArrayArgument, ArrayForm, Ndarray
from taichi_like._values.dtypes import (
    BY_CODE,
    BY_NUMPY,
    INTEGERS,
    NUMBERS,
    as_dtype,
    is_dtype,
)
from taichi_like._values.fitting import require_fit
from taichi_like._values.matrix import Matrix, widen
from taichi_like._values.matrix_types import MatrixType
from taichi_like._values.struct import Struct, StructType, make_struct


class Passing(enum.IntEnum):
    """How the launcher treats an argument."""

    SCALAR = 0
    COMPOUND = 1
    TEMPLATE = 2
    ARRAY = 3
    STRUCT = 4


class Derivative(enum.IntEnum):
    """The two kinds of derivative, numbered as in the native core."""

    GRAD = 0
    DUAL = 1


class Parameter:
    """One parameter of a kernel. The native launcher reads its attributes, and calls by name."""

    passing: Passing
    shape: tuple[int, ...] = ()  # of a matrix; for an array, only its length counts
    takes_gradient = False
    templates: tuple[type, ...] = ()  # the classes that an array parameter takes as templates

    def __init__(self, kernel: str, name: str, annotation: Any) -> None:
        self.name = name
        self.annotation = annotation
        self.title = f"the parameter '{name}' of {kernel}"

    def is_template(self, argument: Any) -> bool:
        """Whether this argument is a compile-time value."""
        return self.passing is Passing.TEMPLATE or isinstance(argument, self.templates)

    def examine(self, argument: Any) -> Any:
        """Checks an argument before translation starts, and returns what `declare` needs of it."""
        return argument

    def declare(self, argument: Any) -> Any:
        """Adds the parameter to the IR, and returns the value that the kernel's body sees."""
        raise NotImplementedError

    def flatten(self, argument: Any) -> list[Any]:
        """The numbers to pass at a launch."""
        return []

    def remember(self, argument: Any) -> Any:
        """Copies a mutable argument, so that a later launch of the adjoint sees the same value."""
        is_compound = self.passing in (Passing.COMPOUND, Passing.STRUCT)
        return copy.deepcopy(argument) if is_compound else argument

    def _refuse(self, argument: Any, wanted: Any, hint: str = "") -> NoReturn:
        shown = repr(argument) if isinstance(argument, NUMBERS) else type(argument).__name__
        raise TaichiRuntimeTypeError(f"{self.title} takes {wanted}, not {shown}{hint}")


class _Scalar(Parameter):
    passing = Passing.SCALAR

    def declare(self, argument: Any) -> Any:
        return _core.add_parameter(as_dtype(self.annotation)._code, ())

    def flatten(self, argument: Any) -> list[Any]:
        dtype = as_dtype(self.annotation)
        if not isinstance(argument, NUMBERS if dtype._is_float else INTEGERS):
            self._refuse(argument, dtype, ": use int()" if isinstance(argument, NUMBERS) else "")
        require_fit([argument], dtype, self.title)
        return [argument]


class _Matrix(Parameter):
    passing = Passing.COMPOUND

    def __init__(self, kernel: str, name: str, annotation: MatrixType) -> None:
        super().__init__(kernel, name, annotation)
        self.shape = annotation.get_shape()

    def declare(self, argument: Any) -> Any:
        return _core.add_parameter(self.annotation.dtype._code, self.annotation.get_shape())

    def flatten(self, argument: Any) -> list[Any]:
        wanted = self.annotation
        is_foreign = not isinstance(argument, Matrix | list | tuple | np.ndarray)
        if is_foreign and (not isinstance(argument, Sized) or isinstance(argument, Set | Mapping)):
            self._refuse(argument, wanted)
        try:
            entries = widen(_nested_lists(argument) if is_foreign else argument)
        except ValueError:
            self._refuse(argument, wanted, " with rows of different sizes")
        if entries.shape != wanted.get_shape():
            self._refuse(argument, wanted, f" of shape {entries.shape}")
        if entries.dtype.kind not in ("iuf" if wanted.dtype._is_float else "iu"):
            self._refuse(argument, wanted, f" of {entries.dtype}")
        numbers = entries.ravel().tolist()
        require_fit(numbers, wanted.dtype, self.title)
        return numbers


def _nested_lists(sequence: Any) -> list[Any]:
    """Reads another library's matrix by indexing, since NumPy's view of it may be transposed."""
    if hasattr(sequence, "tolist"):
        return sequence.tolist()
    return [list(part) if np.iterable(part) else part for part in sequence]


class _Struct(Parameter):
    passing = Passing.STRUCT

    def __init__(self, kernel: str, name: str, annotation: StructType) -> None:
        super().__init__(kernel, name, annotation)
        self._members = {
            key: make_parameter(kernel, f"{name}.{key}", member)
            for key, member in annotation.members.items()
        }

    def declare(self, argument: Any) -> Any:
        values = {key: member.declare(None) for key, member in self._members.items()}
        return make_struct(values, self.annotation)

    def flatten(self, argument: Any) -> list[Any]:
        if not isinstance(argument, Struct):
            self._refuse(argument, self.annotation)
        given = argument._members
        if given.keys() != self._members.keys():
            self._refuse(argument, self.annotation, f" with the members {', '.join(given)}")
        return [x for key, member in self._members.items() for x in member.flatten(given[key])]


class _Template(Parameter):
    passing = Passing.TEMPLATE

    def declare(self, argument: Any) -> Any:
        is_record = argument is None or dataclasses.is_dataclass(type(argument))
        if type(self.annotation) is Record and not is_record:
            hint = ": pass one, or annotate the parameter with ti.template()"
            self._refuse(argument, "an instance of a dataclass", hint)
        return argument

    def remember(self, argument: Any) -> Any:
        """Containers count by value, and what they hold by identity."""
        kind = type(argument)
        if kind is dict:
            return {key: self.remember(item) for key, item in argument.items()}
        if kind is list or kind is tuple:
            return kind(map(self.remember, argument))
        if isinstance(argument, tuple) and hasattr(argument, "_make"):  # a named tuple
            return argument._make(map(self.remember, argument))
        return argument


def form_of(array: Any, element_rank: int) -> ArrayForm:
    """The form of an array. The last axes of another library's array make up its elements."""
    if isinstance(array, Ndarray):
        return ArrayForm.of(array.dtype, array.shape, array.element_shape)
    if isinstance(array, np.ndarray):
        dtype, shape = BY_NUMPY[np.dtype(array.dtype.str)], array.shape
    else:
        code, shape = _core.read_dlpack(borrow(array).capsule)
        dtype = BY_CODE[code]
    rank = len(shape) - element_rank
    return ArrayForm.of(dtype, shape[:rank], shape[rank:])


class Array(Parameter):
    """A parameter that takes an ndarray, or another library's array."""

    passing = Passing.ARRAY

    def __init__(self, kernel: str, name: str, annotation: NdarrayType) -> None:
        super().__init__(kernel, name, annotation)
        self.element_rank = annotation._element_rank
        self.shape = (1,) * self.element_rank
        self.takes_gradient = annotation.needs_grad is not False
        self.templates = annotation._templates

    def examine(self, argument: Any) -> Any:
        if self.is_template(argument):
            return argument
        if isinstance(argument, np.ndarray):
            if np.dtype(argument.dtype.str) not in BY_NUMPY:
                self.refuse(argument, "dtype" if argument.dtype.isnative else "byte order")
        elif not isinstance(argument, Ndarray):
            self.borrow(argument)  # which explains a failure
        form = form_of(argument, self.element_rank)
        # As in Taichi, a foreign array of vectors or matrices may have any scalar type.
        checked_dtype = form.dtype if isinstance(argument, Ndarray) or not form.element else None
        if reason := self.annotation._mismatch(checked_dtype, form.rank, form.element):
            raise ArrayMismatchError(f"{self.title} {reason}")
        if self.annotation.needs_grad and gradient_of(argument) is None:
            self.refuse_gradient()
        return form

    def declare(self, argument: Any) -> Any:
        if self.is_template(argument):
            return argument
        return ArrayArgument(self.name, argument, self.annotation.boundary == "clamp", self.name)

    def refuse_view(self, field: str) -> NoReturn:
        """Says that the argument overlaps this field."""
        raise ArrayMismatchError(
            f"{self.title} is given a view that overlaps the field `{field}`, which the kernel "
            "uses too, and one of the two is written: pass a copy, or reach that memory in one way "
            "only"
        )

    def refuse_other_device(self) -> None:
        """Raises if a derivative would have to follow the argument to another GPU."""
        if _core.launch_observer() is not None:
            raise ArrayMismatchError(
                f"{self.title} is given an array on a GPU that does not run the kernel, and no "
                "derivative can follow the copies: move it to that device"
            )

    def refuse_read_only(self) -> NoReturn:
        """Says that the argument cannot be written."""
        raise ArrayMismatchError(
            f"{self.title} is written by the kernel, but its array is read-only, or its library "
            "lends only a copy of it: pass a writable array"
        )

    def refuse_gradient(self) -> NoReturn:
        """Says that the argument's `.grad` is needed, and missing or unlike it."""
        raise ArrayMismatchError(
            f"{self.title} needs an array with a .grad of its own type and shape: make it with "
            "needs_grad=True, or a tensor with requires_grad=True"
        )

    def borrow(self, argument: Any) -> Loan:
        """The export of an argument that is neither an ndarray nor a NumPy array."""
        if isinstance(argument, Field) or not hasattr(type(argument), "__dlpack__"):
            hint = ": annotate it with ti.template() or ti.Tensor" * isinstance(argument, Field)
            kinds = "a field, " * (Field in self.templates) + "an ndarray, a NumPy array"
            self._refuse(argument, f"{kinds} or an array with __dlpack__", hint)
        try:
            return borrow(argument)
        except CaptureError:
            raise
        except Exception as error:
            raise ArrayMismatchError(
                f"{self.title} cannot take this {type(argument).__name__}: {error}"
            ) from error

    def refuse(self, argument: Any, fault: str) -> NoReturn:
        """Says why the launcher could not use the argument. It names the `fault`."""
        dtype = getattr(argument, "dtype", "this type")
        reason = {
            "dtype": f"of {dtype}: convert it to a bool, an integer, or a float of 16 to 64 bits",
            "byte order": f"of {dtype}, whose byte order is not the machine's: convert it with "
            "astype()",
            "axes": f"with {getattr(argument, 'ndim', 'so many')} axes",
            "alignment": "whose entries are not aligned: pass a copy()",
            "device": "on this device: move it to the host or to an NVIDIA GPU",
            "memory": "that has no memory: pass one that holds its values",
        }[fault]
        raise ArrayMismatchError(f"{self.title} cannot take an array {reason}")


def make_parameter(kernel: str, name: str, annotation: Any) -> Parameter:
    """The parameter that an annotation asks for."""
    if isinstance(annotation, Template):
        return _Template(kernel, name, annotation)
    if isinstance(annotation, NdarrayType):
        return Array(kernel, name, annotation)
    if hasattr(annotation, "_parameter"):  # that of a sparse matrix's builder
        return annotation._parameter(kernel, name)
    if is_dtype(annotation):
        return _Scalar(kernel, name, annotation)
    if isinstance(annotation, MatrixType) and None not in annotation.get_shape():
        return _Matrix(kernel, name, annotation)
    if isinstance(annotation, StructType):
        return _Struct(kernel, name, annotation)
    raise TaichiSyntaxError(
        f"the parameter '{name}' of {kernel} cannot be annotated with {annotation!r}: use a "
        "scalar, vector, matrix or struct type, a dataclass, ti.template() or ti.types.ndarray()"
    )
