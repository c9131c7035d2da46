// Code that does the work of several neighbouring launches, and leaves the same bits.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "taichi_like/core/graph/contest.h"
#include "taichi_like/core/graph/window.h"

namespace taichi_like::detail {

// It serves any launches whose Window has the key that it was made for.
class FusedKernel {
 public:
  virtual ~FusedKernel() = default;

  // Its one launch, or nothing if it is more than that. `shadows` has shadow_bytes.
  virtual std::optional<PreparedLaunch> prepare(const Launches& members,
                                                runtime::Address shadows) const = 0;
  // Needs the launch mutex.
  virtual void run(Context& context, const Launches& members, runtime::Address shadows) const;

  std::size_t launches = 0;  // that it replaces
  bool is_blocked = false;   // in time; otherwise its loops are merged
  std::string description;
  std::size_t shadow_bytes = 0;
  mutable Contest contest;  // needs the launch mutex
};

// These take no lock, and throw fusion::Obstacle.
std::unique_ptr<FusedKernel> merge_loops(Executor& executor, const fusion::Sequence& sequence);
// Takes whichever of these numbers of launches is expected to gain the most.
std::unique_ptr<FusedKernel> block_sweeps(Context& context, Executor& executor,
                                          const fusion::Sequence& sequence,
                                          std::span<const std::size_t> lengths);

// Compiles a module of fusion's own, whose addresses are filled in at each launch.
std::unique_ptr<Variant> compile_unbound(Executor& executor, const ir::Module& module);

}  // namespace taichi_like::detail
