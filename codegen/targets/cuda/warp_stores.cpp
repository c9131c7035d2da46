#include "codegen/targets/cuda/warp_stores.h"

#include <algorithm>

#include "codegen/analysis/cooperation.h"
#include "codegen/llvm/memory.h"
#include "codegen/targets/cuda/costs.h"
#include "codegen/targets/cuda/thread_block.h"

namespace taichi_like::codegen::cuda {

using namespace ir;

WarpStores::WarpStores(Emission& e) : e_(e) {
  if (e.task.loop == kNoId || e.lanes.width() != 1) return;
  const Module& m = e.m;
  if (is_cooperative(m, e.task.loop)) return;  // its shared memory is reserved for the user
  const Variance across_threads(m, e.task.loop);
  for (Id id = e.task.loop; id < m[e.task.loop].ref; ++id) {
    if (m.op(id) != Op::Store || bit_width(m.type(id)) < 32) continue;
    const std::uint32_t bytes = m[id].count * byte_size(m.type(id));
    const bool is_packed = m.buffer(m[id].ref).component_stride == 1 &&
                           across_threads.stride(m.operand(id, 0)) == m[id].count;
    if (!is_packed || bytes < kMinStagedElementBytes ||
        bytes * e.task.block_size > kMaxStagingBytes ||
        Place::of(e, id).front().alignment() >= bytes) {
      continue;
    }
    stores_.insert(id);
    bytes_per_thread_ = std::max(bytes_per_thread_, bytes);
  }
  if (stores_.empty()) return;
  staging_ =
      shared_array(e, e.b.getInt64Ty(), llvm::divideCeil(bytes_per_thread_ * e.task.block_size, 8));
}

void WarpStores::emit(Id store) {
  namespace intrinsic = llvm::Intrinsic;
  llvm::IRBuilder<>& b = e_.b;
  const Place place = Place::of(e_, store).front();
  const ValueList values = place.operands(true);
  llvm::Type* type = values.front()->getType();
  Value* thread = thread_in_block(b);
  Value* lane = b.CreateURem(thread, b.getInt32(kWarpSize));
  Value* own = b.CreateMul(lane, b.getInt32(place.count()));

  // Converged threads may be in different iterations of a loop, so compare their offsets.
  Value* whole_warp = b.getInt32(~0U);
  Value* present = b.CreateIntrinsic(intrinsic::nvvm_activemask, {});
  Value* start = b.CreateSub(b.CreateTrunc(e_.scalar(place.offset()), b.getInt32Ty()), own);
  Value* first = b.CreateIntrinsic(intrinsic::nvvm_shfl_sync_idx_i32, {},
                                   {present, start, b.getInt32(0), b.getInt32(kWarpSize - 1)});
  Value* agreed = b.CreateIntrinsic(intrinsic::nvvm_vote_ballot_sync, {},
                                    {present, b.CreateICmpEQ(start, first)});

  const auto wait_for_warp = [&] {
    b.CreateIntrinsic(intrinsic::nvvm_bar_warp_sync, {}, {whole_warp});
  };
  const auto together = [&] {
    Value* rows = b.CreatePtrAdd(
        staging_, b.CreateMul(b.CreateSub(thread, lane), b.getInt32(bytes_per_thread_)));
    Value* mine = b.CreateGEP(type, rows, own);
    for (int k = 0; k < place.count(); ++k) b.CreateStore(values[k], place.displaced(mine, k));
    wait_for_warp();
    Value* source = b.CreateGEP(type, rows, lane);
    Value* target = b.CreateGEP(type, place.address(), b.CreateSub(lane, own));
    for (std::int64_t k = 0; k < place.count(); ++k) {
      Value* value = b.CreateLoad(type, place.displaced(source, k * kWarpSize));
      e_.tag(b.CreateStore(value, place.displaced(target, k * kWarpSize)), place.buffer());
    }
    wait_for_warp();
    return ValueList{};
  };
  branch(b, b.CreateICmpEQ(agreed, whole_warp), together, [&] {
    place.store_scalars(values);
    return ValueList{};
  });
}

}  // namespace taichi_like::codegen::cuda
