#include "runtime/cpu/private_scatter.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "runtime/cpu/host_resources.h"
#include "runtime/errors.h"
#include "runtime/fork.h"
#include "runtime/launch_abi.h"

namespace taichi_like::runtime {
namespace {

constexpr std::int64_t kTileCells = std::int64_t{1} << abi::kScatterTileShift;
constexpr std::int64_t kGroupTiles = 8;  // the marks of a group are read as one 64-bit word
constexpr std::int64_t kGroupCells = kGroupTiles * kTileCells;
constexpr std::size_t kPageBytes = 4096;

std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

// The sizes of a copy. Its marks have a margin at both ends, which merging reads at a stencil's
// reach.
struct Extents {
  explicit Extents(const ScatterCopy& copy)
      : cells(
            std::reduce(copy.shape.begin(), copy.shape.end(), std::int64_t{1}, std::multiplies())),
        total(round_up(cells, kGroupCells)) {
    for (const std::int64_t distance : copy.reach) {
      if (std::abs(distance) >= total) continue;
      // The marked cell may lie anywhere in its tile.
      tile_reach.push_back(distance >> abi::kScatterTileShift);
      tile_reach.push_back((distance + kTileCells - 1) >> abi::kScatterTileShift);
    }
    std::ranges::sort(tile_reach);
    tile_reach.erase(std::ranges::unique(tile_reach).begin(), tile_reach.end());
    if (!tile_reach.empty()) mark_margin = std::max(-tile_reach.front(), tile_reach.back());
  }

  std::int64_t marks() const { return (total / kTileCells) + (2 * mark_margin); }

  std::int64_t cells;
  std::int64_t total;
  std::int64_t mark_margin = 0;
  std::vector<std::int64_t> tile_reach;
};

std::int64_t scalar_bytes(ScatterCopy::Scalar scalar) {
  return scalar == ScatterCopy::Scalar::kInt32 || scalar == ScatterCopy::Scalar::kFloat32 ? 4 : 8;
}

template <class T>
class Merger {
 public:
  Merger(const ScatterCopy& copy, std::span<std::byte* const> workers)
      : copy_(copy), extents_(copy), workers_(workers) {}

  void run(ThreadPool& threads) {
    constexpr std::int64_t kGrainCells = 16384;
    const auto grain = std::max<std::int64_t>(kGrainCells / kGroupCells / std::ssize(workers_), 1);
    const auto body = [](void* self, std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t group = begin; group < end; ++group)
        static_cast<Merger*>(self)->merge(group);
    };
    threads.run(extents_.total / kGroupCells, grain, body, this);
    for (std::byte* memory : workers_) {
      std::memset(memory + copy_.marks_offset - extents_.mark_margin, 0, extents_.marks());
    }
  }

 private:
  T* cells(std::byte* memory, std::int64_t tile) const {
    return reinterpret_cast<T*>(memory + copy_.cells_offset) +
           (tile * kTileCells * copy_.cell_width);
  }

  // Merges one group of tiles. Each is summed into the copy of the first worker that wrote it, and
  // then added to the target.
  void merge(std::int64_t group) const {
    const std::int64_t first = group * kGroupTiles;
    std::array<T*, kGroupTiles> sums{};
    for (std::byte* memory : workers_) {
      std::uint64_t dirty = 0;
      for (const std::int64_t distance : extents_.tile_reach) {
        std::uint64_t marks = 0;
        std::memcpy(&marks, memory + copy_.marks_offset + first - distance, sizeof marks);
        dirty |= marks;
      }
      for (std::int64_t k = 0; dirty != 0; ++k, dirty >>= 8) {
        if ((dirty & 0xff) == 0) continue;
        T* tile = cells(memory, first + k);
        sums[k] == nullptr ? void(sums[k] = tile) : move_into(sums[k], tile);
      }
    }
    for (std::int64_t k = 0; k < kGroupTiles; ++k) {
      if (sums[k] != nullptr) deliver(sums[k], (first + k) * kTileCells);
    }
  }

  void move_into(T* __restrict sum, T* __restrict part) const {
    for (std::int64_t row = 0; row < copy_.cell_width;
         ++row, sum += kTileCells, part += kTileCells) {
      for (std::int64_t k = 0; k < kTileCells; ++k) sum[k] += std::exchange(part[k], T{});
    }
  }

