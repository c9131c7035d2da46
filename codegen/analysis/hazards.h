// Decides whether neighbouring iterations of a parallel loop can run as SIMD lanes. Lanes execute
// each instruction together, so no lane may access what another one writes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"

namespace taichi_like::codegen {

inline constexpr int kMaxLanes = 32;

// Two loop-invariant indices, which can be computed before the loop.
using IndexPair = std::pair<ir::Id, ir::Id>;

// A test that each vector makes of its own indices, where a loop updates elements through a list.
struct ConflictTest {
  ir::Id first;  // the code from here to the end of its region runs lane by lane if the test fails
  std::map<ir::BufferId, std::set<ir::Id>> keys;  // no two lanes may share an index of one buffer
};

class Hazards {
 public:
  Hazards(const ir::Module& module, ir::Id loop, const Footprint& footprint,
          const Variance& variance);

  // How lanes may conflict, in the user's terms. Empty if they cannot.
  const std::optional<std::string>& description() const { return description_; }
  // The lanes cannot conflict in a launch where the indices of every pair differ, as the halves of
  // a double buffer do. Empty if no such run-time test is enough.
  const std::set<IndexPair>& guards() const { return guards_; }
  // Empty if no such test rules out all conflicts.
  std::optional<ConflictTest> conflict_test() const;

 private:
  enum class Meeting : std::uint8_t { Never, Maybe, Likely };

  void study(const ir::Buffer& buffer, ir::Ids all);
  bool guard(ir::Id a, ir::Id b);
  bool add_keys(ir::Id a, ir::Id b);
  bool is_listed(ir::Id index) const;
  bool is_known_beforehand(ir::Id value) const;
  ir::Values distinct(ir::Ids accesses) const;
  std::int64_t spacing_under(ir::Id condition) const;
  std::int64_t live_spacing(ir::Id a, ir::Id b) const;
  Meeting lanes_meet(ir::Id a, ir::Id b) const;

  const ir::Module& m_;
  ir::Id loop_;
  const Footprint& footprint_;
  const Variance& variance_;
  std::map<ir::Id, std::int64_t> spacings_;  // spacing_under() of each `and`
  // Regions, and the spacing of their live lanes.
  std::vector<std::pair<ir::Range, std::int64_t>> spaced_;
  std::vector<bool> known_beforehand_;  // of the instructions inside the loop
  std::optional<std::string> description_;
  std::set<IndexPair> guards_;
  bool is_guarded_ = true;
  bool is_keyed_ = true;
  std::map<ir::BufferId, std::set<ir::Id>> keys_;
};

// Whether the order of the iterations is unobservable, apart from rounding. Taichi runs small loops
// in order, and programs rely on that, so a loop whose order is observable must keep it.
bool is_order_independent(const ir::Module& module, ir::Id loop, const Uses& uses);

}  // namespace taichi_like::codegen
