// Finds what a parallel loop's boundary tests, clamps and modulos simplify to in the interior of
// its range, away from the edges. There, `i > 0` is true, and `max(i - 1, 0)` and `(i - 1) % n` are
// both `i - 1`. A "position" is an induction variable plus an invariant. A "lap" is the period that
// is added in `(i - 1 + n) % n`.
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

  // The test `position - lap >= bound` if `above`, else `<=`; `strict` excludes equality. A `lap`
  // or `bound` of kNoId is zero. All three can be computed at the start of an iteration.
  struct Condition {
    ir::Id position;
    ir::Id bound;
    bool above;
    bool strict;
    ir::Id lap = ir::kNoId;
  };
  // What an instruction equals where its conditions hold: `operand - lap`, or with no operand, the
  // constant `truth`.
  struct Outcome {
    ir::Id operand = ir::kNoId;
    ir::Id lap = ir::kNoId;
    bool truth = false;
    std::vector<Condition> conditions;
  };

  // The instructions that simplify.
  const std::map<ir::Id, Outcome>& outcomes() const { return outcomes_; }
  // Whether, in the interior, a value is an induction variable plus an invariant.
  bool is_position(ir::Id id) const { return role(id).kind == Kind::Position; }
  // Whether some index, or some test, along the last axis is simpler in the interior.
  bool simplifies_index() const { return simplifies_index_; }
  bool simplifies_test() const { return simplifies_test_; }
  // Whether the interior excludes an end of every row.
  bool depends_on_row_ends() const { return depends_on_row_ends_; }

 private:
  enum class Kind : std::uint8_t { Other, Invariant, Position, Truth };
  struct Role {
    Kind kind = Kind::Other;
    std::uint32_t axis = 0;
    std::int64_t value = 0;    // a Position's constant offset, or a Truth's value
    std::int64_t extent = 0;   // the range of a Position that combines axes, as in a blocked layout
    ir::Id added = ir::kNoId;  // the last non-constant term that was added to a Position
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
