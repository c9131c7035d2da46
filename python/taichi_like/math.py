"""Vector and matrix types, and functions in the style of shader languages.

The functions work in kernels, and in Python on Python values. Most apply to each entry of a vector
or a matrix. A complex number is a vector of its real and imaginary part.

`vec2`, `vec3` and `vec4` are the types of `float` vectors. `ivec2`, `ivec3` and `ivec4` hold `int`,
and `uvec2`, `uvec3` and `uvec4` unsigned integers. `mat2`, `mat3` and `mat4` are square `float`
matrices. Call a type to make a value, as in `vec3(v.xy, 1)`.
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from taichi_like import _core
from taichi_like._values.bits import ffs, fns
from taichi_like._values.dtypes import uint as _uint
from taichi_like._values.matrix import Matrix as _Matrix
from taichi_like._values.matrix import promoted_with as _promoted_with
from taichi_like._values.matrix import traced_matrix as _traced_matrix
from taichi_like._values.matrix import vector_or_matrix as _vector_or_matrix
from taichi_like._values.matrix_types import matrix as _matrix
from taichi_like._values.matrix_types import vector as _vector
from taichi_like._values.ops import (
    acos,
    asin,
    atan,
    atan2,
    cbrt,
    ceil,
    clz,
    copysign,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    hypot,
    isinf,
    isnan,
    log,
    log1p,
    log10,
    max,
    min,
    popcnt,
    pow,
    round,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from taichi_like._values.ops import cast as _cast
from taichi_like._values.ops import select as _select

__all__ = [
    "acos",
    "asin",
    "atan",
    "atan2",
    "cbrt",
    "cconj",
    "cdiv",
    "ceil",
    "cexp",
    "cinv",
    "clamp",
    "clog",
    "clz",
    "cmul",
    "copysign",
    "cos",
    "cosh",
    "cpow",
    "cross",
    "csqrt",
    "degrees",
    "determinant",
    "distance",
    "dot",
    "e",
    "erf",
    "exp",
    "expm1",
    "eye",
    "ffs",
    "floor",
    "fns",
    "fract",
    "hypot",
    "inf",
    "inverse",
    "isinf",
    "isnan",
    "ivec2",
    "ivec3",
    "ivec4",
    "length",
    "log",
    "log1p",
    "log2",
    "log10",
    "mat2",
    "mat3",
    "mat4",
    "max",
    "min",
    "mix",
    "mod",
    "nan",
    "normalize",
    "pi",
    "popcnt",
    "pow",
    "radians",
    "reflect",
    "refract",
    "rot_by_axis",
    "rot_yaw_pitch_roll",
    "rotation2d",
    "rotation3d",
    "round",
    "scale",
    "sign",
    "sin",
    "sinh",
    "smoothstep",
    "sqrt",
    "step",
    "tan",
    "tanh",
    "translate",
    "uvec2",
    "uvec3",
    "uvec4",
    "vdir",
    "vec2",
    "vec3",
    "vec4",
]  # fmt: skip

if TYPE_CHECKING:
    # A checker allows only classes in annotations, and these types are instances of MatrixType.
    class _Value(_Matrix):
        def __new__(cls, *parts: Any) -> Any: ...
        def __init__(self, *parts: Any) -> None: ...
        @staticmethod
        def field(*args: Any, **options: Any) -> Any: ...
        @staticmethod
        def ndarray(shape: Any) -> Any: ...

    vec2 = _Value
    vec3 = _Value
    vec4 = _Value
    ivec2 = _Value
    ivec3 = _Value
    ivec4 = _Value
    uvec2 = _Value
    uvec3 = _Value
    uvec4 = _Value
    mat2 = _Value
    mat3 = _Value
    mat4 = _Value
else:
    vec2, vec3, vec4 = (_vector(size, float) for size in (2, 3, 4))
    ivec2, ivec3, ivec4 = (_vector(size, int) for size in (2, 3, 4))
    uvec2, uvec3, uvec4 = (_vector(size, _uint) for size in (2, 3, 4))
    mat2, mat3, mat4 = (_matrix(size, size, float) for size in (2, 3, 4))


def _of(*entries: Any) -> Any:
    """A vector or a matrix of floats, in its entries' own type if that is wider than `float`."""
    if _core.is_building():
        return _promoted_with(_traced_matrix(entries), 1.0)
    return _vector_or_matrix(entries) * 1.0


def mix(x: Any, y: Any, a: Any) -> Any:
    """Interpolates linearly: returns `x` where `a` is 0, and `y` where it is 1."""
    return x * (1.0 - a) + y * a


def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    """x, limited to [xmin, xmax]. If the bounds cross, `xmax` wins."""
    return min(xmax, max(xmin, x))


def step(edge: Any, x: Any) -> Any:
    """Returns 0.0 where `x < edge`, and 1.0 elsewhere."""
    return _cast(x >= edge, float)


