// A capture: launches that are recorded instead of run, and can be replayed any number of times.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_like/core/kernel.h"

namespace taichi_like::detail {

// Launches of a replay that run together, or one that runs alone.
struct LaunchGroup {
  std::vector<std::string> kernels;
  std::string fusion;  // "merged", "blocked", or empty
  std::string reason;
};

// Safe from any thread. Its members may wait for the launch mutex, and throw CaptureError.
class Recording {
 public:
  // Records this thread's launches until end(). `origin` is the user's "file:line".
  static std::shared_ptr<Recording> begin(std::shared_ptr<Context> context, std::string origin);
  // The recording that this thread is capturing into, or null.
  static std::shared_ptr<Recording> current();
  // Throws if this thread is capturing. `action` names the operation that cannot be captured.
  static void forbid(std::string_view action, std::string_view remedy);

  Recording(std::shared_ptr<Context> context, std::string origin);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  // Keeps the kernel and its ndarrays alive. The caller must keep other arrays alive.
  void add(std::shared_ptr<Kernel> kernel, std::span<const abi::Word> params,
           std::span<const ArrayView> arrays);
  // Keeps memory alive that its launches use.
  void keep(std::shared_ptr<void> memory);
  // Throws if the host has changed an array since a launch was given it: a replay would miss that.
  void end();

  // Runs all launches `repeats` times. Periodically calls `poll` between repeats; it may throw.
  void replay(std::int64_t repeats, const std::function<void()>& poll = {});

  // Says what a replay of so many repetitions fuses, or why not.
  std::vector<LaunchGroup> inspect(std::int64_t repeats);

  // Releases everything that it holds. `reason` completes "cannot be used, because".
  void discard(std::string reason);
  // Whether a recorded kernel has a field in this memory.
  bool uses(const runtime::Allocation& memory) const;

 private:
  struct Contents;

  [[noreturn]] void refuse(std::string_view action, std::string_view remedy) const;
  std::shared_ptr<Contents> contents() const;
  void require_ended() const;
  [[noreturn]] void refuse_refill(const std::string& kernel);

  const std::shared_ptr<Context> context_;
  const std::string origin_;
  std::atomic<bool> is_capturing_ = true;
  // Guarded by the launch mutex. A replay shares ownership, so it is safe from discard().
  std::shared_ptr<Contents> contents_;
  std::string why_discarded_;
};

}  // namespace taichi_like::detail
