// The parser's and the verifier's complaints, and the meaning of opcodes on constants.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "codegen/errors.h"
#include "codegen/ir/builder.h"
#include "codegen/ir/fold.h"
#include "codegen/ir/parser.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

void expect_refusal(const std::string& text, int line, const std::string& cause) {
  EXPECT_THAT([&] { parse(text); },
              ThrowsMessage<ParseError>(
                  AllOf(StartsWith("line " + std::to_string(line) + ":"), HasSubstr(cause))))
      << text;
}

TEST(Parser, NamesTheLineAndTheCause) {
  expect_refusal("%0 = frobnicate 1\n", 1, "not an opcode");
  expect_refusal("$0 = param i32\n\n%0 = add $0, %9\n", 3, "not a known value");
  expect_refusal("$0 = param i32\n%0 = add $0, 1.0\n", 2, "operands of one type");
  expect_refusal("$0 = param i32\n%0 = sin $0\n", 2, "does not take this type");
  expect_refusal("$1 = param i32\n", 1, "count up from 0");
  expect_refusal("@0 = field f32 shape(4)\nstore @0[1, 2], 1.0\n", 2, "one index for each axis");
  expect_refusal("@0 = field f32 shape(4)\nstore @0[1], 1\n", 2, "the buffer's type");
  expect_refusal("@0 = field f32 shape(4)\n%0 = atomic xor @0[1], 1.0\n", 2, "cannot combine");
  expect_refusal("#0 = print \"oops\n", 1, "not closed");
  expect_refusal("%0 = for (%1 = 0 to 4, %2 = 0.0) {\nyield 1\n}\n", 3, "types that it carries");
  expect_refusal("for (%0 = 0 to 4) {\nparallel (%1 = 0 to 4) {\n}\n}\n", 2, "top level");
}

TEST(Parser, RefusesDeepNestingWithoutOverflowingTheStack) {
  std::string text;
  for (int depth = 0; depth < 100000; ++depth) text += "block {\n";
  EXPECT_THAT([&] { parse(text); }, ThrowsMessage<ParseError>(HasSubstr("nested too deeply")));
}

TEST(Verifier, RefusesAValueFromAClosedRegion) {
  Builder b;
  const Id x = b.add_param(Type::I32);
  b.begin_if(b.add_param(Type::U1));
  const Id inner = b.unary(Op::Neg, x);
  b.end_if();
  b.set_results({&inner, 1});
  const Module module = b.finish();
  EXPECT_THAT([&] { verify(module); },
              ThrowsMessage<codegen::InternalError>(HasSubstr("not visible")));
}

TEST(Verifier, RefusesADamagedInstruction) {
  Module module = parse("$0 = param f32\n%0 = sqrt $0\n");
  module.instructions.back().type = Type::F64;
  EXPECT_THAT([&] { verify(module); },
              ThrowsMessage<codegen::InternalError>(HasSubstr("wrong type")));
}

std::int64_t fold_integers(Op op, Type type, std::int64_t a, std::int64_t b) {
  return fold(op, type, std::array{Constant::of_int(type, a), Constant::of_int(type, b)}).as_int();
}

TEST(Fold, IntegerDivisionNeverTraps) {
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  EXPECT_EQ(fold_integers(Op::FloorDiv, Type::I32, -7, 2), -4);
  EXPECT_EQ(fold_integers(Op::Mod, Type::I32, 7, -2), -1);
  EXPECT_EQ(fold_integers(Op::Div, Type::I32, -7, 2), -3);
  EXPECT_EQ(fold_integers(Op::Rem, Type::I32, -7, 2), -1);
  EXPECT_EQ(fold_integers(Op::Div, Type::I32, 5, 0), 0);
  EXPECT_EQ(fold_integers(Op::Div, Type::I64, kLowest, -1), kLowest);
}

TEST(Fold, NarrowIntegersWrap) {
  EXPECT_EQ(fold_integers(Op::Add, Type::U8, 200, 100), 44);
  EXPECT_EQ(fold_integers(Op::Mul, Type::I8, 64, 2), -128);
  EXPECT_EQ(fold_integers(Op::Shr, Type::I16, -8, 1), -4);
  EXPECT_EQ(fold_integers(Op::Shr, Type::U16, -8, 1), 32764);
  EXPECT_EQ(fold_integers(Op::Min, Type::U32, -1, 1), 1);
}

TEST(Fold, FloatsRoundToTheirOwnType) {
  const std::array operands{Constant::of_float(Type::F16, 2048), Constant::of_float(Type::F16, 1)};
  EXPECT_EQ(fold(Op::Add, Type::F16, operands).as_float(), 2048);
  EXPECT_EQ(Constant::of_float(Type::I32, 1e20).as_int(), std::numeric_limits<std::int32_t>::max());
  EXPECT_EQ(Constant::of_float(Type::I32, std::nan("")).as_int(), 0);
}

}  // namespace
}  // namespace taichi_like::ir
