"""The package's exceptions. Those that Taichi also has keep its names and base classes."""

from taichi_like._core import ArchUnavailableError, DeviceError, DeviceLostError, OutOfMemoryError

ArchUnavailableError.__doc__ = "The arch that `ti.init` was given cannot run, and fallback is off."
OutOfMemoryError.__doc__ = "An allocation exceeds the device's memory or its cap. Data is intact."
DeviceError.__doc__ = "A call to the GPU's driver failed."
DeviceLostError.__doc__ = "The GPU can no longer be used, as after a hardware fault or a fork."


class TaichiCompilationError(Exception):
    """A kernel cannot be compiled. The message shows the source lines that lead to the cause."""


class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A statement or a call is not allowed here, such as `try` inside a kernel."""


class TaichiNameError(TaichiCompilationError, NameError):
    """A kernel uses a name that is not defined."""


class TaichiIndexError(TaichiCompilationError, IndexError):
    """A subscript is out of range, or has the wrong number of indices."""


class TaichiTypeError(TaichiCompilationError, TypeError):
    """An operand has the wrong type or shape."""


class MemberTypeError(TaichiTypeError, ValueError):
    """A struct or an argument pack cannot have a member of this type."""


class TaichiRuntimeError(RuntimeError):
    """A kernel cannot be launched, or has failed."""


class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """An argument does not suit its parameter."""


class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An assertion or a bounds check failed in a kernel."""


class ArrayMismatchError(TaichiRuntimeTypeError, ValueError):
    """An array's type or shape does not suit its parameter."""


class ShapeError(TaichiRuntimeError, ValueError):
    """The shape of a field or an ndarray, or of data for one, is wrong."""


class BadValueError(TaichiRuntimeError, ValueError):
    """A function of the package is given a value that it cannot take."""


class OutOfRangeError(BadValueError, OverflowError):
    """A number from Python does not fit the type that takes it."""


class UnknownMemberError(TaichiRuntimeError, AttributeError):
    """Python code sets a member that a struct does not have."""


class NoViewError(BadValueError, BufferError):
    """A field or an ndarray cannot be shared with another library without a copy."""


class LayoutError(TaichiRuntimeError, ValueError):
    """A layout tree cannot be built like this, or a field was destroyed with its tree."""


class UnplacedError(LayoutError, TaichiCompilationError):
    """A field, or its derivative, is used without a place in a layout tree."""


class CaptureError(TaichiRuntimeError):
    """Something cannot be part of a capture, or a capture cannot be replayed."""


class CheckpointError(TaichiRuntimeError, ValueError):
    """A file is damaged, is not a checkpoint, or does not match the state that is being loaded."""


class ElementIndexError(TaichiAssertionError, TaichiIndexError):
    """Python code asks a field or an ndarray for an element that it does not have."""


class NotIterableError(TypeError, NotImplementedError):
    """Python code loops over a field or an ndarray."""


class UnsupportedFeatureError(TaichiCompilationError, NotImplementedError):
    """The program uses a part of Taichi that taichi_like lacks."""


class NotDifferentiableError(TaichiCompilationError, TaichiRuntimeError):
    """A kernel has no derivative that could be computed correctly."""


class GradientCheckError(TaichiAssertionError):
    """A gradient disagrees with finite differences."""


class InternalCompilerError(RuntimeError):
    """A fault in taichi_like itself."""


# These report a mistake in the user's program, so the launcher hides the package's own frames.
USER_ERRORS = (TaichiCompilationError, TaichiRuntimeError)

for _error in (*USER_ERRORS, *(sub for base in USER_ERRORS for sub in base.__subclasses__())):
    if _error.__name__.startswith("Taichi") or _error in (CaptureError, CheckpointError):
        _error.__module__ = "taichi_like"


def unsupported(feature: str) -> UnsupportedFeatureError:
    """The error for a feature of Taichi's that is not built."""
    return UnsupportedFeatureError(f"taichi_like does not support {feature} yet")
