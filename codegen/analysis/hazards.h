// Whether neighbouring iterations of a parallel loop can run in lockstep. Lanes advance one
// instruction at a time, so none may touch what another writes.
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

// Two indices that are the same in every iteration, and can be computed before the loop.
using IndexPair = std::pair<ir::Id, ir::Id>;

class Hazards {
 public:
  Hazards(const ir::Module& module, ir::Id loop, const Footprint& footprint,
          const Variance& variance);

  // How lanes may meet, in the user's terms.
  const std::optional<std::string>& description() const { return description_; }
  // They cannot meet in a launch where each of these pairs differs, as the two halves of a double
  // buffer do. Empty if no such test is enough.
  const std::set<IndexPair>& guards() const { return guards_; }

 private:
  enum class Meeting : std::uint8_t { Never, Maybe, Likely };

  bool guard_all(const ir::Buffer& buffer, ir::Ids all);
  bool guard(ir::Id a, ir::Id b);
  bool is_known_beforehand(ir::Id value) const;
  ir::Values distinct(ir::Ids accesses) const;
  std::int64_t spacing_under(ir::Id condition) const;
  std::int64_t live_spacing(ir::Id a, ir::Id b) const;
  Meeting lanes_meet(ir::Id a, ir::Id b) const;

  const ir::Module& m_;
  ir::Id loop_;
  const Footprint& footprint_;
  const Variance& variance_;
  std::map<ir::Id, std::int64_t> spacings_;                 // under each `and`
  std::vector<std::pair<ir::Range, std::int64_t>> spaced_;  // regions whose live lanes are apart
  std::vector<bool> known_beforehand_;                      // of the instructions inside the loop
  std::optional<std::string> description_;
  std::set<IndexPair> guards_;
};

// Whether the iterations can run in any order, and give the same but for rounding. Small loops run
// in order in Taichi, so one that could show its order must keep it.
bool hides_its_order(const ir::Module& module, ir::Id loop, const Uses& uses);

}  // namespace taichi_like::codegen
