#include "codegen/llvm/arithmetic.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>

#include "codegen/errors.h"
#include "codegen/ir/bounds.h"

#include "codegen/llvm/elementary.h"
#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;
using llvm::CmpInst;
namespace intrinsic = llvm::Intrinsic;

Value* integer_like(Value* like, std::int64_t value) {
  return llvm::ConstantInt::getSigned(like->getType(), value);
}

// SIMD units have no integer division, but a double holds any 32-bit quotient exactly.
Value* truncated_quotient(Emission& e, Type type, Value* x, Value* divisor, bool is_constant) {
  llvm::IRBuilder<>& b = e.b;
  const bool sign = is_signed(type);
  if (is_constant || !x->getType()->isVectorTy() || bit_width(type) > 32) {
    return sign ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  }
  llvm::Type* wide = x->getType()->getWithNewType(b.getDoubleTy());
  const auto widen = [&](Value* v) {
    return sign ? b.CreateSIToFP(v, wide) : b.CreateUIToFP(v, wide);
  };
  Value* dividend = widen(x);
  Value* quotient = nullptr;
  if (Value* shared = llvm::getSplatValue(divisor)) {
    // Bias the dividend by 0.5 away from zero, so that the reciprocal's rounding error cannot move
    // the quotient across an integer.
    Value* half = float_like(dividend, 0.5);
    if (sign) half = b.CreateCopySign(half, dividend);
    Value* real =
        sign ? b.CreateSIToFP(shared, b.getDoubleTy()) : b.CreateUIToFP(shared, b.getDoubleTy());
    Value* inverse = b.CreateFDiv(float_like(real, 1), real);
    quotient = b.CreateFMul(b.CreateFAdd(dividend, half), e.lanes.splat(inverse));
  } else {
    quotient = b.CreateFDiv(dividend, widen(divisor));
  }
  return sign ? b.CreateFPToSI(quotient, x->getType()) : b.CreateFPToUI(quotient, x->getType());
}

Value* divide(Emission& e, Op op, Type type, Value* x, Value* y,
              std::optional<std::int64_t> known) {
  llvm::IRBuilder<>& b = e.b;
  const bool floors = is_signed(type) && (op == Op::FloorDiv || op == Op::Mod);
  const bool wants_quotient = op == Op::Div || op == Op::FloorDiv;
  if (floors && known > 0 && std::has_single_bit(static_cast<std::uint64_t>(*known))) {
    return wants_quotient ? b.CreateAShr(x, std::countr_zero(static_cast<std::uint64_t>(*known)))
                          : b.CreateAnd(x, *known - 1);
  }
  // Dividing by 0, or the lowest integer by -1, would trap, even in a dead lane.
  Value* zero = integer_like(x, 0);
  Value* shared = y->getType()->isVectorTy() ? llvm::getSplatValue(y) : nullptr;
  Value* tested = shared != nullptr ? shared : y;
  Value* traps = b.CreateIsNull(tested);
  if (is_signed(type)) traps = b.CreateOr(traps, b.CreateICmpEQ(tested, integer_like(tested, -1)));
  Value* divisor = b.CreateSelect(traps, integer_like(tested, 1), tested);
  if (shared != nullptr) divisor = e.lanes.splat(divisor);
  Value* quotient = truncated_quotient(e, type, x, divisor, known.has_value());
  Value* remainder = b.CreateSub(x, b.CreateMul(quotient, divisor));
  if (floors) {
    Value* rounded_up =
        b.CreateICmpSLT(known > 0 ? remainder : b.CreateXor(remainder, divisor), zero);
    if (!(known > 0)) rounded_up = b.CreateAnd(rounded_up, b.CreateIsNotNull(remainder));
    quotient = b.CreateAdd(quotient, b.CreateSExt(rounded_up, x->getType()));
    remainder = b.CreateAdd(remainder, b.CreateSelect(rounded_up, divisor, zero));
  }
  return wants_quotient ? b.CreateSelect(traps, b.CreateMul(x, y), quotient) : remainder;
}

Value* shift(llvm::IRBuilder<>& b, Op op, Type type, Value* x, Value* count) {
  const int bits = std::max(bit_width(type), 32);
  llvm::Type* wide = x->getType()->getWithNewBitWidth(bits);
  Value* value = b.CreateIntCast(x, wide, is_signed(type));
  count = b.CreateAnd(b.CreateZExt(count, wide), bits - 1);
  if (op == Op::Shl) return b.CreateTrunc(b.CreateShl(value, count), x->getType());
  return b.CreateTrunc(is_signed(type) ? b.CreateAShr(value, count) : b.CreateLShr(value, count),
                       x->getType());
}

