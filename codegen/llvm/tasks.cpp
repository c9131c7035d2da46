#include "codegen/llvm/tasks.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <span>
#include <string>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/row_walks.h"
#include "codegen/llvm/interruptions.h"
#include "codegen/llvm/optimiser.h"
#include "codegen/llvm/random_key.h"
#include "codegen/llvm/regions.h"
#include "codegen/llvm/reports.h"
#include "codegen/llvm/simt.h"
#include "codegen/llvm/turns.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// A shorter body is emitted twice, for full vectors and for the last of a row. A longer one would
// take too long to compile, and spends little of its time on masks.
constexpr Id kMaxDuplicatedBody = 200;

llvm::Function* declare(const Unit& unit, std::size_t index, llvm::FunctionType* type) {
  auto* function = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage,
                                          unit.plan.symbols[index], unit.module);
  function->setDoesNotThrow();
  return function;
}

// The length of one axis of the task's loop, as an i64.
Value* extent_of(Emission& e, std::size_t axis) {
  const auto bound = [&](std::size_t k) {
    return e.b.CreateSExt(e.scalar(e.m.operand(e.task.loop, (2 * axis) + k)), e.b.getInt64Ty());
  };
  Value* begin = bound(0);
  Value* end = bound(1);
  return e.b.CreateSelect(e.b.CreateICmpSLT(begin, end), e.b.CreateSub(end, begin),
                          e.b.getInt64(0));
}

// How many iterations each lane is ahead of the first.
Value* lane_offsets(Emission& e, llvm::Type* type) {
  return e.b.CreateMul(e.lanes.iota(type),
                       e.lanes.splat(llvm::ConstantInt::get(type, e.task.block_size)));
}

// The lanes that have one of the `left` iterations that remain.
Value* tail_mask(Emission& e, Value* left) {
  Value* enough =
      llvm::ConstantInt::get(left->getType(), std::uint64_t{e.task.block_size} * e.lanes.width());
  left = e.b.CreateTrunc(e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, left, enough),
                         e.b.getInt32Ty());
  return e.lanes.from_bits(
      e.b.CreateICmpSLT(lane_offsets(e, left->getType()), e.lanes.splat(left)));
}

// Sets the index on one axis from the distance to its beginning.
void set_index(Emission& e, std::size_t axis, Value* distance) {
  const Id index = Module::argument(e.task.loop, axis);
  Value* begin = e.scalar(e.m.operand(e.task.loop, 2 * axis));
  Value* first = e.b.CreateAdd(begin, e.b.CreateZExtOrTrunc(distance, begin->getType()));
  e.define_first_lane(index, first);
  if (e.variance.is_uniform(index)) return;
  e.define(index, e.b.CreateAdd(e.lanes.splat(first), lane_offsets(e, first->getType())));
}

// Units are vectors, counted row by row; the last of a row may be partly filled.
class CpuLoop {
 public:
  CpuLoop(Emission& e, RegionEmitter& regions) : e_(e), b_(e.b), regions_(regions) {
    const std::size_t rank = e.m.rank(e.task.loop);
    for (std::size_t axis = 0; axis < rank; ++axis) extents_.push_back(extent_of(e, axis));
    width_ = b_.getInt64(e.lanes.width());
    per_row_ =
        b_.CreateUDiv(b_.CreateAdd(extents_.back(), b_.getInt64(e.lanes.width() - 1)), width_);
    units_ = per_row_;
    for (std::size_t axis = 0; axis + 1 < rank; ++axis)
      units_ = b_.CreateMul(units_, extents_[axis]);
  }

  Value* units() const { return units_; }

