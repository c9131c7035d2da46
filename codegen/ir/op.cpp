#include "codegen/ir/op.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace taichi_like::ir {
namespace {

constexpr OpInfo with_math(OpInfo row, std::nullptr_t) { return row; }

constexpr OpInfo with_math(OpInfo row, double (*function)(double)) {
  row.math1 = function;
  return row;
}

constexpr OpInfo with_math(OpInfo row, double (*function)(double, double)) {
  row.math2 = function;
  return row;
}

#define TAICHI_LIKE_ROW(op, text, form, domain, cost, math) \
  with_math({text, Form::form, Domain::domain, cost, nullptr, nullptr}, math),
constexpr std::array kTable{TAICHI_LIKE_OPS(TAICHI_LIKE_ROW)};
#undef TAICHI_LIKE_ROW

}  // namespace

const OpInfo& info(Op op) { return kTable[static_cast<int>(op)]; }

std::optional<Op> op_named(std::string_view text) {
  const auto* found = std::ranges::find(kTable, text, &OpInfo::name);
  if (found == kTable.end()) return std::nullopt;
  return static_cast<Op>(found - kTable.begin());
}

bool accepts(Domain domain, Type type) {
  switch (domain) {
    case Domain::Any:
      return type != Type::Void;
    case Domain::Number:
      return type != Type::Void && type != Type::U1;
    case Domain::Integer:
      return is_integer(type);
    case Domain::Float:
      return is_float(type);
  }
  return false;
}

bool is_commutative(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::And ||
         op == Op::Or || op == Op::Xor || op == Op::Eq || op == Op::Ne;
}

}  // namespace taichi_like::ir
