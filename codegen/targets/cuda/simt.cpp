// Threads past the end of a loop's range exit at once, and the hardware then leaves them out of
// barriers and masks. So no barrier here has the "aligned" form, which needs whole warps.
#include "codegen/targets/cuda/simt.h"

#include "codegen/analysis/cooperation.h"
#include "codegen/errors.h"
#include "codegen/ir/simt.h"
#include "codegen/targets/cuda/thread_block.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;
namespace intrinsic = llvm::Intrinsic;

// Returns an i32 or an i1, if the kind has a result.
Value* operation(llvm::IRBuilder<>& b, SimtKind kind, const ValueList& x) {
  const auto call = [&](intrinsic::ID which, llvm::ArrayRef<Value*> operands = {}) {
    return b.CreateIntrinsic(which, {}, operands);
  };
  const auto reduce = [&](intrinsic::ID which) {
    return call(which, {b.getInt32(0), b.CreateIsNotNull(x[0])});
  };
  const auto vote = [&](intrinsic::ID which) {
    return call(which, {x[0], b.CreateIsNotNull(x[1])});
  };
  const auto shuffle = [&](intrinsic::ID which, int furthest_lane) {
    return call(which, {x[0], x[1], x[2], b.getInt32(furthest_lane)});
  };
  // clang-format off
  switch (kind) {
    case SimtKind::ThreadInBlock: return thread_in_block(b);
    case SimtKind::ThreadInGrid: {
      Value* block = call(intrinsic::nvvm_read_ptx_sreg_ctaid_x);
      Value* first = b.CreateMul(block, call(intrinsic::nvvm_read_ptx_sreg_ntid_x));
      return b.CreateAdd(first, thread_in_block(b));
    }
    case SimtKind::ActiveMask:  return call(intrinsic::nvvm_activemask);
    case SimtKind::BlockSync:   wait_for_live_threads(b); return nullptr;
    case SimtKind::BlockAll:    return reduce(intrinsic::nvvm_barrier_cta_red_and_all);
    case SimtKind::BlockAny:    return reduce(intrinsic::nvvm_barrier_cta_red_or_all);
    case SimtKind::BlockCount:  return reduce(intrinsic::nvvm_barrier_cta_red_popc_all);
    case SimtKind::BlockFence:  return call(intrinsic::nvvm_membar_cta);
    case SimtKind::GridFence:   return call(intrinsic::nvvm_membar_gl);
    case SimtKind::WarpSync:    return call(intrinsic::nvvm_bar_warp_sync, x);
    case SimtKind::WarpAll:     return vote(intrinsic::nvvm_vote_all_sync);
    case SimtKind::WarpAny:     return vote(intrinsic::nvvm_vote_any_sync);
    case SimtKind::WarpUniform: return vote(intrinsic::nvvm_vote_uni_sync);
    case SimtKind::Ballot:      return vote(intrinsic::nvvm_vote_ballot_sync);
    case SimtKind::MatchAny:    return call(intrinsic::nvvm_match_any_sync_i32, x);
    case SimtKind::MatchAll:
      return b.CreateExtractValue(call(intrinsic::nvvm_match_all_sync_i32p, x), 0);
    case SimtKind::Shuffle:     return shuffle(intrinsic::nvvm_shfl_sync_idx_i32, kWarpSize - 1);
    case SimtKind::ShuffleUp:   return shuffle(intrinsic::nvvm_shfl_sync_up_i32, 0);
    case SimtKind::ShuffleDown: return shuffle(intrinsic::nvvm_shfl_sync_down_i32, kWarpSize - 1);
    case SimtKind::ShuffleXor:  return shuffle(intrinsic::nvvm_shfl_sync_bfly_i32, kWarpSize - 1);
  }
  // clang-format on
  internal_error("a kind of simt instruction is unknown");
}

}  // namespace

void emit_simt(Emission& e, Id id) {
  ensure(e.lanes.width() == 1, "simt needs one iteration to a GPU thread");
  ValueList operands;
  for (const Id operand : e.m.operands(id)) operands.push_back(e.scalar(operand));
  Value* result = operation(e.b, e.m.simt_kind(id), operands);
  if (e.m.type(id) != Type::Void) e.define(id, e.b.CreateZExt(result, e.b.getInt32Ty()));
}

void wait_for_live_threads(llvm::IRBuilder<>& b) {
  b.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_all, {}, {b.getInt32(0)});
}

// Uses dynamic shared memory, since static shared memory is limited to 48 KiB.
Value* shared_array_base(Emission& e, BufferId buffer) {
  constexpr const char* kName = "shared_arrays";
  llvm::Constant* memory = e.unit.module.getNamedGlobal(kName);
  if (memory == nullptr) {
    auto* declared =
        new llvm::GlobalVariable(e.unit.module, llvm::ArrayType::get(e.b.getInt8Ty(), 0), false,
                                 llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                 llvm::GlobalValue::NotThreadLocal, kSharedAddressSpace);
    declared->setAlignment(llvm::Align(kAlignedBytes));
    memory = declared;
  }
  const std::int64_t offset = SharedLayout(e.m, e.task.task).offsets.at(buffer);
  return llvm::ConstantExpr::getGetElementPtr(e.b.getInt8Ty(), memory, e.b.getInt64(offset));
}

}  // namespace taichi_like::codegen::cuda
