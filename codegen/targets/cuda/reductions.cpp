#include "codegen/targets/cuda/reductions.h"

#include <utility>

#include "codegen/targets/cuda/thread_block.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;

// The value of the thread `distance` further along the warp, moved 32 bits at a time.
Value* shuffle_down(llvm::IRBuilder<>& b, Value* value, Value* distance, Value* present) {
  Value* bits = as_integer(b, value);
  Value* wide = b.CreateZExt(bits, b.getInt64Ty());
  Value* moved = b.getInt64(0);
  for (unsigned shift = 0; shift < bits->getType()->getIntegerBitWidth(); shift += 32) {
    Value* half =
        b.CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_down_i32, {},
                          {present, b.CreateTrunc(b.CreateLShr(wide, shift), b.getInt32Ty()),
                           distance, b.getInt32(kWarpSize - 1)});
    moved = b.CreateOr(moved, b.CreateShl(b.CreateZExt(half, b.getInt64Ty()), shift));
  }
  return b.CreateBitCast(b.CreateTrunc(moved, bits->getType()), value->getType());
}

Value* shuffle_down(llvm::IRBuilder<>& b, Value* value, int distance) {
  return shuffle_down(b, value, b.getInt32(distance), b.getInt32(~0U));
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

Reductions::Runs Reductions::find_runs(Id atomic, std::uint32_t longest) const {
  namespace intrinsic = llvm::Intrinsic;
  llvm::IRBuilder<>& b = e_.b;
  Value* offset = e_.scalar(e_.m.access(atomic).indices.front());
  Value* present = b.CreateIntrinsic(intrinsic::nvvm_activemask, {});
  Value* is_same = b.CreateICmpEQ(offset, shuffle_down(b, offset, b.getInt32(1), present));
  // Bit k says that thread k + 1 continues thread k's run.
  Value* links =
      b.CreateAnd(b.CreateIntrinsic(intrinsic::nvvm_vote_ballot_sync, {}, {present, is_same}),
                  b.CreateLShr(present, 1));
  Value* lane = b.CreateURem(thread_in_block(b), b.getInt32(kWarpSize));
  const auto count_ones = [&](intrinsic::ID from_end, Value* bits) {
    return b.CreateBinaryIntrinsic(from_end, b.CreateNot(bits), b.getFalse());
  };
  Value* after = count_ones(intrinsic::cttz, b.CreateLShr(links, lane));
  Value* before =
      count_ones(intrinsic::ctlz,
                 b.CreateShl(b.CreateShl(links, 1), b.CreateSub(b.getInt32(kWarpSize - 1), lane)));
  Value* place = b.CreateURem(before, b.getInt32(longest));
  return {
      present, b.CreateIsNotNull(links), place,
      b.CreateBinaryIntrinsic(intrinsic::umin, after, b.CreateSub(b.getInt32(longest - 1), place))};
}

// The others see what they would if their turns came right after the first thread's.
void Reductions::claim_once(Id atomic, Atomics& atomics) const {
  llvm::IRBuilder<>& b = e_.b;
  const Runs runs = find_runs(atomic, kWarpSize);
  Value* leads = b.CreateIsNull(runs.place);
  const auto claim = [&] {
    atomics.emit(atomic);
    return ValueList{e_.scalar(e_.m.result(atomic, 0))};
  };
  Value* own = branch(b, leads, claim, [&] { return ValueList{b.getInt32(0)}; }).front();
  Value* first = b.CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_up_i32, {},
                                   {runs.present, own, runs.place, b.getInt32(0)});
  Value* later = combine_for(e_, atomic, first, e_.scalar(e_.m.operands(atomic).back()));
  e_.define_results(atomic, {b.CreateSelect(leads, own, later)});
}

// The first thread of each run adds the run's sum. With no runs, this costs one uniform branch.
void Reductions::add_runs(Id atomic, Atomics& atomics) {
  llvm::IRBuilder<>& b = e_.b;
  const Access access = e_.m.access(atomic);
  const Id first = warp_sums_.scattered.at(atomic);
  if (first == atomic) runs_[atomic] = find_runs(atomic, warp_sums_.longest_run);
  const Runs& runs = runs_.at(first);
  ValueList terms;
  for (const Id value : access.values) terms.push_back(e_.scalar(value));
  const auto merge = [&] {
    ValueList sums = terms;
    for (std::uint32_t distance = 1; distance < warp_sums_.longest_run; distance *= 2) {
      Value* reaches = b.CreateICmpUGE(runs.followers, b.getInt32(distance));
      for (Value*& sum : sums) {
        Value* other = shuffle_down(b, sum, b.getInt32(distance), runs.present);
        sum = b.CreateSelect(reaches, combine_for(e_, atomic, sum, other), sum);
      }
    }
    return sums;
  };
  const ValueList sums = branch(b, runs.exist, merge, [&] { return terms; });
  when(b, b.CreateIsNull(runs.place), [&] { atomics.add_instead(atomic, sums); });
}

void Reductions::emit(Id atomic, Atomics& atomics, BlockTables& tables) {
  const bool is_in_table = e_.m[atomic].strategy == Strategy::Block;
  const auto each_thread = [&] {
    is_in_table ? tables.add(atomic) : atomics.emit(atomic);
    return ValueList{};
  };
  if (warp_sums_.claims.contains(atomic)) return claim_once(atomic, atomics);
  if (warp_sums_.scattered.contains(atomic)) return add_runs(atomic, atomics);
  if (!warp_sums_.uniform.contains(atomic)) return void(each_thread());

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
      atomics.add_instead(atomic, totals);
    });
    return ValueList{};
  };
  branch(b, together, as_one, each_thread);
}

}  // namespace taichi_like::codegen::cuda
