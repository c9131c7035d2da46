#include "codegen/llvm/roots.h"

#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/VFABIDemangler.h>

#include <algorithm>
#include <string>

#include "codegen/llvm/math_library.h"
#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {
namespace {

using ir::Type;
namespace intrinsic = llvm::Intrinsic;

constexpr const char* kEstimate = "rsqrt_estimate";

Value* float_like(Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

bool is_fast(const Emission& e, Type type) { return type == Type::F32 && e.m.signature.fast_math; }

// Applies a function of scalars to scalars, or to each lane of vectors.
Value* each_lane(llvm::IRBuilder<>& b, const ValueList& operands,
                 llvm::function_ref<Value*(const ValueList&)> apply) {
  return operands[0]->getType()->isVectorTy() ? lane_by_lane(b, operands, apply) : apply(operands);
}

// Unlike LLVM's own instructions, these never flush a denormal residual or reciprocal.
Value* gpu_product(llvm::IRBuilder<>& b, Value* x, Value* y) {
  return b.CreateIntrinsic(intrinsic::nvvm_mul_rn_f, {}, {x, y});
}

Value* gpu_fma(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z) {
  return b.CreateIntrinsic(intrinsic::nvvm_fma_rn_f, {}, {x, y, z});
}

// z - x * y. LLVM's negation would flush, and so cost an instruction of its own.
Value* gpu_residual(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z) {
  llvm::FunctionType* type = llvm::FunctionType::get(x->getType(), {x->getType()}, false);
  llvm::CallInst* negated =
      b.CreateCall(llvm::InlineAsm::get(type, "neg.f32 $0, $1;", "=f,f", false), {x});
  negated->setDoesNotAccessMemory();
  return gpu_fma(b, negated, y, z);
}

Value* magnitude(llvm::IRBuilder<>& b, Value* x) {
  return b.CreateUnaryIntrinsic(intrinsic::fabs, x);
}

// The estimate and one Newton step. All quotients by one divisor share these instructions.
Value* gpu_reciprocal(llvm::IRBuilder<>& b, Value* y) {
  Value* one = float_like(y, 1);
  if (llvm::isa<llvm::ConstantFP>(y)) return b.CreateFDiv(one, y);
  // The estimate of a denormal reciprocal would be zero.
  Value* scale = b.CreateSelect(b.CreateFCmpOGT(magnitude(b, y), float_like(y, 0x1p125)),
                                float_like(y, 0.125), one);
  Value* scaled = b.CreateIntrinsic(intrinsic::nvvm_mul_rn_ftz_f, {}, {y, scale});
  Value* estimate = b.CreateIntrinsic(intrinsic::nvvm_rcp_approx_ftz_f, {}, {scaled});
  // For zero and infinity the error is NaN, which the minimum drops.
  Value* error = b.CreateMinNum(b.CreateFMA(b.CreateFNeg(scaled), estimate, one), one);
  return gpu_product(b, b.CreateFMA(estimate, error, estimate), scale);
}

// The product with the reciprocal, corrected by its residual (Markstein's division).
Value* gpu_quotient(llvm::IRBuilder<>& b, Value* x, Value* y) {
  Value* reciprocal = gpu_reciprocal(b, y);
  Value* first = gpu_product(b, x, reciprocal);
  Value* residual = gpu_residual(b, first, y, x);
  // This fails for zeros, infinities and NaN, where the product is already right.
  Value* is_ordinary = b.CreateFCmpOLT(magnitude(b, residual), magnitude(b, x));
  return b.CreateSelect(is_ordinary, gpu_fma(b, residual, reciprocal, first), first);
}

Value* gpu_sqrt(llvm::IRBuilder<>& b, Value* x) {
  Value* estimate = b.CreateIntrinsic(intrinsic::nvvm_rsqrt_approx_ftz_f, {}, {x});
  Value* first = b.CreateIntrinsic(intrinsic::nvvm_mul_rn_ftz_f, {}, {x, estimate});
  Value* residual = gpu_residual(b, first, first, x);
  Value* root = b.CreateFMA(residual, b.CreateFMul(estimate, float_like(x, 0.5)), first);
  // Zero and infinity have made NaN, and their approximate roots are exact.
  return b.CreateSelect(b.CreateFCmpORD(first, first), root,
                        b.CreateIntrinsic(intrinsic::nvvm_sqrt_approx_ftz_f, {}, {x}));
}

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
Value* hardware_estimate(llvm::IRBuilder<>& b, const Target& target, Value* x) {
  if (!x->getType()->isVectorTy()) {
    Value* estimates = hardware_estimate(b, target, b.CreateVectorSplat(4, x));
    return b.CreateExtractElement(estimates, std::uint64_t{0});
  }
  const int longest = uses_avx512(target) ? 16 : 8;
  return in_pieces(b, {x}, std::clamp(length_of(x), 4, longest), [&](const ValueList& piece) {
    llvm::Type* type = piece[0]->getType();
    const int length = length_of(piece[0]);
    if (length == 16) {
      return b.CreateIntrinsic(intrinsic::x86_avx512_rsqrt14_ps_512, {},
                               {piece[0], piece[0], b.getInt16(0xffff)});
    }
    if (!target.has_avx512) {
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

// The estimate and one Newton step. That step makes NaN of 0 and of infinity, whose estimates are
// already exact.
Value* cpu_rsqrt(Emission& e, Value* x) {
  llvm::IRBuilder<>& b = e.b;
  Value* estimate = call_estimate(e, x);
  Value* error = b.CreateFMA(b.CreateFMul(x, estimate), estimate, float_like(x, -1));
  // Where the error is NaN, this picks a finite one; x86's max does that in one instruction.
  Value* limit = float_like(x, -0.25);
  error = b.CreateSelect(b.CreateFCmpOGT(error, limit), error, limit);
  // The coarser estimate needs the series' next term, or the root of 1 would not be 1.
  Value* slope = float_like(x, -0.5);
  if (!e.unit.target.has_avx512) slope = b.CreateFMA(error, float_like(x, 0.375), slope);
  return b.CreateFMA(b.CreateFMul(estimate, slope), error, estimate);
}

}  // namespace

Value* emit_quotient(Emission& e, Type type, Value* x, Value* y) {
  if (!e.unit.target.gpu || !is_fast(e, type)) return e.b.CreateFDiv(x, y);
  return each_lane(e.b, {x, y}, [&](const ValueList& v) { return gpu_quotient(e.b, v[0], v[1]); });
}

Value* emit_sqrt(Emission& e, Type type, Value* x) {
  if (!e.unit.target.gpu || !is_fast(e, type)) return e.b.CreateUnaryIntrinsic(intrinsic::sqrt, x);
  return each_lane(e.b, {x}, [&](const ValueList& v) { return gpu_sqrt(e.b, v[0]); });
}

Value* emit_rsqrt(Emission& e, Type type, Value* x) {
  if (!is_fast(e, type)) return e.b.CreateFDiv(float_like(x, 1), emit_sqrt(e, type, x));
  if (!e.unit.target.gpu) return cpu_rsqrt(e, x);
  return each_lane(e.b, {x}, [&](const ValueList& v) {
    return e.b.CreateIntrinsic(intrinsic::nvvm_rsqrt_approx_ftz_f, {}, {hide_constant(e.b, v[0])});
  });
}

void expand_estimates(llvm::Module& module, const Target& target) {
  for (llvm::Function& function : module) {
    if (!function.getName().starts_with(kEstimate)) continue;
    for (llvm::User* user : llvm::make_early_inc_range(function.users())) {
      auto* call = llvm::cast<llvm::CallInst>(user);
      llvm::IRBuilder<> b(call);
      call->replaceAllUsesWith(hardware_estimate(b, target, call->getArgOperand(0)));
      call->eraseFromParent();
    }
  }
}

}  // namespace taichi_like::codegen
