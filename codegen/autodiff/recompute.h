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

  // The adjoint of a Function is one Function with two modes. Its parameters are whether to run
  // backwards, the primal's, and a seed for each active result. It gives the primal's results, if
  // it runs forwards, and else the adjoints of the active parameters and then those of `imports`.
  struct AdjointFunction {
    ir::Id function;
    ir::Values imports;  // the active values that it uses from outside
    std::vector<ir::Type> results;
  };

  void rewrite(ir::Id id) override;
  // The arguments of a call of an adjoint function. With no seeds, it runs forwards.
  ir::Values adjoint_arguments(ir::Id function, ir::Ids primal, std::optional<ir::Ids> seeds);
  // Recomputes a region before its backward sweep, and checkpoints the active loops directly in it.
  void record(ir::Range range);
  Tape& tape_of(ir::Id loop) { return tapes_.at(loop); }
  void bind_iteration(ir::Id loop, ir::Id index, ir::Ids carried);
  // Emits one forward iteration, and returns its outgoing loop-carried values.
  ir::Values advance(ir::Id loop, ir::Id index, ir::Ids carried);

  const Activity active;
  std::map<ir::Id, AdjointFunction> open_adjoints;  // by their primal
  // Only the first pass over the top level writes scratch buffers; later recomputation reads them.
  bool fills_scratch = true;

 private:
  void rewrite_access(ir::Id id);
  void rewrite_call(ir::Id id);
  void record_for(ir::Id loop);
  void record_while(ir::Id loop);
  void bind_lost(ir::Id value, std::string_view cause);

  std::vector<bool> in_parallel_;
  std::vector<bool> writes_scratch_;  // by function
  std::map<ir::Id, Tape> tapes_;
  // Why a value cannot be recomputed, by its frame and line.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::string_view> lost_;
};

}  // namespace taichi_like::codegen
