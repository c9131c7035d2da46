// Describes a sequence as stages over one grid of cells, each of which writes its own cell from
// nearby ones. A sweep of a stencil is one stage. A boundary kernel is one for each face.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "codegen/fusion/sequence.h"

namespace taichi_like::codegen::fusion {

// The cells [begin, end) along one axis.
struct Cells {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool contains(std::int64_t cell) const { return begin <= cell && cell < end; }
  bool operator==(const Cells&) const = default;
};

inline Cells overlap(const Cells& a, const Cells& b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

using PlaneId = std::size_t;

// One scalar for each cell: a component of a buffer, at constant indices on any further axes.
struct Plane {
  ir::BufferId buffer = 0;
  std::vector<std::uint32_t> axes;    // the buffer's axis for each of the grid's
  std::vector<std::int64_t> indices;  // for each of the buffer's axes; 0 for those above
  std::int64_t component = 0;
  std::vector<Cells> cells;

  bool operator==(const Plane&) const = default;
};

// A load's index along one axis, wherever it is `difference` from the stage's cell.
struct Shift {
  std::int64_t difference = 0;
  std::int64_t offset = 0;  // the same, but the short way round if the index has wrapped
  Cells cells;              // the stage's cells at which this happens lie within these
};

struct Read {
  ir::Id load = ir::kNoId;
  std::vector<PlaneId> planes;             // one for each result
  std::vector<std::vector<Shift>> shifts;  // by axis
  std::vector<bool> may_leave;             // by axis: the index may be out of range
  bool is_own = false;                     // it has the indices of the stage's stores
};

struct Write {
  ir::Id store = ir::kNoId;
  std::vector<PlaneId> planes;
};

// Where a stage lies along one axis of the grid.
struct Placement {
  static constexpr std::uint32_t kFace = ~std::uint32_t{0};

  std::uint32_t loop_axis = kFace;  // a face has one cell on this axis
  std::int64_t shift = 0;           // the cell, less the loop's index
  Cells cells;
};

// The stores of one loop that have the same indices. Its cells are independent of each other.
struct Stage {
  std::size_t member = 0;
  ir::Id loop = ir::kNoId;  // none for serial code
  std::vector<Placement> axes;
  std::vector<Write> writes;
  // Its other loads are of buffers that the sequence never writes, at any indices.
  std::vector<Read> reads;
  std::vector<bool> uses;  // for each instruction of the member, whether the stores depend on it
  // Which cells it writes depends on neither the params nor what the sequence writes.
  bool is_steady = false;
  bool is_unconditional = false;

  bool is_face() const;
  double cell_count() const;
};

struct Sweeps {
  // The farthest that a stage may read from its own cell.
  static constexpr std::int64_t kMaxReach = 4;

  // Throws Obstacle.
  explicit Sweeps(Sequence launches);

  const ir::Module& module_of(const Stage& stage) const {
    return sequence.members[stage.member].outline->module;
  }
  std::size_t rank() const { return domain.size(); }
  // The stages that cover the grid, and not only a face.
  std::size_t sweep_count() const;
  // The bytes that the stages move if each runs alone.
  double plain_traffic() const;

  Sequence sequence;
  std::vector<Cells> domain;  // two or three axes, slowest first, which cover every plane
  std::vector<bool> wraps;    // by axis: some index continues at the other end
  // Every plane lies in memory row by row, with its axes in the order of the grid's.
  bool is_regular = true;
  std::vector<Plane> planes;
  std::vector<Stage> stages;
};

}  // namespace taichi_like::codegen::fusion
