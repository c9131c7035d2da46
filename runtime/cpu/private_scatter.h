// Privatises scatters on the CPU: each worker adds into its own copy of the target, without
// atomics, and the copies are summed into the target afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/cpu/thread_pool.h"

namespace taichi_like::runtime {

// Describes one private copy. It has a cell for each element of the target, in C order, and a dirty
// byte (a "mark") for each tile of cells.
struct ScatterCopy {
  enum class Scalar : std::uint8_t { kInt32, kInt64, kFloat32, kFloat64 };
  // The target of one scalar of each cell.
  struct Column {
    std::byte* target;
    std::vector<std::int64_t> strides;  // in scalars, for each axis
  };

  Scalar scalar = Scalar::kFloat32;
  std::int64_t cell_width = 1;  // scalars per cell; any beyond the columns are padding
  std::vector<std::int64_t> shape;
  std::vector<Column> columns;
  // A stencil marks one cell, and writes those at these offsets from it.
  std::vector<std::int64_t> reach;

  // Set by PrivateScatter::prepare: the offsets of cell 0 and of its mark in a worker's memory.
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

  // Assigns the copies their offsets, and maps enough memory. Throws OutOfMemoryError.
  void prepare(std::span<ScatterCopy> copies);
  // Returns a worker's memory, and notes that merge() must visit it.
  std::byte* claim(int worker);
  // Adds what the workers wrote to the targets, and clears it.
  void merge(std::span<const ScatterCopy> copies);

  std::size_t resident_bytes() const;
  // Unmaps the memory, unless a loop is using it.
  void release();
  // Call this at each launch. It unmaps the memory after many in a row have needed under half of
  // it.
  void count_launch() {
    if (++idle_launches_ == kMostIdleLaunches) release();
  }

 private:
  // Long enough to span the substeps between two scatters, which would otherwise fault every page
  // in again.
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
