#include "taichi_like/core/graph/wavefront.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "codegen/fusion/clocks.h"
#include "runtime/cpu/host_resources.h"
#include "taichi_like/core/launch/cpu_sink.h"
#include "taichi_like/core/launch/launch_storage.h"

namespace taichi_like::detail {
namespace {

using fusion::Cells;
using fusion::kTiledAxes;
using fusion::kVectorCells;
using fusion::PlaneId;
using fusion::Sweeps;
using Lags = Wavefront::Lags;

// The fewest cells that pay for a call of a stage.
constexpr std::int64_t kCellsInCall = 32768;
// A tile's size, in multiples of a core's own cache. On a Zen 5, long rows that spill into the
// shared cache beat short ones that do not.
constexpr double kCacheShare = 2;
// A sweep of data in the cache takes about this share of the time of one that waits for memory.
constexpr double kCachedTime = 0.25;

std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

std::int64_t unit_of(const Sweeps& sweeps, std::size_t axis) {
  return axis + 1 == sweeps.rank() ? kVectorCells : 1;
}

Lags reach_of(const Sweeps& sweeps, const fusion::Read& read) {
  Lags reach{};
  for (std::size_t axis = 0; axis < kTiledAxes; ++axis) {
    for (const fusion::Shift& shift : read.shifts[axis])
      reach[axis] = std::max(reach[axis], round_up(std::abs(shift.offset), unit_of(sweeps, axis)));
  }
  return reach;
}

void trail(Lags& lags, const Lags& leader, const Lags& distance = {}) {
  for (std::size_t axis = 0; axis < kTiledAxes; ++axis)
    lags[axis] = std::max(lags[axis], leader[axis] + distance[axis]);
}

// A stage trails the writers of what it reads, and the readers and writers of what it writes.
std::vector<Lags> lags_of(const Sweeps& sweeps) {
  std::map<PlaneId, Lags> written;
  std::map<PlaneId, Lags> used;
  std::vector<Lags> all;
  for (const fusion::Stage& stage : sweeps.stages) {
    Lags& own = all.emplace_back();
    for (const fusion::Read& read : stage.reads) {
      for (const PlaneId plane : read.planes) {
        if (written.contains(plane)) trail(own, written[plane], reach_of(sweeps, read));
      }
    }
    for (const fusion::Write& write : stage.writes) {
      for (const PlaneId plane : write.planes) trail(own, used[plane]);
    }
    for (const fusion::Read& read : stage.reads) {
      for (const PlaneId plane : read.planes) trail(used[plane], own, reach_of(sweeps, read));
    }
    for (const fusion::Write& write : stage.writes) {
      for (const PlaneId plane : write.planes) trail(used[plane], written[plane] = own);
    }
  }
  return all;
}

}  // namespace

Wavefront::Tiling::Tiling(const Sweeps& sweeps, int threads) : lags(lags_of(sweeps)) {
  for (const Lags& own : lags) trail(longest, own);
  // Two seams must not meet, nor read each other's cells.
  const auto narrowest = [&](std::size_t axis) {
    return (2 * longest[axis]) + round_up(Sweeps::kMaxReach, unit_of(sweeps, axis));
  };
  const std::int64_t length = sweeps.domain[0].size();
  const std::int64_t count = std::min<std::int64_t>(length / narrowest(0), threads);
  if (count == 0) throw fusion::Obstacle("the grid's first axis is too short");
  for (std::int64_t k = 0; k <= count; ++k) slabs.push_back(length * k / count);

  double cell_bytes = 0;
  for (const fusion::Plane& plane : sweeps.planes)
    cell_bytes += ir::byte_size(sweeps.sequence.buffers[plane.buffer].type);
  const std::int64_t width = sweeps.domain[1].size();
  const std::int64_t depth = sweeps.rank() == 3 ? sweeps.domain[2].size() : 1;
  const auto cells = static_cast<double>(length * width * depth);
  // Where each step has planes of its own, only a few are in use at one place.
  const double live_bytes = std::min(
      cell_bytes, 2 * sweeps.plain_traffic() / cells / static_cast<double>(sweeps.sweep_count()));
  const auto room = static_cast<std::int64_t>(
      kCacheShare * static_cast<double>(runtime::core_cache_bytes()) / std::max(live_bytes, 1.0));
  const std::int64_t tile =
      round_up(std::max<std::int64_t>((room - kCellsInCall) / ((longest[0] + 2) * depth), 1),
               unit_of(sweeps, 1));
  tiles = {0};
  for (std::int64_t edge = std::max(tile, narrowest(1)); edge + narrowest(1) / 2 < width;
       edge += tile)
    tiles.push_back(edge);
  tiles.push_back(width);
  step = std::max<std::int64_t>(kCellsInCall / (std::min(tile, width) * depth), 1);

  const auto excess = [](std::int64_t part, std::int64_t whole) {
    return 1 + (static_cast<double>(part) / static_cast<double>(whole));
  };
  const double traffic = 2 * cell_bytes * cells * excess(2 * longest[0] * count, length) *
                         excess(tiles.size() > 2 ? longest[1] : 0, tile);
  speed_up =
      static_cast<double>(count) / threads / (kCachedTime + (traffic / sweeps.plain_traffic()));
}

Wavefront::Wavefront(Executor& executor, const fusion::Sequence& launched, const Sweeps& sweeps,
                     int threads)
    : arguments_(launched, sweeps.sequence.signature()),
      tiling_(sweeps, threads),
      domain_(sweeps.domain) {
  launches = launched.members.size();
  shadow_bytes = arguments_.shadow_bytes();
  ir::Builder prelude(sweeps.sequence.signature());
  fusion::write_prelude(sweeps.sequence, prelude);
  if (prelude.module().size() != 0) prelude_ = compile_unbound(executor, prelude.finish());
  description =
      fmt::format("{} sweeps in one pass over memory, tile by tile", sweeps.sweep_count());
  std::map<std::pair<const ir::Module*, ir::Id>, std::shared_ptr<const Variant>> compiled;
  for (const fusion::Stage& stage : sweeps.stages) {
    auto& code = compiled[{&sweeps.module_of(stage), stage.writes[0].store}];
    if (!code) code = compile_unbound(executor, fusion::stage_kernel(sweeps, stage));
    stages_.push_back({code,
                       stage.member,
                       sweeps.sequence.members[stage.member].buffers,
                       {stage.axes[0].cells, stage.axes[1].cells}});
  }
}

class Wavefront::Job {
 public:
  Job(const Wavefront& owner, const Launches& members, runtime::Address shadows)
      : owner_(owner),
        tiling_(owner.tiling_),
        sink_(owner.stages_[0].code->module.signature, false) {
    const std::vector<runtime::Address> addresses = owner.arguments_.addresses(members, shadows);
    for (const Stage& stage : owner.stages_) {
      std::vector<abi::Word>& words = arguments_.emplace_back(stage.code->arguments);
      words[abi::kMessagesWord] = runtime::address_of(static_cast<abi::MessageSink*>(&sink_));
      std::ranges::copy(member_of(members, stage.member).params(),
                        words.begin() + abi::kHeaderWords);
      for (ir::BufferId view = 0; view < stage.buffers.size(); ++view)
        words[stage.code->plan.layout.address(view)] = addresses[stage.buffers[view]];
    }
  }