Value* integer_operation(Emission& e, Op op, Type type, Value* x, Value* y) {
  llvm::IRBuilder<>& b = e.b;
  const bool sign = is_signed(type);
  // clang-format off
  switch (op) {
    case Op::Neg:      return b.CreateNeg(x);
    case Op::Abs:      return sign ? b.CreateBinaryIntrinsic(intrinsic::abs, x, b.getFalse()) : x;
    case Op::Not:      return b.CreateNot(x);
    case Op::PopCount: return b.CreateUnaryIntrinsic(intrinsic::ctpop, x);
    case Op::Clz:      return b.CreateBinaryIntrinsic(intrinsic::ctlz, x, b.getFalse());
    case Op::Add:      return b.CreateAdd(x, y);
    case Op::Sub:      return b.CreateSub(x, y);
    case Op::Mul:      return b.CreateMul(x, y);
    case Op::Min:      return b.CreateBinaryIntrinsic(sign ? intrinsic::smin : intrinsic::umin, x, y);
    case Op::Max:      return b.CreateBinaryIntrinsic(sign ? intrinsic::smax : intrinsic::umax, x, y);
    case Op::And:      return b.CreateAnd(x, y);
    case Op::Or:       return b.CreateOr(x, y);
    case Op::Xor:      return b.CreateXor(x, y);
    case Op::Shl:
    case Op::Shr:      return shift(b, op, type, x, y);
    case Op::Eq:       return b.CreateICmpEQ(x, y);
    case Op::Ne:       return b.CreateICmpNE(x, y);
    case Op::Lt:       return b.CreateICmp(sign ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT, x, y);
    case Op::Le:       return b.CreateICmp(sign ? CmpInst::ICMP_SLE : CmpInst::ICMP_ULE, x, y);
    default:           internal_error("no integer code for this opcode");
  }
  // clang-format on
}

// No instruction has fast-math flags: LLVM would use them differently at each width.
Value* float_operation(Emission& e, Op op, Type type, Value* x, Value* y) {
  llvm::IRBuilder<>& b = e.b;
  const auto quotient = [&] {
    return b.CreateUnaryIntrinsic(intrinsic::floor, b.CreateFDiv(x, y));
  };
  const bool is_fast = type == Type::F32 && e.m.signature.fast_math;
  const auto root = [&] { return b.CreateUnaryIntrinsic(intrinsic::sqrt, x); };
  // clang-format off
  switch (op) {
    case Op::Neg:      return b.CreateFNeg(x);
    case Op::Abs:      return b.CreateUnaryIntrinsic(intrinsic::fabs, x);
    case Op::Floor:    return b.CreateUnaryIntrinsic(intrinsic::floor, x);
    case Op::Ceil:     return b.CreateUnaryIntrinsic(intrinsic::ceil, x);
    case Op::Round:    return b.CreateUnaryIntrinsic(intrinsic::round, x);
    case Op::Sqrt:     return is_fast ? e.hooks.fast_sqrt(e, x) : root();
    case Op::Rsqrt:    return is_fast ? e.hooks.fast_rsqrt(e, x) : b.CreateFDiv(float_like(x, 1), root());
    case Op::Add:      return b.CreateFAdd(x, y);
    case Op::Sub:      return b.CreateFSub(x, y);
    case Op::Mul:      return b.CreateFMul(x, y);
    case Op::Div:      return is_fast ? e.hooks.fast_quotient(e, x, y) : b.CreateFDiv(x, y);
    case Op::FloorDiv: return quotient();
    case Op::Mod:      return b.CreateFSub(x, b.CreateFMul(quotient(), y));
    case Op::Min:      return b.CreateBinaryIntrinsic(intrinsic::minnum, x, y);
    case Op::Max:      return b.CreateBinaryIntrinsic(intrinsic::maxnum, x, y);
    case Op::Eq:       return b.CreateFCmpOEQ(x, y);
    case Op::Ne:       return b.CreateFCmpUNE(x, y);
    case Op::Lt:       return b.CreateFCmpOLT(x, y);
    case Op::Le:       return b.CreateFCmpOLE(x, y);
    default:           internal_error("no float code for this opcode");
  }
  // clang-format on
}

