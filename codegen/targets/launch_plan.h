// The contract between a lowered module's code and its launches: where each argument is, and how
// each task is started.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/analysis/host_value.h"
#include "codegen/ir/module.h"
#include "codegen/targets/target.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen {

// A buffer's words are its address, then an array's extents, then a strided array's strides. A
// Private buffer's address is an offset into the worker's memory; a Scratch buffer has no words.
class ArgumentLayout {
 public:
  explicit ArgumentLayout(const ir::Signature& signature);

  std::uint32_t size() const { return size_; }
  static std::uint32_t param(std::uint32_t index) { return abi::kHeaderWords + index; }
  std::uint32_t address(ir::BufferId buffer) const { return first_word_[buffer]; }
  // The word of an ambient value that is not a constant.
  std::uint32_t word_of(const ir::Module& module, ir::Id ambient) const;

 private:
  std::vector<std::uint32_t> first_word_;
  std::uint32_t size_;
};

// The length of one axis of a loop, as a function of the argument block.
struct TripCount {
  HostValue begin;
  HostValue end;

  // Returns nothing if the host cannot compute the bounds.
  static std::optional<TripCount> of(const ir::Module& module, ir::Id loop,
                                     const ArgumentLayout& layout, std::size_t axis = 0);
  std::int64_t evaluate(std::span<const abi::Word> arguments) const;
};

struct TaskLaunch {
  ir::Id task = ir::kNoId;
  ir::Id loop = ir::kNoId;  // none in a serial task
  // The host must see its messages before the next task starts: it may fail, or it always prints.
  bool reports = false;
  std::vector<ir::BufferId> stored_scalars;  // the 0-D fields that it stores to

  // On a thread pool, whose unit of work is one vector of iterations.
  std::int64_t grain = 1;                    // the fewest units worth sending to another thread
  std::int64_t shortest_piece = 1;           // the fewest units between two polls for Ctrl-C
  std::vector<ir::BufferId> private_copies;  // the cell buffers that it scatters into

  // On a grid of thread blocks.
  std::uint32_t block_size = 1;  // also the stride, in iterations, between a thread's lanes
  std::int64_t block_iterations = 1;
  std::optional<TripCount> trips;
  bool reduces = false;              // each block ends by combining its threads' partial results
  bool strides = false;              // it is a grid-stride loop, so any grid will do
  bool any_block = false;            // the code works in smaller blocks too, so a launch may choose
  bool prefers_warp_blocks = false;  // a short loop gains from blocks of a single warp
  int waves = 1;  // a grid-stride loop's grid, in multiples of what fills the device
};

struct LaunchPlan {
  LaunchPlan(const ir::Module& module, const Target& target, Tuning tuning = {});

  ArgumentLayout layout;
  std::vector<TaskLaunch> tasks;
  std::vector<std::string> symbols;  // of each task's code
};

}  // namespace taichi_like::codegen
