#include "codegen/targets/cuda/reductions.h"

#include <utility>

#include "codegen/targets/cuda/thread_block.h"
#include "codegen/targets/cuda/warp_sums.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;

// The value of the thread `distance` further along the warp, moved 32 bits at a time.
Value* shuffle_down(llvm::IRBuilder<>& b, Value* value, int distance) {
  Value* bits = as_integer(b, value);
  Value* wide = b.CreateZExt(bits, b.getInt64Ty());
  Value* moved = b.getInt64(0);
  for (unsigned shift = 0; shift < bits->getType()->getIntegerBitWidth(); shift += 32) {
    Value* half = b.CreateIntrinsic(
        llvm::Intrinsic::nvvm_shfl_sync_down_i32, {},
        {b.getInt32(~0U), b.CreateTrunc(b.CreateLShr(wide, shift), b.getInt32Ty()),
         b.getInt32(distance), b.getInt32(kWarpSize - 1)});
    moved = b.CreateOr(moved, b.CreateShl(b.CreateZExt(half, b.getInt64Ty()), shift));
  }
  return b.CreateBitCast(b.CreateTrunc(moved, bits->getType()), value->getType());
}

}  // namespace

Reductions::Reductions(Emission& e) : e_(e) {
  if (e.lanes.width() == 1 && e.task.loop != kNoId)
    warp_sums_ = find_warp_sums(e.m, e.task.loop, e.unit.uses);
}

// The total ends up in the warp's first thread.
Value* Reductions::across_warp(Id atomic, Value* value) const {
  for (int half = kWarpSize / 2; half > 0; half /= 2)
    value = combine_for(e_, atomic, value, shuffle_down(e_.b, value, half));
  return value;
}

Value* Reductions::across_block(Id atomic, Value* value) {
  llvm::IRBuilder<>& b = e_.b;
  const std::uint32_t warps = e_.task.block_size / kWarpSize;
  std::swap(warp_totals_[0], warp_totals_[1]);
  Value*& totals = warp_totals_[0];
  if (totals == nullptr) totals = shared_array(e_, b.getInt64Ty(), warps);
  Value* identity = identity_for(e_, atomic);
  Value* thread = thread_in_block(b);
  Value* lane = b.CreateURem(thread, b.getInt32(kWarpSize));
  Value* warp_total = across_warp(atomic, value);
  when(b, b.CreateIsNull(lane), [&] {
    b.CreateStore(warp_total, b.CreateGEP(value->getType(), totals,
                                          b.CreateUDiv(thread, b.getInt32(kWarpSize))));
  });
  wait_for_block(b);
  Value* slot = b.CreateGEP(value->getType(), totals, b.CreateURem(lane, b.getInt32(warps)));
  Value* part = b.CreateLoad(value->getType(), slot);
  Value* total =
      across_warp(atomic, b.CreateSelect(b.CreateICmpULT(lane, b.getInt32(warps)), part, identity));
  return b.CreateSelect(b.CreateIsNull(thread), total, identity);
}

void Reductions::emit(Id atomic, Atomics& atomics, BlockTables& tables) const {
  const bool is_in_table = e_.m[atomic].strategy == Strategy::Block;
  const auto each_thread = [&] {
    is_in_table ? tables.add(atomic) : atomics.emit(atomic);
    return ValueList{};
  };
  if (!warp_sums_.contains(atomic)) return void(each_thread());

  // Threads need not run in lockstep, so test that the whole warp is active and has one offset.
  llvm::IRBuilder<>& b = e_.b;
  const Access access = e_.m.access(atomic);
  Value* offset = e_.scalar(access.indices.front());
  Value* everyone = b.getInt32(~0U);
  const auto agree = [&] {
    Value* same = b.CreateICmpEQ(offset, shuffle_down(b, offset, 1));
    return ValueList{b.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_all_sync, {}, {everyone, same})};
  };
  Value* present = b.CreateIntrinsic(llvm::Intrinsic::nvvm_activemask, {});
  Value* together = branch(b, b.CreateICmpEQ(present, everyone), agree, [&] {
                      return ValueList{b.getFalse()};
                    }).front();
  const auto as_one = [&] {
    ValueList totals;
    for (const Id value : access.values) totals.push_back(across_warp(atomic, e_.scalar(value)));
    when(b, b.CreateIsNull(b.CreateURem(thread_in_block(b), b.getInt32(kWarpSize))), [&] {
      if (is_in_table) return tables.add(atomic, offset, totals);
      for (const Place& place : Place::of(e_, atomic)) {
        for (int k = 0; k < place.count(); ++k)
          atomics.update(atomic, place.part(k, 1).address(), totals[place.first() + k]);
      }
    });
    return ValueList{};
  };
  branch(b, together, as_one, each_thread);
}

}  // namespace taichi_like::codegen::cuda
