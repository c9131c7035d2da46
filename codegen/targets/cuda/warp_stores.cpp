#include "codegen/targets/cuda/warp_stores.h"

#include <algorithm>

#include "codegen/analysis/cooperation.h"
#include "codegen/targets/cuda/costs.h"
#include "codegen/targets/cuda/thread_block.h"

namespace taichi_like::codegen::cuda {

using namespace ir;
namespace intrinsic = llvm::Intrinsic;

namespace {

// A thread's slot holds its element and then its offset. An odd length avoids bank conflicts.
std::uint32_t slot_length(std::uint32_t count) { return (count + 1) | 1; }

}  // namespace

// One store, as the threads that are present make it together.
class WarpStores::Transfer {
 public:
  Transfer(const WarpStores& owner, Id store)
      : e_(owner.e_),
        b_(e_.b),
        place_(Place::of(e_, store).front()),
        type_(e_.lanes.memory_type(e_.m.type(store))),
        values_(place_.operands(true)),
        offset_(e_.scalar(place_.offset())),
        lane_(b_.CreateURem(thread_in_block(b_), b_.getInt32(kWarpSize))),
        present_(b_.CreateIntrinsic(intrinsic::nvvm_activemask, {})),
        slots_(
            b_.CreatePtrAdd(owner.staging_, b_.CreateMul(b_.CreateSub(thread_in_block(b_), lane_),
                                                         b_.getInt32(owner.bytes_per_thread_)))),
        slot_bytes_(owner.bytes_per_thread_) {}

  // Converged threads may be in different iterations of a loop, so compare their offsets.
  Value* is_one_stretch() const {
    Value* start = b_.CreateSub(b_.CreateTrunc(offset_, b_.getInt32Ty()), first_entry());
    Value* first =
        b_.CreateIntrinsic(intrinsic::nvvm_shfl_sync_idx_i32, {},
                           {present_, start, b_.getInt32(0), b_.getInt32(kWarpSize - 1)});
    Value* agreed = b_.CreateIntrinsic(intrinsic::nvvm_vote_ballot_sync, {},
                                       {present_, b_.CreateICmpEQ(start, first)});
    return b_.CreateICmpEQ(agreed, b_.getInt32(~0U));
  }

  Value* has_enough_threads() const {
    return b_.CreateICmpUGE(threads(), b_.getInt32(kMinStagingThreads));
  }

  // The whole warp moves one stretch of memory, 32 scalars at a time.
  ValueList as_one_stretch() const {
    return through(b_.CreateGEP(type_, slots_, first_entry()), [&] {
      Value* near = b_.CreateGEP(type_, slots_, lane_);
      Value* far = b_.CreateGEP(type_, place_.address(), b_.CreateSub(lane_, first_entry()));
      for (std::int64_t k = 0; k < place_.count(); ++k)
        move(place_.displaced(near, k * kWarpSize), place_.displaced(far, k * kWarpSize));
    });
  }

  // The threads deal out the scalars of all 32 slots, and skip those of absent threads. Other
  // threads of the warp may be doing the same meanwhile, so no thread uses another slot.
  ValueList element_by_element() const {
    const auto slot_of = [&](Value* lane) {
      return b_.CreatePtrAdd(slots_, b_.CreateMul(lane, b_.getInt32(slot_bytes_)));
    };
    const auto offset_in = [&](Value* slot) { return place_.displaced(slot, place_.count()); };
    b_.CreateStore(offset_, offset_in(slot_of(lane_)));
    return through(slot_of(lane_), [&] {
      Value* before =
          b_.CreateAnd(present_, b_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_lanemask_lt, {}));
      Value* length = b_.getInt32(place_.count());
      count(b_, b_.CreateUnaryIntrinsic(intrinsic::ctpop, before),
            b_.getInt32(kWarpSize * place_.count()), threads(), [&](Value* entry) {
              Value* owner = b_.CreateUDiv(entry, length);
              Value* component = b_.CreateSub(entry, b_.CreateMul(owner, length));
              when(b_, b_.CreateIsNotNull(b_.CreateAnd(b_.CreateLShr(present_, owner), 1)), [&] {
                Value* offset = b_.CreateLoad(offset_->getType(), offset_in(slot_of(owner)));
                move(b_.CreateGEP(type_, slot_of(owner), component),
                     b_.CreateGEP(type_, place_.address_at(offset), component));
              });
            });
    });
  }

