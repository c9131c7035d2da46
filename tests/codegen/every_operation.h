// A kernel that applies every pure opcode to one type, for checking back ends.
#pragma once

#include <array>
#include <vector>

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

inline constexpr std::array kAllTypes{Type::U1,  Type::I8,  Type::I16, Type::I32,
                                      Type::I64, Type::U8,  Type::U16, Type::U32,
                                      Type::U64, Type::F16, Type::F32, Type::F64};

struct Operation {
  Op op;
  Type result;
};

inline std::vector<Operation> operations_on(Type type) {
  std::vector<Operation> operations;
  for (auto op = Op::Const; op != Op::Select; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (is_ambient(op) || !accepts(info(op).domain, type)) continue;
    const bool logical = info(op).domain == Domain::Any || op == Op::Not || op == Op::And ||
                         op == Op::Or || op == Op::Xor;
    if (type != Type::U1 || logical)
      operations.push_back({op, info(op).form == Form::Compare ? Type::U1 : type});
  }
  for (const Type other : kAllTypes) operations.push_back({Op::Cast, other});
  return operations;
}

// Buffers 0 and 1 hold the operands, and buffer 2 + k the results of operation k.
inline Module every_operation(Type type, std::int64_t length, bool fast_math) {
  Builder b({.name = "every operation", .fast_math = fast_math});
  const Id zero = b.integer(Type::I32, 0);
  const Id loop = b.begin_parallel(std::array{zero, b.integer(Type::I32, length)});
  const std::array index{Builder::argument(loop, 0)};
  const Id x = b.load(b.add_buffer(dense_field(type, {length})), index, zero, 1).front();
  const Id y = b.load(b.add_buffer(dense_field(type, {length})), index, zero, 1).front();
  for (const auto [op, result] : operations_on(type)) {
    const Id value = op == Op::Cast                 ? b.cast(result, x)
                     : info(op).form == Form::Unary ? b.unary(op, x)
                                                    : b.binary(op, x, y);
    b.store(b.add_buffer(dense_field(result, {length})), index, zero, {&value, 1});
  }
  b.end_loop();
  return b.finish();
}

}  // namespace taichi_like::ir
