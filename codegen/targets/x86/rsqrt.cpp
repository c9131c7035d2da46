#include "codegen/targets/x86/rsqrt.h"

#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/VFABIDemangler.h>

#include <algorithm>
#include <string>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen::x86 {
namespace {

namespace intrinsic = llvm::Intrinsic;

constexpr const char* kEstimate = "rsqrt_estimate";

llvm::Function* declare_estimate(llvm::Module& module, int lanes) {
  llvm::Type* type = llvm::Type::getFloatTy(module.getContext());
  if (lanes > 1) type = llvm::FixedVectorType::get(type, lanes);
  auto* function = llvm::cast<llvm::Function>(
      module.getOrInsertFunction(fmt::format("{}{}", kEstimate, lanes), type, type).getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  function->setSpeculatable();
  return function;
}

Value* call_estimate(Emission& e, Value* x) {
  llvm::Module& module = e.unit.module;
  const int lanes = x->getType()->isVectorTy() ? length_of(x) : 1;
  llvm::CallInst* call = e.b.CreateCall(declare_estimate(module, lanes), {x});
  if (lanes > 1) return call;
  llvm::SmallVector<std::string, 3> variants;
  for (const int length : {4, 8, 16}) {
    declare_estimate(module, length);
    variants.push_back(fmt::format("_ZGV_LLVM_N{0}v_{1}1({1}{0})", length, kEstimate));
  }
  llvm::VFABI::setVectorVariantNames(call, variants);
  return call;
}

// A CPU with AVX-512 has two estimates, which differ. Code of every width takes the finer one.
Value* hardware_estimate(llvm::IRBuilder<>& b, const Cpu& cpu, Value* x) {
  if (!x->getType()->isVectorTy()) {
    Value* estimates = hardware_estimate(b, cpu, b.CreateVectorSplat(4, x));
    return b.CreateExtractElement(estimates, std::uint64_t{0});
  }
  const int longest = cpu.may_use("avx512f") ? 16 : 8;
  return in_pieces(b, {x}, std::clamp(length_of(x), 4, longest), [&](const ValueList& piece) {
    llvm::Type* type = piece[0]->getType();
    const int length = length_of(piece[0]);
    if (length == 16) {
      return b.CreateIntrinsic(intrinsic::x86_avx512_rsqrt14_ps_512, {},
                               {piece[0], piece[0], b.getInt16(0xffff)});
    }
    if (!cpu.has_avx512) {
      return b.CreateIntrinsic(
          length == 8 ? intrinsic::x86_avx_rsqrt_ps_256 : intrinsic::x86_sse_rsqrt_ps, {}, piece);
    }
    // `cpu_simd` may have hidden AVX-512 from LLVM.
    llvm::CallInst* call =
        b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false),
                                          "vrsqrt14ps $1, $0", "=x,x", false),
                     piece);
    call->setDoesNotAccessMemory();
    return call;
  });
}

}  // namespace

// A plain Newton step would return NaN for 0 and infinity, whose estimates are already exact.
Value* emit_rsqrt(Emission& e, const Cpu& cpu, Value* x) {
  llvm::IRBuilder<>& b = e.b;
  Value* estimate = call_estimate(e, x);
  Value* error = b.CreateFMA(b.CreateFMul(x, estimate), estimate, float_like(x, -1));
  // Where the error is NaN, this picks a finite one; x86's max does that in one instruction.
  Value* limit = float_like(x, -0.25);
  error = b.CreateSelect(b.CreateFCmpOGT(error, limit), error, limit);
  // The coarser estimate needs the series' next term, or the root of 1 would not be 1.
  Value* slope = float_like(x, -0.5);
  if (!cpu.has_avx512) slope = b.CreateFMA(error, float_like(x, 0.375), slope);
  return b.CreateFMA(b.CreateFMul(estimate, slope), error, estimate);
}

void expand_estimates(llvm::Module& module, const Cpu& cpu) {
  for (llvm::Function& function : module) {
    if (!function.getName().starts_with(kEstimate)) continue;
    for (llvm::User* user : llvm::make_early_inc_range(function.users())) {
      auto* call = llvm::cast<llvm::CallInst>(user);
      llvm::IRBuilder<> b(call);
      call->replaceAllUsesWith(hardware_estimate(b, cpu, call->getArgOperand(0)));
      call->eraseFromParent();
    }
  }
}

}  // namespace taichi_like::codegen::x86