  ValueList directly() const {
    place_.store_scalars(values_);
    return {};
  }

 private:
  Value* threads() const { return b_.CreateUnaryIntrinsic(intrinsic::ctpop, present_); }
  Value* first_entry() const { return b_.CreateMul(lane_, b_.getInt32(place_.count())); }
  void wait() const { b_.CreateIntrinsic(intrinsic::nvvm_bar_warp_sync, {}, {present_}); }

  void move(Value* near, Value* far) const {
    e_.tag(b_.CreateStore(b_.CreateLoad(type_, near), far), place_.buffer());
  }

  // Puts this thread's element at `own`, for the threads to pass on to memory.
  ValueList through(Value* own, llvm::function_ref<void()> pass_on) const {
    for (int k = 0; k < place_.count(); ++k) b_.CreateStore(values_[k], place_.displaced(own, k));
    wait();
    pass_on();
    wait();
    return {};
  }

  Emission& e_;
  llvm::IRBuilder<>& b_;
  Place place_;
  llvm::Type* type_;
  ValueList values_;
  Value* offset_;
  Value* lane_;
  Value* present_;
  Value* slots_;  // of the warp
  std::uint32_t slot_bytes_;
};

WarpStores::WarpStores(Emission& e) : e_(e) {
  const Module& m = e.m;
  const Id loop = e.task.loop;
  // A cooperative loop's shared memory is reserved for the user.
  if (loop == kNoId || e.lanes.width() != 1 || is_cooperative(m, loop)) return;
  const Variance across_threads(m, loop);
  const bool is_bound_by_memory =
      hot_length(m, loop) <= kMaxStagingLoopSize &&
      constant_trips(m, loop).value_or(kMinStagingIterations) >= kMinStagingIterations;
  Id inner_end = loop;
  bool has_doubles = false;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (is_loop(op)) inner_end = std::max(inner_end, m[id].ref);
    if (op != Op::Store || bit_width(m.type(id)) < 32 || m.buffer(m[id].ref).component_stride != 1)
      continue;
    const std::uint32_t bytes = m[id].count * byte_size(m.type(id));
    const std::uint32_t slot_bytes = slot_length(m[id].count) * byte_size(m.type(id));
    const auto stride = across_threads.stride(m.operand(id, 0));
    if (stride == 0 || slot_bytes * e.task.block_size > kMaxStagingBytes ||
        Place::of(e, id).front().alignment() >= bytes)
      continue;
    const bool is_packed = stride == m[id].count && bytes >= kMinStagedElementBytes;
    const bool is_wide = is_bound_by_memory && id > inner_end &&
                         m.type(m.operand(id, 0)) == Type::I32 && bytes >= kMinWideElementBytes;
    if (is_packed) packed_.insert(id);
    if (is_wide) wide_.insert(id);
    if (is_packed || is_wide) bytes_per_thread_ = std::max(bytes_per_thread_, slot_bytes);
    if (takes(id) && bit_width(m.type(id)) == 64) has_doubles = true;
  }
  if (bytes_per_thread_ == 0) return;
  if (has_doubles) bytes_per_thread_ = llvm::alignTo(bytes_per_thread_, sizeof(double));
  staging_ = shared_array(
      e, e.b.getInt64Ty(),
      llvm::divideCeil(bytes_per_thread_ * llvm::alignTo(e.task.block_size, kWarpSize), 8));
}

void WarpStores::emit(Id store) {
  const Transfer transfer(*this, store);
  const auto directly = [&] { return transfer.directly(); };
  const auto at_any_offsets = [&] {
    if (!wide_.contains(store)) return directly();
    return branch(
        e_.b, transfer.has_enough_threads(), [&] { return transfer.element_by_element(); },
        directly);
  };
  if (!packed_.contains(store)) return void(at_any_offsets());
  branch(
      e_.b, transfer.is_one_stretch(), [&] { return transfer.as_one_stretch(); }, at_any_offsets);
}

}  // namespace taichi_like::codegen::cuda