Value* convert(Emission& e, Type from, Type to, Value* x) {
  llvm::IRBuilder<>& b = e.b;
  llvm::Type* type = x->getType()->getWithNewType(e.lanes.scalar_type(to));
  if (to == Type::U1) {
    return is_float(from) ? b.CreateFCmpUNE(x, float_like(x, 0)) : b.CreateIsNotNull(x);
  }
  if (is_integer(from)) {
    if (is_integer(to)) return b.CreateIntCast(x, type, is_signed(from));
    return is_signed(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
  }
  if (is_float(to)) return b.CreateFPCast(x, type);
  // Narrow types convert through i32 and wrap. An out-of-range result is arbitrary, but not poison.
  if (bit_width(to) < 32) return b.CreateTrunc(convert(e, from, Type::I32, x), type);
  return b.CreateFreeze(is_signed(to) ? b.CreateFPToSI(x, type) : b.CreateFPToUI(x, type));
}

Value* call_math_library(Emission& e, Op op, Type type, ValueList operands) {
  llvm::Type* own = operands.front()->getType();
  if (type == Type::F16) {
    for (Value*& x : operands) x = e.b.CreateFPExt(x, own->getWithNewType(e.b.getFloatTy()));
    return e.b.CreateFPTrunc(call_math_library(e, op, Type::F32, operands), own);
  }
  const bool fast_math = e.m.signature.fast_math;
  const bool inlines_exp = fast_math && e.costs.inlines_exp;
  if (Value* result = inlines_exp ? emit_exponential(e.b, op, operands.front()) : nullptr)
    return result;
  if (own->isVectorTy()) {
    for (Value*& x : operands) x = e.lanes.choose(e.mask, x, float_like(x, kHarmlessOperand));
  }
  const auto call = [&] { return e.hooks.call_math(e, op, type, operands); };
  if (inlines_exp && op == Op::Pow) return emit_power(e.b, operands[0], operands[1], call);
  if (fast_math && type == Type::F32 && (op == Op::Sin || op == Op::Cos))
    return emit_sine(e.b, operands.front(), op == Op::Cos, call);
  return call();
}

Value* compute(Emission& e, Id id, ValueList operands) {
  const Op op = e.m.op(id);
  const Id last = e.m.operands(id).back();
  const Type input = e.m.type(last);
  if (op == Op::Select)
    return e.b.CreateSelect(e.lanes.to_bits(operands[0]), operands[1], operands[2]);
  if (op == Op::Fma) return e.b.CreateFMA(operands[0], operands[1], operands[2]);
  const bool bitwise = op == Op::And || op == Op::Or || op == Op::Xor || op == Op::Not;
  if (input == Type::U1 && !bitwise) {
    for (Value*& operand : operands) operand = e.lanes.to_bits(operand);
  }
  Value* x = operands.front();
  Value* y = operands.back();
  if (op == Op::Cast) return convert(e, input, e.m.type(id), x);
  if (op == Op::BitCast) {
    Value* same =
        e.b.CreateBitCast(x, x->getType()->getWithNewType(e.lanes.scalar_type(e.m.type(id))));
    return is_float(input) ? e.hooks.adapt_float_bits(e, same) : same;
  }
  if (is_library_call(op)) return call_math_library(e, op, input, operands);
  if (is_float(input)) return float_operation(e, op, input, x, y);
  if (op == Op::Div || op == Op::Rem || op == Op::FloorDiv || op == Op::Mod) {
    // Unsigned division by a constant needs fewer instructions.
    const bool is_non_negative = e.m.integer(last) > 0 && upper_bound(e.m, e.m.operand(id, 0));
    const Type as = !is_non_negative ? input : input == Type::I32 ? Type::U32 : Type::U64;
    return divide(e, op, as, x, y, e.m.integer(last));
  }
  return integer_operation(e, op, input, x, y);
}

}  // namespace

Value* TaskHooks::fast_quotient(Emission& e, Value* x, Value* y) { return e.b.CreateFDiv(x, y); }

Value* TaskHooks::fast_sqrt(Emission& e, Value* x) {
  return e.b.CreateUnaryIntrinsic(intrinsic::sqrt, x);
}

Value* float_like(Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

std::string c_name_of(Op op, Type type) {
  return std::string(info(op).name) + (type == Type::F32 ? "f" : "");
}

llvm::FunctionType* type_of_math_function(const ValueList& operands) {
  llvm::Type* type = operands.front()->getType();
  return llvm::FunctionType::get(type, llvm::SmallVector<llvm::Type*, 2>(operands.size(), type),
                                 false);
}

Value* call_math_function(llvm::IRBuilder<>& b, const std::string& symbol,
                          const ValueList& operands) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  llvm::CallInst* call =
      b.CreateCall(module.getOrInsertFunction(symbol, type_of_math_function(operands)), operands);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  // Otherwise LLVM folds constant calls with its own implementation, which rounds differently.
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  return call;
}

void emit_pure(Emission& e, Id id) {
  const auto operands_as = [&](bool scalars) {
    ValueList values;
    for (const Id operand : e.m.operands(id)) {
      const bool is_uniform_condition =
          e.m.op(id) == Op::Select && values.empty() && e.variance.is_uniform(operand);
      values.push_back(scalars || is_uniform_condition ? e.scalar(operand) : e.vector(operand));
    }
    return values;
  };
  const bool uniform = e.variance.is_uniform(id);
  e.define(id, e.lanes.from_bits(compute(e, id, operands_as(uniform))));
  if (!uniform && e.variance.stride(id)) e.define_first_lane(id, compute(e, id, operands_as(true)));
}

Value* emit_combine(Emission& e, Op combine, Type type, Value* left, Value* right) {
  return is_float(type) ? float_operation(e, combine, type, left, right)
                        : integer_operation(e, combine, type, left, right);
}

Value* combine_lanes(Emission& e, Op combine, Type type, Value* vector) {
  if (e.lanes.width() == 1) return vector;
  for (int half = e.lanes.width() / 2; half > 0; half /= 2) {
    Value* low = slice(e.b, vector, 0, half);
    vector = emit_combine(e, combine, type, low, slice(e.b, vector, half, half));
  }
  return e.b.CreateExtractElement(vector, std::uint64_t{0});
}

}  // namespace taichi_like::codegen
