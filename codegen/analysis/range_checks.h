// Which range checks a module needs at run time, and where one test can stand in for many.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "codegen/analysis/prover.h"
#include "codegen/assumptions.h"
#include "codegen/passes/index_tests.h"

namespace taichi_like::codegen {

// The buffer whose shape bounds an access: a private copy has that of its targets.
ir::BufferId bounding_buffer(const ir::Module& module, ir::Id access);

// Neighbouring instructions that are written twice: without some checks, for when one test ahead
// of them passes, and with all.
struct FastPath {
  struct Offsets {
    std::int64_t lowest;
    std::int64_t highest;
  };
  using Axis = std::tuple<ir::BufferId, std::uint32_t, ir::Id>;  // and an index' root

  ir::Range range;
  // The test: each stencil lies on its axis, and the clauses hold.
  std::map<Axis, Offsets> stencils;
  Clauses clauses;
  std::set<ir::Id> covered;  // accesses and checks
};

// The module has tasks with plans, and logical indices.
class RangeChecks {
 public:
  RangeChecks(const ir::Module& module, Assumptions& assumptions, bool gpu);

  bool has_work() const { return !open_.empty() || !settled_.empty(); }
  // The ends that an access must test, on each axis; null if there are none.
  const std::vector<Ends>* open_ends(ir::Id access) const;
  // Whether the lanes or threads of an access have unrelated indices.
  bool is_scattered(ir::Id access) const { return scattered_.contains(access); }
  // Whether a check or a front end's index test always passes.
  bool is_settled(ir::Id id) const { return settled_.contains(id); }
  const FastPath* fast_path_from(ir::Id first) const;
  bool is_known_before(ir::Id value, ir::Id place) const { return prover_.is_known(value, place); }

 private:
  class Stencils;

  void study_task(ir::Id task);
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
  bool gpu_;
  Prover prover_;
  std::map<ir::Id, std::vector<Ends>> open_;
  std::set<ir::Id> scattered_;
  std::set<ir::Id> settled_;
  std::map<ir::Id, FastPath> fast_paths_;  // by their first instruction
  std::set<ir::Id> covered_;               // by any of them

  // Of the task being studied.
  bool may_copy_ = false;
  bool has_lanes_ = false;
  ir::Id hoisting_loop_ = ir::kNoId;
};

}  // namespace taichi_like::codegen
