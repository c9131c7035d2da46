#include "codegen/llvm/math_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Older versions of glibc have fewer functions, and other C libraries have none.
bool in_vector_library(const std::string& symbol) {
  static void* const library = dlopen(kVectorMathLibrary, RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlsym(library, symbol.c_str()) != nullptr;
}

Value* call(Emission& e, const std::string& symbol, const ValueList& operands) {
  llvm::Type* type = operands.front()->getType();
  const llvm::SmallVector<llvm::Type*, 2> parameters(operands.size(), type);
  llvm::CallInst* call = e.b.CreateCall(
      e.unit.module.getOrInsertFunction(symbol, llvm::FunctionType::get(type, parameters, false)),
      operands);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

Value* call_for_lanes(Emission& e, const std::string& name, Type type, ValueList operands) {
  // Rubbish in a dead lane could send the whole vector down a slow path.
  for (Value*& operand : operands) {
    operand = e.lanes.choose(e.mask, operand, llvm::ConstantFP::get(operand->getType(), 0.5));
  }
  const bool wide = has_avx512(e.unit.target);
  const int length = (wide ? 64 : 32) / byte_size(type);
  const std::string symbol = fmt::format("_ZGV{}N{}{}_{}", wide ? 'e' : 'd', length,
                                         std::string(operands.size(), 'v'), name);
  if (e.m.signature.fast_math && in_vector_library(symbol)) {
    return in_pieces(e.b, operands, length,
                     [&](const ValueList& piece) { return call(e, symbol, piece); });
  }
  return lane_by_lane(e.b, operands,
                      [&](const ValueList& scalars) { return call(e, name, scalars); });
}

}  // namespace

bool has_avx512(const Target& target) {
  return target.features.find("+avx512f") != std::string::npos;
}

Value* call_math_library(Emission& e, Op op, Type type, ValueList operands) {
  llvm::Type* own = operands.front()->getType();
  if (type == Type::F16) {
    for (Value*& x : operands) x = e.b.CreateFPExt(x, own->getWithNewType(e.b.getFloatTy()));
    return e.b.CreateFPTrunc(call_math_library(e, op, Type::F32, operands), own);
  }
  const std::string name = fmt::format("{}{}{}", e.unit.target.gpu ? "__nv_" : "", info(op).name,
                                       type == Type::F32 ? "f" : "");
  return own->isVectorTy() ? call_for_lanes(e, name, type, operands) : call(e, name, operands);
}

}  // namespace taichi_like::codegen
