#include "codegen/targets/cuda/arithmetic.h"

#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/llvm/arithmetic.h"

namespace taichi_like::codegen::cuda {
namespace {

namespace intrinsic = llvm::Intrinsic;

// Unlike LLVM's own instructions, these never flush a denormal residual or reciprocal.
Value* unflushed_product(llvm::IRBuilder<>& b, Value* x, Value* y) {
  return b.CreateIntrinsic(intrinsic::nvvm_mul_rn_f, {}, {x, y});
}

Value* unflushed_fma(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z) {
  return b.CreateIntrinsic(intrinsic::nvvm_fma_rn_f, {}, {x, y, z});
}

// z - x * y. LLVM's negation would flush, and so cost an instruction of its own.
Value* residual_of(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z) {
  llvm::FunctionType* type = llvm::FunctionType::get(x->getType(), {x->getType()}, false);
  llvm::CallInst* negated =
      b.CreateCall(llvm::InlineAsm::get(type, "neg.f32 $0, $1;", "=f,f", false), {x});
  negated->setDoesNotAccessMemory();
  return unflushed_fma(b, negated, y, z);
}

Value* magnitude(llvm::IRBuilder<>& b, Value* x) {
  return b.CreateUnaryIntrinsic(intrinsic::fabs, x);
}

// The estimate and one Newton step. All quotients by one divisor share these instructions.
Value* reciprocal_of(llvm::IRBuilder<>& b, Value* y) {
  Value* one = float_like(y, 1);
  if (llvm::isa<llvm::ConstantFP>(y)) return b.CreateFDiv(one, y);
  // The estimate of a denormal reciprocal would be zero.
  Value* scale = b.CreateSelect(b.CreateFCmpOGT(magnitude(b, y), float_like(y, 0x1p125)),
                                float_like(y, 0.125), one);
  Value* scaled = b.CreateIntrinsic(intrinsic::nvvm_mul_rn_ftz_f, {}, {y, scale});
  Value* estimate = b.CreateIntrinsic(intrinsic::nvvm_rcp_approx_ftz_f, {}, {scaled});
  // For zero and infinity the error is NaN, which the minimum drops.
  Value* error = b.CreateMinNum(b.CreateFMA(b.CreateFNeg(scaled), estimate, one), one);
  return unflushed_product(b, b.CreateFMA(estimate, error, estimate), scale);
}

}  // namespace

// The product with the reciprocal, corrected by its residual (Markstein's division).
Value* emit_quotient(llvm::IRBuilder<>& b, Value* x, Value* y) {
  Value* reciprocal = reciprocal_of(b, y);
  Value* first = unflushed_product(b, x, reciprocal);
  Value* residual = residual_of(b, first, y, x);
  // The test is false for zeros, infinities and NaN, where the product is already right.
  Value* is_ordinary = b.CreateFCmpOLT(magnitude(b, residual), magnitude(b, x));
  return b.CreateSelect(is_ordinary, unflushed_fma(b, residual, reciprocal, first), first);
}

Value* emit_sqrt(llvm::IRBuilder<>& b, Value* x) {
  Value* estimate = b.CreateIntrinsic(intrinsic::nvvm_rsqrt_approx_ftz_f, {}, {x});
  Value* first = b.CreateIntrinsic(intrinsic::nvvm_mul_rn_ftz_f, {}, {x, estimate});
  Value* residual = residual_of(b, first, first, x);
  Value* root = b.CreateFMA(residual, b.CreateFMul(estimate, float_like(x, 0.5)), first);
  // For zero and infinity `first` is NaN, but the approximate root is exact.
  return b.CreateSelect(b.CreateFCmpORD(first, first), root,
                        b.CreateIntrinsic(intrinsic::nvvm_sqrt_approx_ftz_f, {}, {x}));
}

Value* emit_rsqrt(llvm::IRBuilder<>& b, Value* x) {
  return b.CreateIntrinsic(intrinsic::nvvm_rsqrt_approx_ftz_f, {}, {hide_constant(b, x)});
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

Value* in_integer_register(llvm::IRBuilder<>& b, Value* bits) {
  llvm::Type* type = bits->getType();
  const unsigned width = type->getScalarSizeInBits();
  const char* registers = width == 64 ? "=l,l" : width == 32 ? "=r,r" : "=h,h";
  llvm::CallInst* call =
      b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false),
                                        fmt::format("mov.b{} $0, $1;", width), registers, false),
                   {bits});
  call->setDoesNotAccessMemory();
  return call;
}

}  // namespace taichi_like::codegen::cuda