  void run(Value* begin, Value* end) {
    if (extents_.size() == 1) return run_row(begin, end);
    // An empty loop has no units, but LLVM must not see a division by a constant zero.
    Value* divisor = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, per_row_, b_.getInt64(1));
    Value* first_row = b_.CreateUDiv(begin, divisor);
    Value* last_row = b_.CreateUDiv(b_.CreateSub(end, b_.getInt64(1)), divisor);
    count(b_, first_row, b_.CreateAdd(last_row, b_.getInt64(1)), b_.getInt64(1), [&](Value* row) {
      Value* rest = row;
      for (std::size_t axis = extents_.size() - 2; axis > 0; --axis) {
        set_index(e_, axis, b_.CreateURem(rest, extents_[axis]));
        rest = b_.CreateUDiv(rest, extents_[axis]);
      }
      set_index(e_, 0, rest);
      row_start_ = b_.CreateMul(row, extents_.back());
      if (per_row_ == b_.getInt64(1)) return run_row(b_.getInt64(0), per_row_);
      Value* skipped = b_.CreateMul(row, per_row_);
      Value* from = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, b_.CreateSub(begin, skipped),
                                             b_.getInt64(0));
      run_row(from, b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, b_.CreateSub(end, skipped),
                                             per_row_));
    });
  }

 private:
  void run_row(Value* begin, Value* end) {
    const Id loop = e_.task.loop;
    const auto row = constant_extent(e_.m, loop, extents_.size() - 1);
    const int width = e_.lanes.width();
    if (width == 1 || (row && *row % width == 0)) return run_vectors(begin, end, false);
    const bool is_split =
        has_op(e_.m, loop, Op::Every);  // full vectors have their own copy already
    if (is_split || hot_length(e_.m, loop) > kMaxDuplicatedBody || (row && *row < width)) {
      return run_vectors(begin, end, true);
    }
    Value* full = b_.CreateUDiv(extents_.back(), width_);
    run_vectors(begin, b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, end, full), false);
    when(b_, b_.CreateICmpSGT(end, full), [&] { run_vector(full, true); });
  }

  void run_vectors(Value* begin, Value* end, bool masked) {
    count(b_, begin, end, b_.getInt64(1), [&](Value* unit) { run_vector(unit, masked); });
  }

  void run_vector(Value* unit, bool masked) {
    Value* distance = b_.CreateNSWMul(unit, width_);
    set_index(e_, extents_.size() - 1, distance);
    e_.position = b_.CreateAdd(row_start_, distance);
    e_.mask = masked ? tail_mask(e_, b_.CreateSub(extents_.back(), distance)) : nullptr;
    if (e_.m.plan(e_.task.task).turns) return emit_in_turns(e_, regions_);
    regions_.emit(e_.m.first_region(e_.task.loop));
    if (has_op(e_.m, e_.task.loop, Op::For)) poll_in(e_, e_.task.loop);
  }

  Emission& e_;
  llvm::IRBuilder<>& b_;
  RegionEmitter& regions_;
  ValueList extents_;
  Value* width_;
  Value* per_row_;
  Value* units_;
  Value* row_start_ = b_.getInt64(0);  // in iterations
};

void emit_gpu_loop(Emission& e, RegionEmitter& regions) {
  llvm::IRBuilder<>& b = e.b;
  const bool narrow = constant_trips(e.m, e.task.loop).value_or(kSmallSpan) < kSmallSpan;
  llvm::Type* type = narrow ? b.getInt32Ty() : b.getInt64Ty();
  const auto read = [&](llvm::Intrinsic::ID which) {
    return b.CreateZExt(b.CreateIntrinsic(which, {}), type);
  };
  const auto iterations_in = [&](Value* blocks) {
    Value* each = e.task.any_block ? read(llvm::Intrinsic::nvvm_read_ptx_sreg_ntid_x)
                                   : llvm::ConstantInt::get(type, e.task.block_iterations);
    return b.CreateMul(blocks, each, "", true, true);
  };
  Value* block_start = iterations_in(read(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x));
  Value* thread =
      b.CreateAdd(block_start, read(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x), "", true, true);
  Value* trips = b.CreateTrunc(extent_of(e, 0), type);
  const auto body = [&](Value* mask) {
    e.mask = mask;
    regions.emit(e.m.first_region(e.task.loop));
    return ValueList{};
  };
  const auto known = constant_trips(e.m, e.task.loop);
  const auto iteration = [&](Value* number) {
    // A block's next round must not overwrite shared arrays that its last round still reads.
    if (e.task.strides && SharedLayout(e.m, e.task.task).bytes > 0) wait_for_live_threads(b);
    set_index(e, 0, number);
    if (e.lanes.width() == 1 || (known && *known % e.task.block_iterations == 0))
      return void(body(nullptr));
    Value* left = b.CreateSub(trips, number);
    Value* last_lane = llvm::ConstantInt::get(type, e.task.block_iterations - e.task.block_size);
    branch(
        b, b.CreateICmpSGT(left, last_lane), [&] { return body(nullptr); },
        [&] { return body(tail_mask(e, left)); });
  };
  if (e.task.strides) {
    count(b, thread, trips, iterations_in(read(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x)),
          iteration);
  } else {
    when(b, b.CreateICmpSLT(thread, trips), [&] { iteration(thread); });
  }
}

