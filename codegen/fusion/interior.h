// Finds the box of cells in which no boundary matters: tests of the indices are constants, no index
// is clamped or wrapped, and stages on faces do nothing. Most tiles lie in it, and get simpler
// code.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "codegen/fusion/sweeps.h"

namespace taichi_like::codegen::fusion {

// What is known about one stage within the box.
struct InteriorStage {
  enum class Extent : std::uint8_t { kAll, kSome, kNone };  // of the box that its loop covers

  Extent extent = Extent::kAll;
  bool writes_every_cell = false;  // of each of its planes
  std::map<ir::Id, bool> tests;
  std::map<std::pair<ir::Id, std::size_t>, std::int64_t> offsets;  // by load and axis
};

struct Interior {
  explicit Interior(const Sweeps& sweeps);

  const InteriorStage& of(const Stage& stage) const { return stages.at(&stage); }

  std::vector<Cells> box;  // within every plane; it may be empty
  std::map<const Stage*, InteriorStage> stages;
};

}  // namespace taichi_like::codegen::fusion
