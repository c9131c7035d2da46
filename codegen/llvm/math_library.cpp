#include "codegen/llvm/math_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Rubbish in an unused lane could send the whole vector down a slow path.
constexpr double kHarmless = 0.5;

// Older versions of glibc have fewer functions, and other C libraries have none.
bool in_vector_library(const std::string& symbol) {
  static void* const library = dlopen(kVectorMathLibrary, RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlsym(library, symbol.c_str()) != nullptr;
}

llvm::FunctionType* type_of_function(const ValueList& operands) {
  llvm::Type* type = operands.front()->getType();
  return llvm::FunctionType::get(type, llvm::SmallVector<llvm::Type*, 2>(operands.size(), type),
                                 false);
}

Value* call(llvm::IRBuilder<>& b, const std::string& symbol, const ValueList& operands) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  llvm::CallInst* call =
      b.CreateCall(module.getOrInsertFunction(symbol, type_of_function(operands)), operands);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  // LLVM would compute constants with a function of its own, which rounds differently.
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  return call;
}

// Calls a function of vectors of `length` on scalars, or on vectors of any length.
Value* call_on_vectors(llvm::IRBuilder<>& b, const std::string& symbol, int length,
                       ValueList operands) {
  if (operands.front()->getType()->isVectorTy()) {
    return in_pieces(b, operands, length,
                     [&](const ValueList& piece) { return call(b, symbol, piece); });
  }
  for (Value*& x : operands) {
    Value* rest =
        llvm::ConstantFP::get(llvm::FixedVectorType::get(x->getType(), length), kHarmless);
    x = b.CreateInsertElement(rest, x, std::uint64_t{0});
  }
  return b.CreateExtractElement(call(b, symbol, operands), std::uint64_t{0});
}

// The same for a function of AVX-512 registers, from code that is compiled without them.
Value* call_through_adapter(Emission& e, const std::string& symbol, int length,
                            const ValueList& operands) {
  const auto adapted = [&](const ValueList& piece) {
    const bool is_vector = piece.front()->getType()->isVectorTy();
    const std::string name = fmt::format("{}.{}", symbol, is_vector ? "half" : "scalar");
    if (e.unit.module.getFunction(name) == nullptr) {
      llvm::Function* adapter = llvm::Function::Create(
          type_of_function(piece), llvm::Function::InternalLinkage, name, e.unit.module);
      adapter->addFnAttr("target-features", e.unit.target.features + ",+avx512f");
      adapter->setDoesNotThrow();
      llvm::IRBuilder<> b(llvm::BasicBlock::Create(adapter->getContext(), "entry", adapter));
      ValueList arguments;
      for (llvm::Argument& argument : adapter->args()) arguments.push_back(&argument);
      b.CreateRet(call_on_vectors(b, symbol, length, arguments));
    }
    return call(e.b, name, piece);
  };
  if (!operands.front()->getType()->isVectorTy()) return adapted(operands);
  return in_pieces(e.b, operands, length / 2, adapted);
}

// The vector library's sine can round to just above 1, where acos would give NaN. NaN stays.
Value* at_most_one(llvm::IRBuilder<>& b, Value* x) {
  Value* high = llvm::ConstantFP::get(x->getType(), 1);
  Value* low = llvm::ConstantFP::get(x->getType(), -1);
  x = b.CreateSelect(b.CreateFCmpOLT(high, x), high, x);
  return b.CreateSelect(b.CreateFCmpOGT(low, x), low, x);
}

}  // namespace

bool uses_avx512(const Target& target) {
  return target.features.find("+avx512f") != std::string::npos;
}

Value* hide_constant(llvm::IRBuilder<>& b, Value* x) {
  if (!llvm::isa<llvm::ConstantFP>(x)) return x;
  Value* block = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
  Value* blocks = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
  Value* zero = b.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, block, blocks);
  llvm::Type* bits = b.getIntNTy(x->getType()->getScalarSizeInBits());
  return b.CreateBitCast(b.CreateXor(b.CreateBitCast(x, bits), b.CreateZExt(zero, bits)),
                         x->getType());
}

Value* call_math_library(Emission& e, Op op, Type type, ValueList operands) {
  llvm::Type* own = operands.front()->getType();
  if (type == Type::F16) {
    for (Value*& x : operands) x = e.b.CreateFPExt(x, own->getWithNewType(e.b.getFloatTy()));
    return e.b.CreateFPTrunc(call_math_library(e, op, Type::F32, operands), own);
  }
  const Target& target = e.unit.target;
  const std::string name =
      fmt::format("{}{}{}", target.gpu ? "__nv_" : "", info(op).name, type == Type::F32 ? "f" : "");
  if (own->isVectorTy()) {
    for (Value*& x : operands) x = e.lanes.choose(e.mask, x, llvm::ConstantFP::get(own, kHarmless));
  }
  // The library's variants round differently, so code of every width calls the CPU's widest.
  const int length = (target.has_avx512 ? 64 : 32) / byte_size(type);
  const std::string symbol = fmt::format("_ZGV{}N{}{}_{}", target.has_avx512 ? 'e' : 'd', length,
                                         std::string(operands.size(), 'v'), name);
  if (e.m.signature.fast_math && target.features.find("+avx2") != std::string::npos &&
      in_vector_library(symbol)) {
    Value* result = target.has_avx512 && !uses_avx512(target)
                        ? call_through_adapter(e, symbol, length, operands)
                        : call_on_vectors(e.b, symbol, length, operands);
    return op == Op::Sin || op == Op::Cos || op == Op::Tanh ? at_most_one(e.b, result) : result;
  }
  const auto call_on_scalars = [&](ValueList scalars) {
    if (target.gpu) scalars[0] = hide_constant(e.b, scalars[0]);
    return call(e.b, name, scalars);
  };
  return own->isVectorTy() ? lane_by_lane(e.b, operands, call_on_scalars)
                           : call_on_scalars(operands);
}

}  // namespace taichi_like::codegen
