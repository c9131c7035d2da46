// The opcodes, and the one table that the printer, parser, verifier, folder and emitter read.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "codegen/ir/type.h"

namespace taichi_like::ir {

// Which operands and fields each opcode has is set out in docs/ir.md.
enum class Form : std::uint8_t {
  Ambient,  // the same everywhere in a launch, so usable anywhere
  Unary,
  Binary,   // both operands and the result have one type
  Compare,  // the result is a u1
  Pure,     // other values without effects
  Region,   // opens one or two regions, each closed by a Yield
  Marker,   // part of another instruction
  Effect,
};

enum class Domain : std::uint8_t { Any, Number, Integer, Float };

// X(opcode, text, form, domain, cost, host function). The cost is roughly in additions. An opcode
// with a host function is a math-library call of the same name on every arch.
// clang-format off
#define TAICHI_LIKE_OPS(X)                                 \
  X(Const,    "const",     Ambient, Any,     0,  nullptr)  \
  X(Param,    "param",     Ambient, Any,     0,  nullptr)  \
  X(Extent,   "extent",    Ambient, Integer, 0,  nullptr)  \
  X(Stride,   "stride",    Ambient, Integer, 0,  nullptr)  \
  X(Entropy,  "entropy",   Ambient, Integer, 0,  nullptr)  \
  X(Neg,      "neg",       Unary,   Number,  1,  nullptr)  \
  X(Abs,      "abs",       Unary,   Number,  1,  nullptr)  \
  X(Not,      "not",       Unary,   Integer, 1,  nullptr)  \
  X(PopCount, "popcount",  Unary,   Integer, 2,  nullptr)  \
  X(Clz,      "clz",       Unary,   Integer, 2,  nullptr)  \
  X(Floor,    "floor",     Unary,   Float,   1,  nullptr)  \
  X(Ceil,     "ceil",      Unary,   Float,   1,  nullptr)  \
  X(Round,    "round",     Unary,   Float,   3,  nullptr)  \
  X(Sqrt,     "sqrt",      Unary,   Float,   10, nullptr)  \
  X(Rsqrt,    "rsqrt",     Unary,   Float,   8,  nullptr)  \
  X(Sin,      "sin",       Unary,   Float,   30, ::sin)    \
  X(Cos,      "cos",       Unary,   Float,   30, ::cos)    \
  X(Tan,      "tan",       Unary,   Float,   40, ::tan)    \
  X(Asin,     "asin",      Unary,   Float,   40, ::asin)   \
  X(Acos,     "acos",      Unary,   Float,   40, ::acos)   \
  X(Tanh,     "tanh",      Unary,   Float,   40, ::tanh)   \
  X(Exp,      "exp",       Unary,   Float,   25, ::exp)    \
  X(Log,      "log",       Unary,   Float,   25, ::log)    \
  X(Atan,     "atan",      Unary,   Float,   40, ::atan)   \
  X(Sinh,     "sinh",      Unary,   Float,   40, ::sinh)   \
  X(Cosh,     "cosh",      Unary,   Float,   40, ::cosh)   \
  X(Erf,      "erf",       Unary,   Float,   40, ::erf)    \
  X(Expm1,    "expm1",     Unary,   Float,   40, ::expm1)  \
  X(Log1p,    "log1p",     Unary,   Float,   40, ::log1p)  \
  X(Log10,    "log10",     Unary,   Float,   40, ::log10)  \
  X(Cbrt,     "cbrt",      Unary,   Float,   40, ::cbrt)   \
  X(Add,      "add",       Binary,  Number,  1,  nullptr)  \
  X(Sub,      "sub",       Binary,  Number,  1,  nullptr)  \
  X(Mul,      "mul",       Binary,  Number,  1,  nullptr)  \
  X(Div,      "div",       Binary,  Number,  8,  nullptr)  \
  X(Rem,      "rem",       Binary,  Integer, 10, nullptr)  \
  X(FloorDiv, "floordiv",  Binary,  Number,  10, nullptr)  \
  X(Mod,      "mod",       Binary,  Number,  10, nullptr)  \
  X(Min,      "min",       Binary,  Any,     1,  nullptr)  \
  X(Max,      "max",       Binary,  Any,     1,  nullptr)  \
  X(And,      "and",       Binary,  Integer, 1,  nullptr)  \
  X(Or,       "or",        Binary,  Integer, 1,  nullptr)  \
  X(Xor,      "xor",       Binary,  Integer, 1,  nullptr)  \
  X(Shl,      "shl",       Binary,  Integer, 1,  nullptr)  \
  X(Shr,      "shr",       Binary,  Integer, 1,  nullptr)  \
  X(Pow,      "pow",       Binary,  Float,   60, ::pow)    \
  X(Atan2,    "atan2",     Binary,  Float,   50, ::atan2)  \
  X(Hypot,    "hypot",     Binary,  Float,   30, ::hypot)  \
  X(Fmod,     "fmod",      Binary,  Float,   60, ::fmod)   \
  X(Eq,       "eq",        Compare, Any,     1,  nullptr)  \
  X(Ne,       "ne",        Compare, Any,     1,  nullptr)  \
  X(Lt,       "lt",        Compare, Any,     1,  nullptr)  \
  X(Le,       "le",        Compare, Any,     1,  nullptr)  \
  X(Select,   "select",    Pure,    Any,     1,  nullptr)  \
  X(Fma,      "fma",       Pure,    Float,   1,  nullptr)  \
  X(Cast,     "cast",      Pure,    Any,     1,  nullptr)  \
  X(BitCast,  "bitcast",   Pure,    Number,  0,  nullptr)  \
  X(Tangent,  "tangent",   Pure,    Float,   0,  nullptr)  \
  X(If,       "if",        Region,  Any,     2,  nullptr)  \
  X(While,    "while",     Region,  Any,     2,  nullptr)  \
  X(For,      "for",       Region,  Any,     2,  nullptr)  \
  X(Parallel, "parallel",  Region,  Any,     2,  nullptr)  \
  X(Block,    "block",     Region,  Any,     0,  nullptr)  \
  X(Function, "function",  Region,  Any,     2,  nullptr)  \
  X(Task,     "task",      Region,  Any,     0,  nullptr)  \
  X(Argument, "argument",  Marker,  Any,     0,  nullptr)  \
  X(Result,   "result",    Marker,  Any,     0,  nullptr)  \
  X(Yield,    "yield",     Marker,  Any,     0,  nullptr)  \
  X(Nop,      "nop",       Marker,  Any,     0,  nullptr)  \
  X(Break,    "break",     Effect,  Any,     1,  nullptr)  \
  X(Continue, "continue",  Effect,  Any,     1,  nullptr)  \
  X(Local,    "local",     Effect,  Any,     1,  nullptr)  \
  X(Get,      "get",       Effect,  Any,     2,  nullptr)  \
  X(Set,      "set",       Effect,  Any,     2,  nullptr)  \
  X(Update,   "update",    Effect,  Any,     2,  nullptr)  \
  X(Load,     "load",      Effect,  Any,     3,  nullptr)  \
  X(Store,    "store",     Effect,  Any,     3,  nullptr)  \
  X(Atomic,   "atomic",    Effect,  Any,     12, nullptr)  \
  X(Call,     "call",      Effect,  Any,   5000, nullptr)  \
  X(Every,    "every",     Effect,  Integer, 2,  nullptr)  \
  X(Likely,   "likely",    Effect,  Integer, 0,  nullptr)  \
  X(Distinct, "distinct",  Effect,  Integer, 8,  nullptr)  \
  X(Simt,     "simt",      Effect,  Integer, 4,  nullptr)  \
  X(Random,   "random",    Effect,  Any,     20, nullptr)  \
  X(Poison,   "poison",    Effect,  Integer, 0,  nullptr)  \
  X(Check,    "check",     Effect,  Any,     0,  nullptr)  \
  X(Report,   "report",    Effect,  Any,     1,  nullptr)
// clang-format on

enum class Op : std::uint8_t {
#define TAICHI_LIKE_ENUMERATOR(op, ...) op,
  TAICHI_LIKE_OPS(TAICHI_LIKE_ENUMERATOR)
#undef TAICHI_LIKE_ENUMERATOR
};

struct OpInfo {
  std::string_view name;
  Form form;
  Domain domain;
  int cost;
  double (*math1)(double);          // set for a unary library call
  double (*math2)(double, double);  // set for a binary one
};

const OpInfo& info(Op op);
std::optional<Op> op_named(std::string_view text);

bool accepts(Domain domain, Type type);
bool is_commutative(Op op);

// Whether the opcode computes a value from its operands alone, and never traps.
inline bool is_pure(Op op) { return info(op).form <= Form::Pure; }
inline bool is_ambient(Op op) { return info(op).form == Form::Ambient; }
inline bool is_region(Op op) { return info(op).form == Form::Region; }
inline bool is_library_call(Op op) { return info(op).math1 || info(op).math2; }
inline bool is_access(Op op) { return op == Op::Load || op == Op::Store || op == Op::Atomic; }
inline bool is_loop(Op op) { return op == Op::While || op == Op::For || op == Op::Parallel; }
// Whether a region may run more than once each time that it is reached.
inline bool repeats(Op op) { return is_loop(op) || op == Op::Function; }

}  // namespace taichi_like::ir
