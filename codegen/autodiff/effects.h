// What a tape must know of a kernel: what it reads and writes, and what its adjoint reads again.
#pragma once

#include <string>
#include <vector>

#include "codegen/autodiff/autodiff.h"
#include "codegen/autodiff/index_ranges.h"
#include "codegen/sparse/lower_sparse.h"

namespace taichi_like::codegen {

// What holds however the kernel is differentiated. Vectors are by buffer.
struct Dataflow {
  Dataflow(const ir::Module& module, const sparse::Uses& uses);

  std::vector<std::vector<ir::BufferId>> sources;     // those that a derivative may come from
  std::vector<std::vector<ir::BufferId>> of_results;  // the same for each result
  std::vector<bool> is_written;
  std::vector<bool> is_stored;    // by anything but an addition
  std::vector<bool> deactivates;  // for a sparse node's own buffer
  bool is_repeatable = true;      // no value depends on the order in which atomics arrive
  bool prints = false;
};

// Accesses of one kind to one buffer, within one box.
struct Region {
  ir::BufferId buffer = 0;
  bool reads = false;  // an atomic also writes
  bool writes = false;
  bool is_read_again = false;      // by the adjoint
  bool changes_structure = false;  // it may activate or deactivate sparse cells
  bool deactivates = false;
  std::vector<IndexRanges::Range> axes;
};

// A region that the adjoint reads again, and one that may write the same values.
struct Conflict {
  std::size_t read = 0;
  std::size_t write = 0;
  bool writes_later = false;
  bool writes_earlier = false;
  bool needs_overlap = true;  // else the two boxes are not of one grid, and say nothing
};

struct Effects {
  // `adjoint` is null if the kernel has none, and the module itself to count every load as read
  // again. Buffers with one number in `aliases` may share memory.
  Effects(const ir::Module& module, const ir::Module* adjoint, const sparse::Uses& uses,
          const std::vector<int>& aliases);

  IndexRanges ranges;
  std::vector<Region> regions;
  std::vector<Conflict> conflicts;
  std::vector<bool>
      is_overwritten;  // by buffer: some load's value may be gone when the kernel ends
  // By buffer: a write after an atomic minimum or maximum, whose winner then cannot be found.
  std::vector<ir::Location> spoils_extremum;
};

// The module without its prints, and without its writes to the buffers that are `left_alone`.
ir::Module without_effects(const ir::Module& module, const std::vector<bool>& left_alone);

}  // namespace taichi_like::codegen
