// Checkpointing for the adjoint of a serial loop: stores the loop-carried values of some
// iterations, and recomputes the others.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "codegen/ir/builder.h"

namespace taichi_like::codegen {

// The tape is a fixed-size local of the thread, yet serves a loop of any length. At iteration 0x235
// it needs only iterations 0x100, 0x200, 0x210 to 0x230, and 0x231 to 0x235; the backward sweep
// recomputes the others when it reaches them. That costs one more forward run of the loop for each
// further hexadecimal digit of the trip count. The tape of a value that the backward sweep never
// uses is removed as dead code.
class Checkpoints {
 public:
  // Emits one forward iteration: maps the incoming loop-carried values to the outgoing ones.
  using Advance = std::function<ir::Values(ir::Id index, ir::Ids carried)>;
  // Emits one backward iteration: maps the adjoints of the outgoing values to those of the
  // incoming.
  using Retreat = std::function<ir::Values(ir::Id index, ir::Ids carried, ir::Ids adjoints)>;

  // Declares the locals. The loop starts at index `begin` with `inits`.
  Checkpoints(ir::Builder& out, ir::Id begin, ir::Values inits, std::optional<std::int64_t> trips);

  // Records the loop-carried values. Call it at the start of each forward iteration.
  void save(ir::Id index, ir::Ids carried);
  // Emits the backward sweep over iterations [begin, end), and returns the adjoints of `inits`.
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
  ir::Values tapes_;  // one local array for each loop-carried value
};

// `count` consecutive Arguments of a loop, starting at position `first`.
ir::Values arguments_of(ir::Id loop, std::size_t first, std::size_t count);

}  // namespace taichi_like::codegen
