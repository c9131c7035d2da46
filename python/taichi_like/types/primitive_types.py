"""The scalar types, under their short and long names."""

from typing import TYPE_CHECKING

__all__ = [
    "f16", "f32", "f64", "float16", "float32", "float64", "i8", "i16", "i32", "i64", "int8",
    "int16", "int32", "int64", "u1", "u8", "u16", "u32", "u64", "uint1", "uint8", "uint16",
    "uint32", "uint64",
]  # fmt: skip

if TYPE_CHECKING:
    # A checker allows only classes in annotations, and a DataType is an instance. So to a checker,
    # each scalar type is the Python type that its values behave like.
    f16 = float
    f32 = float
    f64 = float
    i8 = int
    i16 = int
    i32 = int
    i64 = int
    u1 = int
    u8 = int
    u16 = int
    u32 = int
    u64 = int
else:
    from taichi_like._values.dtypes import f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

float16 = f16
float32 = f32
float64 = f64
int8 = i8
int16 = i16
int32 = i32
int64 = i64
uint1 = u1
uint8 = u8
uint16 = u16
uint32 = u32
uint64 = u64

real_types = [f16, f32, f64, float]
integer_types = [i8, i16, i32, i64, u1, u8, u16, u32, u64, int, bool]
all_types = real_types + integer_types