  static void run_slabs(void* state, std::int64_t first, std::int64_t end, int /*worker*/) {
    const Job& job = *static_cast<Job*>(state);
    for (std::int64_t k = first; k < end; ++k)
      job.run_slab({job.tiling_.slabs[k], job.tiling_.slabs[k + 1]});
  }

  static void run_seams(void* state, std::int64_t first, std::int64_t end, int /*worker*/) {
    const Job& job = *static_cast<Job*>(state);
    for (std::int64_t k = first; k < end; ++k) job.run_seam(job.tiling_.slabs[k + 1]);
  }

 private:
  void run_slab(Cells slab) const {
    for (std::size_t tile = 0; tile + 1 < tiling_.tiles.size(); ++tile) {
      for (std::int64_t front = slab.begin; front < slab.end; front += tiling_.step) {
        for (std::size_t k = 0; k < arguments_.size(); ++k) {
          const std::int64_t lag = tiling_.lags[k][0];
          run_stage(k,
                    {std::max(slab.begin + lag, front - lag),
                     std::min(slab.end, front + tiling_.step) - lag},
                    tile);
        }
      }
    }
  }

  void run_seam(std::int64_t middle) const {
    for (std::size_t tile = 0; tile + 1 < tiling_.tiles.size(); ++tile) {
      for (std::size_t k = 0; k < arguments_.size(); ++k)
        run_stage(k, {middle - tiling_.lags[k][0], middle + tiling_.lags[k][0]}, tile);
    }
  }

  void run_stage(std::size_t k, Cells rows, std::size_t tile) const {
    const std::vector<std::int64_t>& edges = tiling_.tiles;
    const std::int64_t lag = edges.size() > 2 ? tiling_.lags[k][1] : 0;
    const Cells columns{tile == 0 ? lag : edges[tile] - lag,
                        edges[tile + 1] + (tile + 2 == edges.size() ? lag : -lag)};
    for (const Cells first : pieces(k, 0, rows)) {
      for (const Cells second : pieces(k, 1, columns)) {
        if (first.size() > 0 && second.size() > 0) call(k, first, second);
      }
    }
  }

  // The stage's cells in a range that may run past the end of the axis, and on from its start.
  std::array<Cells, 2> pieces(std::size_t k, std::size_t axis, Cells range) const {
    const Cells all = owner_.domain_[axis];
    const Cells own = owner_.stages_[k].cells[axis];
    const auto clip = [&](std::int64_t origin) {
      return Cells{std::max({origin + range.begin, own.begin, all.begin}),
                   std::min({origin + range.end, own.end, all.end})};
    };
    return {clip(all.begin), clip(all.begin - all.size())};
  }

  void call(std::size_t k, Cells rows, Cells columns) const {
    const Variant& code = *owner_.stages_[k].code;
    LaunchStorage<abi::Word, 64> storage(arguments_[k].size());
    const std::span<abi::Word> words = storage.span();
    std::ranges::copy(arguments_[k], words.begin());
    std::size_t word = abi::kHeaderWords + code.module.signature.params.size() - (2 * kTiledAxes);
    for (const std::int64_t edge : {rows.begin, rows.end, columns.begin, columns.end})
      words[word++] = static_cast<std::uint32_t>(edge);
    run_on_this_thread(code, words);
  }

  const Wavefront& owner_;
  const Tiling& tiling_;
  CpuSink sink_;                                   // which a serial loop may poll
  std::vector<std::vector<abi::Word>> arguments_;  // of each stage
};

void Wavefront::run(Context& context, const Launches& members, runtime::Address shadows) const {
  if (prelude_) {
    std::vector<abi::Word> words = arguments_.block(*prelude_, members, shadows);
    Launch launch{.variant = *prelude_, .arguments = words};
    Executor::of(context)->run(launch);
  }
  Job job(*this, members, shadows);
  runtime::ThreadPool& threads = context.cpu()->threads();
  threads.run(std::ssize(tiling_.slabs) - 1, 1, Job::run_slabs, &job);
  threads.run(std::ssize(tiling_.slabs) - 1, 1, Job::run_seams, &job);
}

}  // namespace taichi_like::detail
