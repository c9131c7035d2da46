#include "codegen/targets/x86/math_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/targets/cpu/jit.h"

namespace taichi_like::codegen::x86 {
namespace {

using namespace ir;

// Older versions of glibc have fewer functions, and other C libraries have none.
bool in_vector_library(const std::string& symbol) {
  static void* const library = dlopen(cpu::kVectorMathLibrary, RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlsym(library, symbol.c_str()) != nullptr;
}

// Calls a function that takes vectors of `length`, given scalars or vectors of any length.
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

// Clamps to [-1, 1], keeping NaN. The vector library's sine can round to just above 1, where acos
// would return NaN.
Value* at_most_one(llvm::IRBuilder<>& b, Value* x) {
  Value* high = llvm::ConstantFP::get(x->getType(), 1);
  Value* low = llvm::ConstantFP::get(x->getType(), -1);
  x = b.CreateSelect(b.CreateFCmpOLT(high, x), high, x);
  return b.CreateSelect(b.CreateFCmpOGT(low, x), low, x);
}

}  // namespace

Value* call_vector_library(Emission& e, const Cpu& cpu, Op op, Type type,
                           const ValueList& operands) {
  // The library's variants round differently, so code of every width calls the CPU's widest.
  const int length = (cpu.has_avx512 ? 64 : 32) / byte_size(type);
  const std::string symbol = fmt::format("_ZGV{}N{}{}_{}", cpu.has_avx512 ? 'e' : 'd', length,
                                         std::string(operands.size(), 'v'), c_name_of(op, type));
  if (!e.m.signature.fast_math || !cpu.may_use("avx2") || !in_vector_library(symbol))
    return nullptr;
  Value* result = cpu.has_avx512 && !cpu.may_use("avx512f")
                      ? call_through_adapter(e, cpu, symbol, length, operands)
                      : call_on_vectors(e.b, symbol, length, operands);
  const bool is_bounded = op == Op::Sin || op == Op::Cos || op == Op::Tanh || op == Op::Erf;
  return is_bounded ? at_most_one(e.b, result) : result;
}

}  // namespace taichi_like::codegen::x86
