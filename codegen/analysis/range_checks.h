// Decides which range checks a module needs at run time, and where a single test can replace many.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "codegen/analysis/assumptions.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/analysis/prover.h"
#include "codegen/targets/target.h"

namespace taichi_like::codegen {

// The buffer whose shape bounds an access. For a private copy, that is the buffer it stands for.
ir::BufferId bounding_buffer(const ir::Module& module, ir::Id access);

// A range of instructions to emit in two versions: one without the `covered` checks, which runs if
// a single test before it passes, and one with all its checks.
struct FastPath {
  struct Offsets {
    std::int64_t lowest;
    std::int64_t highest;
  };
  // A buffer, its axis, and an index's root.
  using Axis = std::tuple<ir::BufferId, std::uint32_t, ir::Id>;

  ir::Range range;
  // The test: every root plus its lowest and highest offset is in range, and all clauses hold.
  std::map<Axis, Offsets> stencils;
  Clauses clauses;
  std::set<ir::Id> covered;  // the accesses and Checks that the test makes safe
};

// The module must be split into planned tasks, and still have logical indices.
class RangeChecks {
 public:
  RangeChecks(const ir::Module& module, Assumptions& assumptions, const Target& target);

  bool has_work() const { return !open_.empty() || !settled_.empty(); }
  // For each axis, the bounds that an access must still test at run time. Null if there are none.
  const std::vector<Ends>* open_ends(ir::Id access) const;
  // Whether an access is a gather or a scatter: its indices are irregular across lanes or threads.
  bool is_scattered(ir::Id access) const { return scattered_.contains(access); }
  // Whether a Check, or an index comparison from the front end, is proven always to pass.
  bool is_settled(ir::Id id) const { return settled_.contains(id); }
  // The fast path that starts at this instruction, or null.
  const FastPath* fast_path_from(ir::Id first) const;
  bool is_known_before(ir::Id value, ir::Id place) const { return prover_.is_known(value, place); }

 private:
  class Stencils;

  void study_task(ir::Id task);
  void find_scattered(ir::Id loop);
  void study(ir::Range range);
  void study_regions(ir::Id id);
  void study_access(ir::Id id);
  void study_test(ir::Id id);
  template <class Prove>
  bool is_assumed(Prove prove);
  void hoist(ir::Id id, const Claim& claim);
  bool has_roots(ir::Id access) const;
  void cover(ir::Id access, FastPath& path);
  void find_stencils(ir::Range range, bool takes_pairs);

  const ir::Module& m_;
  Assumptions& assumptions_;
  const Target& target_;
  Prover prover_;
  std::map<ir::Id, std::vector<Ends>> open_;
  std::set<ir::Id> scattered_;
  std::set<ir::Id> settled_;
  std::map<ir::Id, FastPath> fast_paths_;  // by their first instruction
  std::set<ir::Id> covered_;               // the union of their `covered`

  // These describe the code that is being analysed.
  bool may_copy_ = false;
  bool has_lanes_ = false;
  ir::Id hoisting_loop_ = ir::kNoId;
};

}  // namespace taichi_like::codegen
