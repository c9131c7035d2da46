// The forward half of an adjoint kernel: it computes the primal's values again, without its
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

  // Drops what the adjoint does not use. Throws NotDifferentiable if it uses a value that cannot be
  // had again.
  ir::Module tidy(ir::Module adjoint) const;

  bool is_differentiable = false;  // forward mode will take the adjoint

 protected:
  struct Tape {
    Checkpoints checkpoints;
    ir::Id end;       // of the loop's indices
    ir::Values last;  // what a While carried into the head that ended it
  };

  void rewrite(ir::Id id) override;
  // Computes a region's values for a backward sweep, so the loops directly in it fill their tapes.
  void record(ir::Range range);
  Tape& tape_of(ir::Id loop) { return tapes_.at(loop); }
  void bind_iteration(ir::Id loop, ir::Id index, ir::Ids carried);
  // Runs one iteration, and gives what it carries out.
  ir::Values advance(ir::Id loop, ir::Id index, ir::Ids carried);

  const Activity active;
  // Scratch memory is filled once, by the first sweep over the top level.
  bool fills_scratch = true;

 private:
  void rewrite_access(ir::Id id);
  void record_for(ir::Id loop);
  void record_while(ir::Id loop);
  void bind_lost(ir::Id value, std::string_view cause);

  std::vector<bool> in_parallel_;
  std::map<ir::Id, Tape> tapes_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::string_view> lost_;  // by frame and line
};

}  // namespace taichi_like::codegen
