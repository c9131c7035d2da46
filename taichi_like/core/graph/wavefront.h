// Blocks sweeps in time on the CPU, in place.
//
// Each stage lags behind the ones that it depends on by as many cells as it reads across, so all of
// them can work on one tile while it is in the cache. Each thread takes a slab of the first axis,
// which narrows from stage to stage. The seams between the slabs are filled in afterwards. Both
// tiled axes count as circular, which suits periodic grids and does no harm to others.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "codegen/fusion/stage_kernel.h"
#include "taichi_like/core/graph/fused_arguments.h"
#include "taichi_like/core/graph/fused_kernel.h"

namespace taichi_like::detail {

class Wavefront final : public FusedKernel {
 public:
  using Lags = std::array<std::int64_t, fusion::kTiledAxes>;

  // Cells are counted from the grid's corner.
  struct Tiling {
    // Throws fusion::Obstacle.
    Tiling(const fusion::Sweeps& sweeps, int threads);

    std::vector<Lags> lags;  // of each stage
    Lags longest{};
    std::vector<std::int64_t> slabs;  // their boundaries on the first axis, from 0 to its length
    std::vector<std::int64_t> tiles;  // the same on the second axis
    std::int64_t step = 1;            // how far the front advances at a time
    double speed_up = 0;              // an estimate, for a machine that waits for its memory
  };

  Wavefront(Executor& executor, const fusion::Sequence& launched, const fusion::Sweeps& sweeps,
            int threads);

  std::optional<PreparedLaunch> prepare(const Launches& /*members*/,
                                        runtime::Address /*shadows*/) const override {
    return std::nullopt;
  }
  void run(Context& context, const Launches& members, runtime::Address shadows) const override;

 private:
  struct Stage {
    std::shared_ptr<const Variant> code;
    std::size_t member = 0;
    std::vector<ir::BufferId> buffers;  // in the sequence
    std::array<fusion::Cells, fusion::kTiledAxes> cells;
  };
  class Job;

  FusedArguments arguments_;
  std::unique_ptr<Variant> prelude_;
  Tiling tiling_;
  std::vector<fusion::Cells> domain_;
  std::vector<Stage> stages_;
};

}  // namespace taichi_like::detail
