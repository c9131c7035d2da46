// Decides which launches of a context to fuse, and keeps the fused kernels.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "taichi_like/core/graph/fused_kernel.h"
#include "taichi_like/core/launch/background_job.h"

namespace taichi_like::detail {

// On a GPU it also fuses the launches that wait in the batch. Those never wait for the compiler:
// they run as they are until a background job has made their kernel.
class Fuser final : public runtime::LaunchCombiner {
 public:
  struct Choice {
    std::shared_ptr<const FusedKernel> kernel;  // null if the first launch runs alone
    std::string obstacle;
  };

  // The context's, made on first use. Null if fusion is off, or would change what a setting shows.
  // This and all members but combine() need the launch mutex.
  static Fuser* of(Context& context);
  explicit Fuser(Context& context);
  ~Fuser();
  Fuser(const Fuser&) = delete;
  Fuser& operator=(const Fuser&) = delete;

  bool is_forced() const { return is_forced_; }
  // Whether a launch may start a run of sweeps that is worth blocking.
  bool may_lead_block(const Fusible& kernel) const;

  // For a replay: what to run at the first of these launches. It compiles if it must.
  Choice choose(const Launches& launches);
  // Memory for one blocked kernel at a time, or 0 if so much cannot be spared. It may move when
  // more is asked for, and when it is released.
  runtime::Address shadows(std::size_t bytes);
  std::size_t spare_bytes() const { return shadows_ ? shadows_->size() : 0; }
  void release_spare();

  // Does what combine() has asked for and may not do itself: compiling and allocating.
  void do_chores() {
    if (has_chores_.load(std::memory_order_relaxed)) do_chores_now();
  }
  std::size_t combine(const runtime::QueuedCalls& calls, bool may_wait) override;

 private:
  struct Entry {
    enum class State : std::uint8_t { kSeen, kWanted, kSettled };
    State state = State::kSeen;
    double seconds = 0;  // an estimate of what fusion would have saved so far
    Choice choice;
  };
  struct Request {
    Window::Key key;
    fusion::Sequence sequence;
    std::vector<std::size_t> lengths;  // empty for a merge
  };

  static Request request_for(const Window& window, bool is_blocked);
  Choice compile(const Request& request) const;
  Choice settled_choice(const Window& window, bool is_blocked);
  const FusedKernel* ready_kernel(const Window& window, bool is_blocked, const Fusible& first);
  Entry& entry_for(const Window::Key& key);
  void settle(const Window::Key& key, Choice choice);
  void do_chores_now();
  void advance_job();

  Context& context_;
  Executor& executor_;
  const bool is_forced_;
  std::shared_ptr<runtime::Allocation> shadows_;
  std::size_t refused_bytes_ = ~std::size_t{0};
  std::atomic<bool> has_chores_ = false;

  // Guards the members below it. Its holder neither compiles nor uses the device.
  runtime::ForkSafeMutex mutex_;
  std::map<Window::Key, Entry> entries_;
  std::vector<Request> requests_;
  runtime::Address shadow_address_ = 0;
  std::size_t shadow_bytes_ = 0;
  std::size_t wanted_shadow_bytes_ = 0;

  // Used only by combine().
  Window sweeps_;
  Window loops_;
  std::vector<std::size_t> starts_;  // of each launch's calls

  Window::Key job_key_{};
  Choice job_choice_;
  std::unique_ptr<BackgroundJob> job_;  // last, since it uses the other members
};

}  // namespace taichi_like::detail
