// What a parallel loop's boundary tests, clamps and wraps come to away from the edges of its range.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

class Interior {
 public:
  Interior(const ir::Module& module, ir::Id loop);

  // Holds where `position`, less `lap` if there is one, is above `bound`, or below it; also where
  // they are equal, unless strict. A bound of kNoId is zero. Both values can be computed at the
  // start of an iteration.
  struct Condition {
    ir::Id position;
    ir::Id bound;
    bool above;
    bool strict;
    ir::Id lap = ir::kNoId;
  };
  // The value of an instruction under its conditions: an operand less any lap, or else a truth.
  struct Outcome {
    ir::Id operand = ir::kNoId;
    ir::Id lap = ir::kNoId;
    bool truth = false;
    std::vector<Condition> conditions;
  };

  const std::map<ir::Id, Outcome>& outcomes() const { return outcomes_; }
  // Whether a value is an index of the loop plus something invariant, in the interior.
  bool is_position(ir::Id id) const { return role(id).kind == Kind::Position; }
  // Whether the interior has a simpler index, or a simpler test, along the last axis.
  bool simplifies_index() const { return simplifies_index_; }
  bool simplifies_test() const { return simplifies_test_; }
  // Whether it leaves out an end of every row.
  bool depends_on_row_ends() const { return depends_on_row_ends_; }

 private:
  enum class Kind : std::uint8_t { Other, Invariant, Position, Truth };
  struct Role {
    Kind kind = Kind::Other;
    std::uint32_t axis = 0;
    std::int64_t value = 0;    // a position's constant part; a truth
    std::int64_t extent = 0;   // of a position that is made of several axes, as in a blocked layout
    ir::Id added = ir::kNoId;  // the last thing added to a position that is not a constant
  };

  Role role(ir::Id id) const;
  Role infer(ir::Id id);
  Role infer_shift(ir::Id id) const;
  Role infer_logic(ir::Id id);
  Role infer_test(ir::Id id);
  Role infer_clamp(ir::Id id);
  Role infer_wrap(ir::Id id);
  Role keep(ir::Id id, ir::Id operand);
  void note(bool& simplifies, Role position);
  bool is_table_entry(ir::Id load) const;
  std::optional<bool> lies_above(Role position, ir::Id bound) const;

  const ir::Module& m_;
  ir::Id loop_;
  std::vector<bool> written_;
  std::vector<Role> roles_;  // of the instructions inside the loop
  std::map<ir::Id, Outcome> outcomes_;
  bool simplifies_index_ = false;
  bool simplifies_test_ = false;
  bool depends_on_row_ends_ = false;
};

}  // namespace taichi_like::codegen
