#include "codegen/targets/cpu/vector_math.h"

#include <fmt/format.h>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/targets/cpu/jit.h"

namespace taichi_like::codegen::cpu {

using ir::Op;

std::string vector_math_symbol(Op op, ir::Type type, int length, std::string_view isa) {
  for (const int tenths_of_ulp : {35, 10}) {
    std::string symbol = fmt::format("Sleef_{}{}{}_u{}{}", info(op).name,
                                     type == ir::Type::F32 ? 'f' : 'd', length, tenths_of_ulp, isa);
    if (has_vector_math(symbol)) return symbol;
  }
  return {};
}

Value* call_on_vectors(llvm::IRBuilder<>& b, const std::string& symbol, int length,
                       ValueList operands) {
  if (operands.front()->getType()->isVectorTy()) {
    return in_pieces(b, operands, length,
                     [&](const ValueList& piece) { return call_math_function(b, symbol, piece); });
  }
  for (Value*& x : operands) {
    Value* rest =
        llvm::ConstantFP::get(llvm::FixedVectorType::get(x->getType(), length), kHarmlessOperand);
    x = b.CreateInsertElement(rest, x, std::uint64_t{0});
  }
  return b.CreateExtractElement(call_math_function(b, symbol, operands), std::uint64_t{0});
}

Value* within_range(llvm::IRBuilder<>& b, Op op, Value* result) {
  if (op != Op::Sin && op != Op::Cos && op != Op::Erf) return result;
  Value* high = llvm::ConstantFP::get(result->getType(), 1);
  Value* low = llvm::ConstantFP::get(result->getType(), -1);
  result = b.CreateSelect(b.CreateFCmpOLT(high, result), high, result);  // NaN stays
  return b.CreateSelect(b.CreateFCmpOGT(low, result), low, result);
}

}  // namespace taichi_like::codegen::cpu
