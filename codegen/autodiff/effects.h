// Summarises for the tape what a kernel reads and writes, and which reads its adjoint repeats.
#pragma once

#include <string>
#include <vector>

#include "codegen/autodiff/autodiff.h"
#include "codegen/autodiff/index_ranges.h"
#include "codegen/sparse/lower_sparse.h"

namespace taichi_like::codegen {

// The facts that do not depend on which buffers have derivatives. Vectors are indexed by buffer.
struct Dataflow {
  Dataflow(const ir::Module& module, const sparse::Uses& uses);

  std::vector<std::vector<ir::BufferId>> sources;     // the buffers that it may depend on
  std::vector<std::vector<ir::BufferId>> of_results;  // the same, indexed by kernel result
  std::vector<bool> is_written;
  std::vector<bool> is_stored;    // written by anything other than an atomic addition
  std::vector<bool> deactivates;  // for the activity buffer of a sparse node
  bool is_repeatable = true;      // false if the kernel uses the result of an atomic
  bool prints = false;
};

// A box of one buffer, bounding all accesses of one kind with similar indices.
struct Region {
  ir::BufferId buffer = 0;
  bool reads = false;  // an atomic both reads and writes
  bool writes = false;
  bool is_read_again = false;      // the adjoint repeats this read
  bool changes_structure = false;  // it may activate or deactivate sparse cells
  bool deactivates = false;
  std::vector<IndexRanges::Range> axes;
};

// A region that the adjoint reads again, and a region whose writes may hit the same elements.
struct Conflict {
  std::size_t read = 0;
  std::size_t write = 0;
  bool writes_later = false;
  bool writes_earlier = false;
  bool needs_overlap = true;  // false if they conflict even when their boxes are disjoint
};

struct Effects {
  // Pass a null `adjoint` if the kernel has none, or `module` itself to count every load as
  // repeated. Buffers with equal entries in `aliases` may share memory.
  Effects(const ir::Module& module, const ir::Module* adjoint, const sparse::Uses& uses,
          const std::vector<int>& aliases);

  IndexRanges ranges;
  std::vector<Region> regions;
  std::vector<Conflict> conflicts;
  std::vector<bool> is_overwritten;  // by buffer: the kernel may overwrite a value that it read
  // By buffer: the line of a write that follows an atomic min or max, and so hides its winner.
  std::vector<ir::Location> spoils_extremum;
};

// Removes a module's prints, and its writes to the buffers that are marked in `left_alone`.
ir::Module without_effects(const ir::Module& module, const std::vector<bool>& left_alone);

}  // namespace taichi_like::codegen
