// A divergent loop runs while any lane is live. Carried values are not blended, which keeps blends
// off the critical path. Instead, each iteration copies the live lanes' results to separate
// vectors, so a lane keeps the values that it had when it exited.
#include "codegen/llvm/loops.h"

#include <algorithm>
#include <vector>

#include "codegen/analysis/operands.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/stragglers.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class LoopEmitter {
 public:
  LoopEmitter(Emission& e, RegionEmitter& regions, Id loop)
      : e_(e),
        m_(e.m),
        b_(e.b),
        regions_(regions),
        loop_(loop),
        counted_(m_.op(loop) == Op::For),
        diverges_(e.variance.diverges(loop)),
        first_carried_(Module::argument(loop, m_.rank(loop))),
        before_(b_.GetInsertBlock()),
        head_(new_block(b_, "loop")) {
    for (Id k = 0; k < m_[loop].count; ++k) {
      leaving_.push_back(counted_ ? first_carried_ + k
                                  : m_.operand(m_.first_region(loop).end, k + 1));
    }
  }

  void run(const LoopState& start) {
    Value* const outer = e_.mask;
    open_phis(start);
    b_.CreateBr(head_);
    b_.SetInsertPoint(head_);
    define_arguments();
    join_live_parts();
    if (!counted_) regions_.emit(m_.first_region(loop_));
    ValueList results = blend_results();
    Value* continues = decide();
    llvm::BasicBlock* body = new_block(b_, "body");
    llvm::BasicBlock* after = new_block(b_, "left");
    llvm::BasicBlock* decided = b_.GetInsertBlock();
    b_.CreateCondBr(continues, body, after);

    b_.SetInsertPoint(body);
    join_live_parts();
    regions_.emit(counted_ ? m_.first_region(loop_) : m_.second_region(loop_));
    e_.hooks.poll(e_, loop_);
    const LoopState following = close_phis(results);
    if (const int most = diverges_ ? most_stragglers(e_, loop_) : 0; most > 0) {
      llvm::BasicBlock* few = new_block(b_, "few");
      Value* live = b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, e_.lanes.packed(e_.mask));
      b_.CreateCondBr(b_.CreateICmpULE(live, b_.getInt32(most)), few, head_);
      b_.SetInsertPoint(few);
      const ValueList finished = finish_stragglers(e_, loop_, following, results);
      b_.CreateBr(after);
      for (std::size_t k = 0; k < results.size(); ++k) {
        llvm::PHINode* phi = llvm::PHINode::Create(results[k]->getType(), 2, "", after);
        phi->addIncoming(results[k], decided);
        next(phi, finished[k]);
        results[k] = phi;
      }
    } else {
      b_.CreateBr(head_);
    }

    b_.SetInsertPoint(after);
    e_.mask = outer;
    e_.define_results(loop_, results);
  }

 private:
  llvm::PHINode* carry(Value* initial) const {
    llvm::PHINode* phi = llvm::PHINode::Create(initial->getType(), 2, "", head_);
    phi->addIncoming(initial, before_);
    return phi;
  }

  void next(llvm::PHINode* phi, Value* value) const {
    phi->addIncoming(value, b_.GetInsertBlock());
  }

  // Whether result k is a uniform counter. Each lane then counts its own iterations, with no blend.
  bool counts_iterations(std::size_t k) const {
    const Id carried = first_carried_ + k;
    const Shifted following = peel(m_, m_.operand(m_[loop_].ref, k));
    return leaving_[k] == carried && e_.variance.is_uniform(carried) && following.root == carried &&
           following.offset == 1;
  }

  void open_phis(const LoopState& start) {
    const Lanes& lanes = e_.lanes;
    const ValueList& inits = start.carried;
    for (std::size_t k = 0; k < inits.size(); ++k) {
      carried_.push_back(carry(inits[k]));
      if (!diverges_) continue;
      Value* initial = counts_iterations(k) ? inits[k] : lanes.constant({m_.type(leaving_[k]), 0});
      kept_.push_back(carry(lanes.splat(initial)));
    }
    if (counted_) {
      const Id index = Module::argument(loop_, 0);
      const Id begin = m_.operand(loop_, 0);
      counters_.push_back(carry(start.index));
      if (e_.variance.stride(index).value_or(0) != 0) counters_.push_back(carry(e_.scalar(begin)));
    }
    if (!diverges_) return;
    for (Value* part : parts_of(e_.mask == nullptr ? lanes.all_lanes() : e_.mask))
      live_.push_back(carry(part));
    live_parts_.assign(live_.begin(), live_.end());
  }

  // Splits the mask of a loop that is two vectors wide, so that each half has its own mask
  // register. Joining and splitting those in every iteration would compete with arithmetic for
  // ports.
  ValueList parts_of(Value* truth) const {
    const int width = e_.lanes.width();
    const auto is_wide = [&](Id id) { return m_.type(id) == Type::F64; };
    const int bytes = std::ranges::any_of(leaving_, is_wide) ? 8 : 4;
    if (!e_.capabilities.simd_lanes || !e_.lanes.has_mask_registers() ||
        width * bytes <= e_.capabilities.vector_bytes)
      return {truth};
    return {slice(b_, truth, 0, width / 2), slice(b_, truth, width / 2, width / 2)};
  }

  // Repeated in each basic block, so that LLVM can fold the join into its uses.
  void join_live_parts() {
    if (diverges_) e_.mask = concatenate(b_, live_parts_);
  }

  void keep_live(Value* truth) {
    const ValueList parts = parts_of(truth);
    for (std::size_t k = 0; k < parts.size(); ++k)
      live_parts_[k] = b_.CreateAnd(live_parts_[k], parts[k]);
  }

  Value* any_live() const {
    if (live_parts_.size() == 1) return e_.lanes.any(live_parts_.front());
    Value* either = b_.CreateOr(live_parts_.front(), live_parts_.back());
    return b_.CreateIsNotNull(b_.CreateBitCast(either, b_.getIntNTy(length_of(either))));
  }

  void define_arguments() {
    for (std::size_t k = 0; k < carried_.size(); ++k) e_.define(first_carried_ + k, carried_[k]);
    if (counted_) e_.define(Module::argument(loop_, 0), counters_.front());
    if (counters_.size() == 2) e_.define_first_lane(Module::argument(loop_, 0), counters_.back());
  }

  ValueList blend_results() {
    ValueList results = e_.shaped_for(leaving_, m_.result(loop_, 0));
    for (std::size_t k = 0; k < kept_.size(); ++k) {
      results[k] = counts_iterations(k) ? kept_[k] : e_.lanes.choose(e_.mask, results[k], kept_[k]);
    }
    return results;
  }

  // Narrows the mask by a condition's varying terms. Returns the conjunction of its uniform ones.
  Value* narrow(Id condition) {
    if (e_.variance.is_uniform(condition)) return e_.scalar(condition);
    Value* uniform = b_.getTrue();
    for (const Id term : terms_of(m_, condition)) {
      if (e_.variance.is_uniform(term)) {
        uniform = b_.CreateAnd(e_.scalar(term), uniform);
      } else {
        keep_live(e_.vector(term));
      }
    }
    return uniform;
  }

  // Updates the mask, and returns whether the body runs again.
  Value* decide() {
    Value* uniform = b_.getTrue();
    if (counted_) {
      const auto shaped = [&](Id id) { return diverges_ ? e_.vector(id) : e_.scalar(id); };
      Value* index = shaped(Module::argument(loop_, 0));
      Value* inside = b_.CreateICmpSLT(index, shaped(m_.operand(loop_, 1)));
      if (!diverges_) return inside;
      keep_live(e_.lanes.from_bits(inside));
    } else {
      uniform = narrow(m_.operand(m_.first_region(loop_).end, 0));
    }
    return diverges_ ? b_.CreateAnd(any_live(), uniform) : uniform;
  }

  Value* one_more_where_live(Value* counts) const {
    // Outside a mask register, a true lane is -1.
    if (!e_.lanes.has_mask_registers())
      return b_.CreateSub(counts, b_.CreateSExtOrTrunc(e_.mask, counts->getType()));
    Value* one = llvm::ConstantInt::get(counts->getType(), 1);
    return e_.lanes.choose(e_.mask, b_.CreateAdd(counts, one), counts);
  }

  LoopState close_phis(const ValueList& results) {
    const ValueList nexts = e_.shaped_for(m_.operands(m_[loop_].ref), first_carried_);
    for (std::size_t k = 0; k < nexts.size(); ++k) next(carried_[k], nexts[k]);
    for (std::size_t k = 0; k < kept_.size(); ++k) {
      next(kept_[k], counts_iterations(k) ? one_more_where_live(results[k]) : results[k]);
    }
    for (llvm::PHINode* counter : counters_) {
      Value* one = llvm::ConstantInt::get(counter->getType(), 1);
      // A scalar index is reloaded from its stack slot, since the body may make a recursive call.
      Value* now =
          counter->getType()->isVectorTy() ? counter : e_.scalar(Module::argument(loop_, 0));
      next(counter, b_.CreateAdd(now, one, "", /*HasNUW=*/false, /*HasNSW=*/!diverges_));
    }
    for (std::size_t k = 0; k < live_.size(); ++k) next(live_[k], live_parts_[k]);
    return {nexts, counted_ ? counters_.front()->getIncomingValue(1) : nullptr};
  }

  Emission& e_;
  const Module& m_;
  llvm::IRBuilder<>& b_;
  RegionEmitter& regions_;
  Id loop_;
  bool counted_;
  bool diverges_;
  Id first_carried_;
  Values leaving_;  // the values that become results
  llvm::BasicBlock* before_;
  llvm::BasicBlock* head_;
  std::vector<llvm::PHINode*> carried_;
  std::vector<llvm::PHINode*> counters_;  // a For's index, as a vector or a scalar or both
  std::vector<llvm::PHINode*> kept_;      // the results so far, if it diverges
  std::vector<llvm::PHINode*> live_;      // the mask at the start of an iteration, if it diverges
  ValueList live_parts_;                  // the current mask, narrowed during the iteration
};

}  // namespace

void emit_loop(Emission& e, RegionEmitter& regions, Id loop) {
  const Module& m = e.m;
  LoopState start{e.shaped_for(m.inits(loop), Module::argument(loop, m.rank(loop)))};
  if (m.op(loop) == Op::For)
    start.index = e.shaped_like(Module::argument(loop, 0), m.operand(loop, 0));
  resume_loop(e, regions, loop, start);
  e.hooks.after_loop(e, loop);
}

void resume_loop(Emission& e, RegionEmitter& regions, Id loop, const LoopState& state) {
  LoopEmitter(e, regions, loop).run(state);
}

}  // namespace taichi_like::codegen
