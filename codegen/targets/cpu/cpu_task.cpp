#include "codegen/targets/cpu/cpu_task.h"

#include <algorithm>
#include <utility>

#include "codegen/analysis/row_walks.h"
#include "codegen/errors.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/optimiser.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/tasks.h"
#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/cpu/distributed_loop.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

// The parameters of an abi::CpuTask, after the argument block.
enum Parameter : std::uint8_t { kBegin = 1, kEnd, kPrivateCopies };

llvm::Function* declare(const Unit& unit, std::size_t index) {
  llvm::IRBuilder<> types(unit.module.getContext());
  llvm::Function* function = declare_task(
      unit, index,
      llvm::FunctionType::get(
          types.getInt64Ty(),
          {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy()}, false));
  function->addFnAttr("probe-stack", "inline-asm");
  function->addFnAttr("reciprocal-estimates", "none");
  // Without a frame pointer, LLVM cannot align spills. One that straddles two pages is very slow.
  function->addFnAttr("frame-pointer", "all");
  return function;
}

// Whether an inner loop moves whole vectors or matrices, and none has lanes.
bool repeats_wide_accesses(const Module& m, Id task) {
  Id inner_end = task;
  bool found = false;
  for (Id id = task; id < m[task].ref; ++id) {
    if (m.lanes(id).width > 1) return false;
    if (m.op(id) == Op::For || m.op(id) == Op::While) inner_end = std::max(inner_end, m[id].ref);
    found |= id < inner_end && is_access(m.op(id)) && m[id].count > 1;
  }
  return found;
}

// LLVM's vectorisers get short tasks that have no lanes of ours.
void ask_for_vectorisers(llvm::Function& function, Emission& e) {
  const Module& m = e.m;
  const Id task = e.task.task;
  if (e.lanes.width() > 1 || e.capabilities.vector_bytes == 0 || !suits_loop_passes(m, task))
    return;
  if (has_walking_loop(m, task)) function.addFnAttr(kVectorLoopsAttribute);
  // A doubted plan must round as its rival does.
  if (m.signature.fast_math && !m.plan(task).doubted) function.addFnAttr(kRelaxedSumsAttribute);
  e.packs_entries = repeats_wide_accesses(m, task);
  if (e.packs_entries) function.addFnAttr(kVectorEntriesAttribute);
}

// Runs a range of the parallel loop's units. A unit is one vector of iterations. Units are numbered
// row by row, and the last of a row may be a partial vector.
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
        has_op(e_.m, loop, Op::Every);  // split_interiors has already copied the body
    if (is_split || hot_length(e_.m, loop) > kMaxDuplicatedSize || (row && *row < width)) {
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
    if (e_.m.plan(e_.task.task).distributed) return emit_distributed(e_, regions_);
    regions_.emit(e_.m.first_region(e_.task.loop));
    if (has_op(e_.m, e_.task.loop, Op::For)) e_.hooks.poll(e_, e_.task.loop);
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

}  // namespace

CpuTask::CpuTask(const Unit& unit, std::size_t index)
    : function_(declare(unit, index)),
      e_(unit, unit.plan.tasks[index], function_, *this),
      messages_(e_),
      interruptions_(e_),
      prefetcher_(e_) {}

void CpuTask::emit() {
  llvm::IRBuilder<>& b = e_.b;
  ask_for_vectorisers(*function_, e_);
  RegionEmitter regions(e_);
  emit_prologue(e_, regions);
  Value* units = b.getInt64(0);
  if (e_.task.loop != kNoId) {
    CpuLoop loop(e_, regions);
    units = loop.units();
    Value* begin = function_->getArg(kBegin);
    Value* end = function_->getArg(kEnd);
    when(b, b.CreateICmpSGE(begin, end), [&] {
      b.CreateRet(units);
      b.SetInsertPoint(new_block(b, "returned"));
    });
    loop.run(begin, end);
  }
  regions.finish();
  if (e_.has_nontemporal_stores) fence_nontemporal_stores(b);
  messages_.post_kept_fault(e_);
  b.CreateRet(units);
}

Value* CpuTask::call_math(Emission& e, Op op, Type type, const ValueList& operands) {
  return lane_by_lane(e.b, operands, [&](const ValueList& scalars) {
    return call_math_function(e.b, c_name_of(op, type), scalars);
  });
}

Value* CpuTask::base_of(Emission& e, BufferId buffer) {
  ensure(e.m.buffer(buffer).kind == BufferKind::Private, "a CPU has no shared arrays");
  Value* offset = e.word(e.unit.plan.layout.address(buffer), e.b.getInt64Ty());
  return e.at_entry().CreatePtrAdd(function_->getArg(kPrivateCopies), offset);
}

bool CpuTask::intercept(Emission& e, Atomics& /*atomics*/, Id id) {
  if (e.lanes.width() > 1 && is_access(e.m.op(id))) prefetcher_.before(id);
  return false;
}

void CpuTask::post(Emission& e, std::uint32_t message, ValueList words, Value* lane) {
  messages_.post(e, message, std::move(words), lane);
}

}  // namespace taichi_like::codegen::cpu