  void deliver(T* tile, std::int64_t first_cell) const {
    const std::int64_t end = std::min(first_cell + kTileCells, extents_.cells);
    const std::int64_t width = copy_.cell_width;
    for (std::int64_t cell = first_cell; cell < end;) {
      const std::int64_t run =
          std::min(end - cell, copy_.shape.back() - (cell % copy_.shape.back()));
      const T* source = tile + ((cell - first_cell) * width);
      const std::vector<std::int64_t>* strides = nullptr;
      std::int64_t offset = 0;
      for (const ScatterCopy::Column& column : copy_.columns) {
        if (strides == nullptr || *strides != column.strides)
          offset = offset_of(cell, column.strides);
        strides = &column.strides;
        T* target = reinterpret_cast<T*>(column.target) + offset;
        const std::int64_t step = column.strides.back();
        for (std::int64_t k = 0; k < run; ++k) target[k * step] += source[k * width];
        ++source;
      }
      cell += run;
    }
    std::fill_n(tile, kTileCells * width, T{});
  }

  std::int64_t offset_of(std::int64_t cell, const std::vector<std::int64_t>& strides) const {
    std::int64_t offset = 0;
    for (std::size_t axis = strides.size() - 1; axis > 0; --axis) {
      offset += cell % copy_.shape[axis] * strides[axis];
      cell /= copy_.shape[axis];
    }
    return offset + (cell * strides.front());
  }

  const ScatterCopy& copy_;
  Extents extents_;
  std::span<std::byte* const> workers_;
};

}  // namespace

PrivateScatter::~PrivateScatter() {
  if (memory_ != nullptr) munmap(memory_, bytes_per_worker_ * used_.size());
}

std::size_t PrivateScatter::resident_bytes() const {
  return runtime::resident_bytes(memory_, bytes_per_worker_ * used_.size());
}

void PrivateScatter::release() {
  if (memory_ == nullptr || std::ranges::any_of(used_, &Flag::set)) return;
  munmap(std::exchange(memory_, nullptr), bytes_per_worker_ * used_.size());
  bytes_per_worker_ = 0;
}

void PrivateScatter::prepare(std::span<ScatterCopy> copies) {
  std::size_t bytes = 0;
  for (ScatterCopy& copy : copies) {
    const Extents extents(copy);
    const std::int64_t cell_bytes = copy.cell_width * scalar_bytes(copy.scalar);
    copy.cells_offset = bytes;
    bytes += extents.total * cell_bytes;
    copy.marks_offset = bytes + extents.mark_margin;
    bytes += round_up(extents.marks(), kPageBytes);
  }
  if (bytes > bytes_per_worker_ / 2) idle_launches_ = 0;
  // The parent may have been in the middle of a loop, so a forked child takes fresh memory.
  if (bytes <= bytes_per_worker_ && generation_ == fork_generation()) return;
  bytes = round_up(static_cast<std::int64_t>(bytes), kPageBytes);
  void* memory = mmap(nullptr, bytes * used_.size(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw OutOfMemoryError(fmt::format(
        "out of address space for {} threads' private copies of a scatter's target, {} bytes each. "
        "Lower cpu_max_num_threads, or device_memory_GB, a quarter of which limits these copies.",
        used_.size(), bytes));
  }
  // Huge pages would make whole grids resident, and map a grid's planes to the same cache sets.
  madvise(memory, bytes * used_.size(), MADV_NOHUGEPAGE);
  if (memory_ != nullptr) munmap(memory_, bytes_per_worker_ * used_.size());
  memory_ = static_cast<std::byte*>(memory);
  bytes_per_worker_ = bytes;
  generation_ = fork_generation();
}

std::byte* PrivateScatter::claim(int worker) {
  used_[worker].set = true;
  return memory_ + (worker * bytes_per_worker_);
}

void PrivateScatter::merge(std::span<const ScatterCopy> copies) {
  std::vector<std::byte*> workers;
  for (std::size_t worker = 0; worker < used_.size(); ++worker) {
    if (std::exchange(used_[worker].set, false))
      workers.push_back(memory_ + (worker * bytes_per_worker_));
  }
  if (workers.empty()) return;
  for (const ScatterCopy& copy : copies) {
    // clang-format off
    switch (copy.scalar) {
      case ScatterCopy::Scalar::kInt32:   Merger<std::uint32_t>(copy, workers).run(threads_); break;
      case ScatterCopy::Scalar::kInt64:   Merger<std::uint64_t>(copy, workers).run(threads_); break;
      case ScatterCopy::Scalar::kFloat32: Merger<float>(copy, workers).run(threads_); break;
      case ScatterCopy::Scalar::kFloat64: Merger<double>(copy, workers).run(threads_); break;
    }
    // clang-format on
  }
}

}  // namespace taichi_like::runtime
