// Splits a loop whose iterations depend on each other. What does not follow from memory that the
// loop writes runs ahead, in lanes; then each lane takes its turn at the rest, in order.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/variance.h"
#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class Turns {
 public:
  // Whether the loop has nothing that this split cannot place.
  static bool can_split(const ir::Module& module, ir::Id loop);

  Turns(const ir::Module& module, ir::Id loop, const Variance& variance);

  // Whether an instruction cannot run ahead. An `if` whose test can is in both parts.
  bool waits(ir::Id id) const { return has(id, kWaits); }
  bool runs_in_turn(ir::Id id) const { return has(id, kInTurn); }
  // Whether a turn reads this value from the part ahead.
  bool is_handed_on(ir::Id id) const { return has(id, kHandedOn); }
  // The part of the scalar loop's cost that the split saves.
  double saving() const;

 private:
  enum Flag : std::uint8_t { kWaits = 1, kInTurn = 2, kHandedOn = 4 };

  bool has(ir::Id id, Flag flag) const {
    return m_.contains(loop_, id) && (flags_[id - loop_] & flag) != 0;
  }
  void set(ir::Id id, int flags) { flags_[id - loop_] |= flags; }
  bool mark_waiting(ir::Range range);
  void mark_needed();
  void need(ir::Id value);

  const ir::Module& m_;
  ir::Id loop_;
  const Variance& variance_;
  std::vector<bool> written_;
  std::vector<std::uint8_t> flags_;
};

}  // namespace taichi_like::codegen
