// Each worker's private copies of a scatter's targets, and adding them up afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/cpu/thread_pool.h"

namespace taichi_like::runtime {

// A copy has a cell for each element of the grid, in C order, and a byte that marks each tile.
struct ScatterCopy {
  enum class Scalar : std::uint8_t { kInt32, kInt64, kFloat32, kFloat64 };
  // Where one scalar of the cells belongs.
  struct Column {
    std::byte* target;
    std::vector<std::int64_t> strides;  // in scalars, for each axis
  };

  Scalar scalar = Scalar::kFloat32;
  std::int64_t cell_width = 1;  // scalars; those past the columns are padding
  std::vector<std::int64_t> shape;
  std::vector<Column> columns;
  std::vector<std::int64_t> reach;  // the distances, in cells, from a marked cell to those written

  // Set by PrivateScatter::prepare: where cell 0 and its mark lie in a worker's memory.
  std::size_t cells_offset = 0;
  std::size_t marks_offset = 0;
};

// The memory is all zero between loops, and only the pages that a worker touches are ever resident.
class PrivateScatter {
 public:
  PrivateScatter(ThreadPool& threads, int workers) : threads_(threads), used_(workers) {}
  ~PrivateScatter();
  PrivateScatter(const PrivateScatter&) = delete;
  PrivateScatter& operator=(const PrivateScatter&) = delete;

  // Lays the copies out and makes room. Throws OutOfMemoryError.
  void prepare(std::span<ScatterCopy> copies);
  // A worker's memory, which from now on counts as written.
  std::byte* claim(int worker);
  // Adds what the workers wrote to the targets, and clears it.
  void merge(std::span<const ScatterCopy> copies);

  std::size_t resident_bytes() const;
  // Gives the memory back, unless a loop is using it.
  void release();
  // Does that once many launches in a row have needed less than half of it.
  void count_launch() {
    if (++idle_launches_ == kMostIdleLaunches) release();
  }

 private:
  // Enough for the substeps between two scatters of a frame, which would fault each page in again.
  static constexpr std::int64_t kMostIdleLaunches = 10'000;

  struct alignas(64) Flag {
    bool set = false;
  };

  ThreadPool& threads_;
  std::byte* memory_ = nullptr;
  std::size_t bytes_per_worker_ = 0;
  std::uint32_t generation_ = 0;  // the fork generation that mapped the memory
  std::int64_t idle_launches_ = 0;
  std::vector<Flag> used_;
};

}  // namespace taichi_like::runtime
