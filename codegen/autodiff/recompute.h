// The forward half of an adjoint kernel: it recomputes the primal's values, without its side
// effects.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "codegen/autodiff/activity.h"
#include "codegen/autodiff/checkpoints.h"
#include "codegen/autodiff/mark_keeper.h"

namespace taichi_like::codegen {

class Recompute : public MarkKeeper {
 public:
  Recompute(const ir::Module& module, const BufferPairs& gradients);

  // Removes what the adjoint does not use. Throws NotDifferentiable if the adjoint needs a value
  // that cannot be recomputed, such as a random number.
  ir::Module tidy(ir::Module adjoint) const;

  bool is_differentiable = false;  // whether forward mode will differentiate the adjoint

 protected:
  struct Tape {
    Checkpoints checkpoints;
    ir::Id end;       // the end of the loop's index range
    ir::Values last;  // for a While, the values that entered its last, failing test
  };

  void rewrite(ir::Id id) override;
  // Recomputes a region before its backward sweep, and checkpoints the active loops directly in it.
  void record(ir::Range range);
  Tape& tape_of(ir::Id loop) { return tapes_.at(loop); }
  void bind_iteration(ir::Id loop, ir::Id index, ir::Ids carried);
  // Emits one forward iteration, and returns its outgoing loop-carried values.
  ir::Values advance(ir::Id loop, ir::Id index, ir::Ids carried);

  const Activity active;
  // Only the first pass over the top level writes scratch buffers; later recomputation reads them.
  bool fills_scratch = true;

 private:
  void rewrite_access(ir::Id id);
  void record_for(ir::Id loop);
  void record_while(ir::Id loop);
  void bind_lost(ir::Id value, std::string_view cause);

  std::vector<bool> in_parallel_;
  std::map<ir::Id, Tape> tapes_;
  // Why a value cannot be recomputed, by its frame and line.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::string_view> lost_;
};

}  // namespace taichi_like::codegen