// Emits a serial task, or what comes before a parallel one's loop.
void emit_prologue(Emission& e, RegionEmitter& regions) {
  const Range body = e.m.first_region(e.task.task);
  regions.emit({body.begin, e.task.loop == kNoId ? body.end : e.task.loop});
}

bool has_f16(const Module& m, Id task) {
  const auto inside = std::span(m.instructions).subspan(task, m[task].ref - task);
  return std::ranges::any_of(inside, [&](const Instruction& at) { return at.type == Type::F16; });
}

}  // namespace

void emit_cpu_task(const Unit& unit, std::size_t index) {
  llvm::IRBuilder<> types(unit.module.getContext());
  llvm::Function* function = declare(
      unit, index,
      llvm::FunctionType::get(
          types.getInt64Ty(),
          {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy()}, false));
  function->addFnAttr("prefer-vector-width", "512");
  function->addFnAttr("probe-stack", "inline-asm");
  function->addFnAttr("reciprocal-estimates", "none");
  // Without one, LLVM cannot align its spills, and a vector that straddles two pages is very slow.
  function->addFnAttr("frame-pointer", "all");

  Emission e(unit, unit.plan.tasks[index], function);
  const Id task = e.task.task;
  if (e.lanes.width() == 1 && unit.target.vector_bytes > 0 && suits_loop_passes(e.m, task) &&
      has_walking_loop(e.m, task)) {
    function->addFnAttr(kVectorLoopsAttribute);
  }
  reserve_fault(e);
  allow_interruptions(e);
  RegionEmitter regions(e);
  emit_prologue(e, regions);
  Value* units = e.b.getInt64(0);
  if (e.task.loop != kNoId) {
    CpuLoop loop(e, regions);
    units = loop.units();
    Value* begin = function->getArg(1);
    Value* end = function->getArg(2);
    when(e.b, e.b.CreateICmpSGE(begin, end), [&] {
      e.b.CreateRet(units);
      e.b.SetInsertPoint(new_block(e.b, "returned"));
    });
    loop.run(begin, end);
  }
  regions.finish();
  post_fault(e);
  e.b.CreateRet(units);
}

void emit_gpu_task(const Unit& unit, std::size_t index) {
  llvm::LLVMContext& context = unit.module.getContext();
  llvm::IRBuilder<> types(context);
  llvm::Function* function =
      declare(unit, index, llvm::FunctionType::get(types.getVoidTy(), {types.getPtrTy()}, false));
  const TaskLaunch& task = unit.plan.tasks[index];
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->addParamAttr(
      0, llvm::Attribute::getWithByValType(
             context, llvm::ArrayType::get(types.getInt64Ty(), unit.plan.layout.size())));
  function->addParamAttr(
      0, llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(abi::Word))));
  function->addFnAttr("nvvm.maxntid", std::to_string(task.block_size));
  // Without it, NVIDIA's assembler saves registers by making loads wait for each other.
  function->addFnAttr("nvvm.minctasm", "1");
  // LLVM would flush f16 as well, and so lose all numbers below 6e-5.
  if (unit.m.signature.fast_math && !has_f16(unit.m, task.task))
    function->addFnAttr("denormal-fp-math-f32", "preserve-sign");

  Emission e(unit, task, function);
  emit_random_key(e);
  RegionEmitter regions(e);
  emit_prologue(e, regions);
  if (task.loop != kNoId) emit_gpu_loop(e, regions);
  regions.finish();
  e.b.CreateRetVoid();
}

}  // namespace taichi_like::codegen