def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """Rises from 0 at `x = edge0` to 1 at `x = edge1`, along a cubic with flat ends."""
    t = clamp((x - edge0) / (edge1 - edge0), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def fract(x: Any) -> Any:
    """x - floor(x)."""
    return x - floor(x)


def mod(x: Any, y: Any) -> Any:
    """x - y * floor(x / y)."""
    quotient = x / y
    if isinstance(quotient, _core.Expr):  # `%` is the same formula, which fast math leaves alone
        return _core.cast(x, quotient._type) % y
    return x - y * floor(quotient)


def log2(x: Any) -> Any:
    """The logarithm to base 2."""
    return log(x) / log(2.0)


def degrees(x: Any) -> Any:
    """Converts radians to degrees."""
    return x * 180.0 / pi


def radians(x: Any) -> Any:
    """Converts degrees to radians."""
    return x * pi / 180


def dot(x: Any, y: Any) -> Any:
    """The scalar product."""
    return x.dot(y)


def cross(x: Any, y: Any) -> Any:
    """The cross product."""
    return x.cross(y)


def length(x: Any) -> Any:
    """A vector's length."""
    return x.norm()


def distance(x: Any, y: Any) -> Any:
    """The distance between two points."""
    return (x - y).norm()


def normalize(v: Any) -> Any:
    """The vector of length 1 in the same direction."""
    return v.normalized()


def reflect(x: Any, n: Any) -> Any:
    """The direction x, mirrored at a surface with the unit normal n."""
    return x - 2.0 * x.dot(n) * n


def refract(x: Any, n: Any, eta: Any) -> Any:
    """Refracts the unit direction `x` by Snell's law, at a surface with the unit normal `n`.

    `eta` is the ratio of the refractive indices. The result is zero for total internal reflection.
    """
    along = x.dot(n)
    cosine_squared = 1.0 - eta * eta * (1.0 - along * along)
    bent = eta * x - (eta * along + sqrt(max(cosine_squared, 0.0))) * n
    return _select(cosine_squared >= 0.0, bent, 0.0)


def determinant(m: Any) -> Any:
    """The determinant of a square matrix."""
    return m.determinant()


def inverse(mat: Any) -> Any:
    """The inverse of a square matrix."""
    return mat.inverse()


def eye(n: int) -> Any:
    """The n x n identity."""
    return _Matrix.identity(float, n)


def vdir(ang: Any) -> Any:
    """The 2-D unit vector `(cos(ang), sin(ang))`."""
    return _of(cos(ang), sin(ang))


def rotation2d(ang: Any) -> Any:
    """The 2x2 matrix that rotates counterclockwise by `ang` radians."""
    return _of([cos(ang), -sin(ang)], [sin(ang), cos(ang)])


def _affine(x: Any, y: Any, z: Any) -> Any:
    return _of([*x, 0.0], [*y, 0.0], [*z, 0.0], [0.0, 0.0, 0.0, 1.0])


def rot_by_axis(axis: Any, ang: Any) -> Any:
    """The homogeneous 4x4 matrix that rotates clockwise about `axis` by `ang` radians."""
    x, y, z = unit = normalize(axis)
    turn = _of([0.0, z, -y], [-z, 0.0, x], [y, -x, 0.0])
    same = _of([1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0])  # unlike eye(3), a literal
    return _affine(*(cos(ang) * same + (1 - cos(ang)) * unit.outer_product(unit) + sin(ang) * turn))


def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Any:
    """The homogeneous 4x4 rotation for Euler angles about the y, x and z axes, in radians."""
    about_x = _of([1.0, 0.0, 0.0], [0.0, cos(pitch), sin(pitch)], [0.0, -sin(pitch), cos(pitch)])
    about_y = _of([cos(yaw), 0.0, -sin(yaw)], [0.0, 1.0, 0.0], [sin(yaw), 0.0, cos(yaw)])
    about_z = _of([cos(roll), sin(roll), 0.0], [-sin(roll), cos(roll), 0.0], [0.0, 0.0, 1.0])
    return _affine(*(about_z @ about_x @ about_y))


def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Any:
    """The same as `rot_yaw_pitch_roll(ang_z, ang_x, ang_y)`."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)


def translate(dx: Any, dy: Any, dz: Any) -> Any:
    """The homogeneous 4x4 matrix that translates by `(dx, dy, dz)`."""
    return _of([1.0, 0.0, 0.0, dx], [0.0, 1.0, 0.0, dy], [0.0, 0.0, 1.0, dz], [0.0, 0.0, 0.0, 1.0])


def scale(sx: Any, sy: Any, sz: Any) -> Any:
    """The homogeneous 4x4 matrix that scales each axis."""
    return _affine([sx, 0.0, 0.0], [0.0, sy, 0.0], [0.0, 0.0, sz])


def cmul(z1: Any, z2: Any) -> Any:
    """The product of complex numbers, each a vector of 2."""
    return _of(z1[0] * z2[0] - z1[1] * z2[1], z1[0] * z2[1] + z1[1] * z2[0])


def cconj(z: Any) -> Any:
    """The complex conjugate."""
    return _of(z[0], -z[1])


def _scale_for(z: Any) -> Any:
    """A power of two that keeps the squares of an f32 from overflowing or vanishing."""
    size = max(abs(z[0]), abs(z[1]))
    return _select(size > 2.0**50, 2.0**-70, _select(size < 2.0**-50, 2.0**70, 1.0))


def _modulus(z: Any) -> Any:
    factor = _scale_for(z)
    return (z * factor).norm() / factor


def cinv(z: Any) -> Any:
    """The complex reciprocal."""
    factor = _scale_for(z)
    return cconj(z * factor) / (z * factor).norm_sqr() * factor


def cdiv(z1: Any, z2: Any) -> Any:
    """The complex quotient."""
    factor = _scale_for(z2)
    return cmul(z1 * factor, cconj(z2 * factor)) / (z2 * factor).norm_sqr()


def cexp(z: Any) -> Any:
    """The complex exponential."""
    return exp(z[0]) * vdir(z[1])


def clog(z: Any) -> Any:
    """The principal complex logarithm."""
    return _of(log(_modulus(z)), atan2(z[1], z[0]))


def cpow(z: Any, n: Any) -> Any:
    """The principal value of a complex number to a real power."""
    is_zero = (z[0] == 0) & (z[1] == 0)
    return _select(is_zero, 0.0, _modulus(z) ** n * vdir(n * atan2(z[1], z[0])))


def csqrt(z: Any) -> Any:
    """The principal complex square root."""
    return cpow(z, 0.5)
