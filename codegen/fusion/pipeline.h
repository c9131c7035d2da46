// Plans blocking in time for warps.
//
// A tile streams along the grid's first axis. Each thread keeps the latest few slices of every
// stage's result in registers, for a few columns of the last axis. A warp spans the tile's columns,
// and its threads take their neighbours' by shuffles. In three dimensions each warp of a block has
// a few rows, and takes its neighbours' through shared memory. Tiles overlap, and compute their
// margins again.
//
// A tile must not write what another still reads. So the stages run in two passes, and such a plane
// lies in a shadow copy between them.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "codegen/fusion/interior.h"

namespace taichi_like::codegen::fusion {

// How far a value is needed beyond the tile, along one axis.
struct Margin {
  std::int64_t below = 0;
  std::int64_t above = 0;
};

using VersionId = std::size_t;

// A plane as one stage leaves it, or as the pass finds it.
struct Version {
  PlaneId plane = 0;
  bool is_entry = false;
  bool is_read = false;  // by a stage; otherwise it only fills the cells that its writer skips
  bool matters_inside = false;  // in the interior too
  std::int64_t delay = 0;       // iteration s computes slice s - delay
  std::int64_t age = 0;         // the earlier slices that stay in registers
};

// A stage's place in a pass.
struct Step {
  const Stage* stage = nullptr;
  std::int64_t delay = 0;
  std::map<PlaneId, VersionId> inputs;  // of the planes that it reads or writes
  std::map<PlaneId, VersionId> outputs;
};

// A row of each thread that the neighbouring warps need.
struct SharedRow {
  VersionId version = 0;
  std::int64_t age = 0;
  std::int64_t row = 0;

  auto operator<=>(const SharedRow&) const = default;
};

struct Pass {
  std::vector<Step> steps;
  std::vector<Version> versions;
  std::vector<VersionId> stored;

  std::int64_t delay = 0;  // the longest of any version

  std::int64_t width = 1;          // columns in each thread
  std::int64_t height = 1;         // rows in each thread
  std::int64_t warps = 1;          // of a tile
  std::vector<std::int64_t> tile;  // the cells that it stores, by axis; 1 on the first
  std::vector<Margin> margins;     // in whole threads on the last axis
  std::int64_t tiles = 1;          // in one slice
  std::set<SharedRow> shared;
};

// Times are measured in the instructions of one thread.
struct WarpCosts {
  double byte = 7;  // an H100 or an H200 runs about so many while it moves a byte
  double f64_factor = 2;
};

struct Pipeline {
  // `stages` must outlive this. Throws Obstacle.
  Pipeline(const Sweeps& stages, const WarpCosts& costs);

  // Whether the stage writes every cell of the plane, so that its earlier values do not matter.
  bool overwrites(const Stage& stage, PlaneId plane) const;

  const Sweeps& sweeps;
  const Interior interior;
  std::array<Pass, 2> passes;
  std::vector<bool> is_shadowed;  // by plane: the first pass stores it there for the second
  double speed_up = 0;            // an estimate, over running the stages one by one
};

}  // namespace taichi_like::codegen::fusion
