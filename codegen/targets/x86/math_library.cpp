#include "codegen/targets/x86/math_library.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/targets/cpu/vector_math.h"

namespace taichi_like::codegen::x86 {
namespace {

using namespace ir;
using cpu::call_on_vectors;

// Like call_on_vectors(), for an AVX-512 function called from code compiled without AVX-512.
Value* call_through_adapter(Emission& e, const Cpu& cpu, const std::string& symbol, int length,
                            const ValueList& operands) {
  const auto adapted = [&](const ValueList& piece) {
    const bool is_vector = piece.front()->getType()->isVectorTy();
    const std::string name = fmt::format("{}.{}", symbol, is_vector ? "half" : "scalar");
    if (e.unit.module.getFunction(name) == nullptr) {
      llvm::Function* adapter = llvm::Function::Create(
          type_of_math_function(piece), llvm::Function::InternalLinkage, name, e.unit.module);
      adapter->addFnAttr("target-features", cpu.features + ",+avx512f");
      adapter->setDoesNotThrow();
      llvm::IRBuilder<> b(llvm::BasicBlock::Create(adapter->getContext(), "entry", adapter));
      ValueList arguments;
      for (llvm::Argument& argument : adapter->args()) arguments.push_back(&argument);
      b.CreateRet(call_on_vectors(b, symbol, length, arguments));
    }
    return call_math_function(e.b, name, piece);
  };
  if (!operands.front()->getType()->isVectorTy()) return adapted(operands);
  return in_pieces(e.b, operands, length / 2, adapted);
}

}  // namespace

Value* call_vector_library(Emission& e, const Cpu& cpu, Op op, Type type,
                           const ValueList& operands) {
  // The library's variants round differently, so code of every width calls the CPU's widest.
  const int length = (cpu.has_avx512 ? 64 : 32) / byte_size(type);
  const std::string symbol =
      cpu::vector_math_symbol(op, type, length, cpu.has_avx512 ? "avx512f" : "avx2");
  if (!e.m.signature.fast_math || !cpu.may_use("avx2") || symbol.empty()) return nullptr;
  Value* result = cpu.has_avx512 && !cpu.may_use("avx512f")
                      ? call_through_adapter(e, cpu, symbol, length, operands)
                      : call_on_vectors(e.b, symbol, length, operands);
  return cpu::within_range(e.b, op, result);
}

}  // namespace taichi_like::codegen::x86
