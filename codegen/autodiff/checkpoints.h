// The tape of one serial loop: the values that it carried into some of its iterations.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// It has a fixed size, lies in locals of the thread, and serves a loop of any length. In base 16,
// iteration 0x235 needs only 0x100, 0x200, 0x210 to 0x230 and 0x231 to 0x235; the backward walk
// runs the others again when it comes to them. That costs one more forward run for each digit of
// the length. A value that the backward walk never uses is dropped as dead code, tape and all.
class Checkpoints {
 public:
  // Gives the values carried out of an iteration, from its index and those carried into it.
  using Advance = std::function<ir::Values(ir::Id index, ir::Ids carried)>;
  // Gives the adjoints of the values carried into an iteration, from those carried out of it.
  using Retreat = std::function<ir::Values(ir::Id index, ir::Ids carried, ir::Ids adjoints)>;

  // Declares the locals. The loop starts at index `begin` with `inits`.
  Checkpoints(ir::Builder& out, ir::Id begin, ir::Values inits, std::optional<std::int64_t> trips);

  // For the start of each iteration of the forward run.
  void save(ir::Id index, ir::Ids carried);
  // Visits the iterations below `end` from the last to the first, and gives the final adjoints.
  ir::Values walk_back(ir::Id end, ir::Ids adjoints, const Advance& advance,
                       const Retreat& retreat);

 private:
  ir::Id add(ir::Id value, std::int64_t constant);
  ir::Id position_of(ir::Id index);
  ir::Id level_of(ir::Id position);
  ir::Id slot_of(ir::Id index);
  ir::Values load(ir::Id index);
  void refill(ir::Id block_end, ir::Id is_filled, const Advance& advance);
  ir::Values walk_block(ir::Id begin, ir::Id end, ir::Ids adjoints, const Retreat& retreat);

  ir::Builder& out_;
  ir::Id begin_;
  ir::Values inits_;
  bool holds_all_;
  ir::Values tapes_;  // a local for each carried value
};

// The arguments of a loop from position `first` on.
ir::Values arguments_of(ir::Id loop, std::size_t first, std::size_t count);

}  // namespace taichi_like::codegen
