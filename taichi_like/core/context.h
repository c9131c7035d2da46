// Owns a device and all that runs on it. Several contexts can live in one process.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/fork.h"
#include "taichi_like/core/profile.h"
#include "taichi_like/core/settings.h"
#include "taichi_like/core/settings_parser.h"

namespace taichi_like::detail {

class Differentiator;
class Executor;
class Field;
class Fuser;
struct Transcript;

// How a context calls its host program. The defaults are to write to stdout, to write to stderr,
// and to do nothing.
struct Callbacks {
  std::function<void(std::string_view)> write_output;
  std::function<void(std::string_view)> warn;
  std::function<void()> collect_garbage;
};

// An object that holds more memory than its contents need, and can release it on request.
class SpareMemory {
 public:
  // Releases what it can. Needs the launch mutex.
  virtual void release_spare() = 0;

 protected:
  ~SpareMemory() = default;
};

// Every object created in a context holds a shared_ptr to it.
class Context : public std::enable_shared_from_this<Context> {
 public:
  // Opens the device, or falls back to the CPU. Throws SettingError or ArchUnavailableError.
  explicit Context(const Settings& settings = {}, Callbacks callbacks = {},
                   const Options& options = {});
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // The effective settings, with the arch that is actually in use.
  const Settings& settings() const { return settings_; }
  // Sets fast_math, debug, a check, print_ir or kernel_profiler for new kernels.
  void set_switch(bool Settings::* option, bool value);
  // Why the requested arch is not in use; empty if it is.
  const std::string& fallback_reason() const { return fallback_reason_; }

  runtime::Device& device() const { return *device_; }
  // The device as a CPU, or null.
  runtime::CpuDevice* cpu() const { return cpu_; }
  // The device as a GPU, or null.
  runtime::CudaDevice* cuda() const { return cuda_; }

  // Held for the whole of a launch, but not while it compiles. Its holder may need the GIL for a
  // callback, so a Python thread must release the GIL before it blocks here (try_lock first).
  runtime::ForkSafeMutex& launch_mutex() { return launch_mutex_; }
  // A hash of the seed, plus the number of launches so far that drew random numbers. Each forked
  // child that inherits the context gets its own sequence. Both functions need the launch mutex.
  std::uint64_t random_counter() const {
    return random_counter_ + (runtime::fork_identity() - first_process_);
  }
  void count_random_launches(std::uint64_t launches) { random_counter_ += launches; }
  // Restores a value that random_counter() returned.
  void set_random_counter(std::uint64_t counter) { random_counter_ += counter - random_counter(); }
  // Device memory of at least `bytes`, with arbitrary contents. A larger request moves it.
  // Needs the launch mutex.
  runtime::Address scratch(std::size_t bytes);

  // Compiles and runs kernels. Null until the first kernel needs it. Needs the launch mutex.
  std::shared_ptr<Executor>& executor() { return executor_; }

  // Fuses launches. Null until a launch or a replay needs it. Needs the launch mutex.
  std::shared_ptr<Fuser>& fuser() { return fuser_; }

  // The gradients, and the duals, of its fields. Needs the launch mutex.
  std::array<std::vector<std::weak_ptr<Field>>, 2>& derivatives() { return derivatives_; }

  // The open tapes and forward modes, of all threads. Needs the launch mutex.
  std::vector<std::shared_ptr<Differentiator>>& differentiators() { return differentiators_; }
  // Whether any of them is intercepting launches.
  bool is_differentiating() const { return is_differentiating_.load(std::memory_order_relaxed); }
  void set_differentiating(bool is_on) { is_differentiating_ = is_on; }

  // What kernel_profiler has recorded. Needs the launch mutex.
  Profile& profile() { return profile_; }

  // Registers a holder, to be asked to release memory when that is short. Needs the launch mutex.
  void track_spare(const std::shared_ptr<SpareMemory>& holder);
  // The device's statistics. Spare memory of the executor and the fuser counts as cached.
  MemoryStats memory_stats();
  // Returns all cached and spare memory to the system.
  void empty_cache();

  // Waits for all launches, then calls deliver_reports().
  void synchronize();
  // Writes the pending output of GPU launches, and throws KernelFailure for their first fault. Call
  // it after every wait that returns a result to the program.
  void deliver_reports();
  // For program exit: waits for all launches, and reports a fault as a warning.
  void deliver_last_reports() noexcept;

  // Writes a kernel's printed output, unchanged.
  void write_output(std::string_view text) const;
  // Writes the transcript's output, and throws KernelFailure if it has a failure.
  void deliver(const Transcript& transcript) const;
  // Writes a one-line warning. `message` has no trailing newline.
  void warn(std::string_view message) const;

  // Waits for any running launch, then releases the threads and cached memory.
  void close() noexcept;
  bool is_open() const { return open_.load(std::memory_order_relaxed); }
  // Throws ContextClosedError after close().
  void require_open() const {
    if (!is_open()) throw_closed();
  }

 private:
  void open_device(const ResolvedSettings& resolved);
  void release_spare();
  void make_room();
  [[noreturn]] static void throw_closed();

  Callbacks callbacks_;
  Settings settings_;
  std::string fallback_reason_;
  std::unique_ptr<runtime::Device> device_;
  runtime::CpuDevice* cpu_ = nullptr;
  runtime::CudaDevice* cuda_ = nullptr;
  runtime::ForkSafeMutex launch_mutex_;
  std::uint64_t random_counter_ = 0;
  std::uint64_t first_process_ = runtime::fork_identity();
  std::shared_ptr<runtime::Allocation> scratch_;
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<Fuser> fuser_;
  std::array<std::vector<std::weak_ptr<Field>>, 2> derivatives_;
  std::vector<std::shared_ptr<Differentiator>> differentiators_;
  std::atomic<bool> is_differentiating_ = false;
  Profile profile_;
  std::vector<std::weak_ptr<SpareMemory>> spare_;
  std::atomic<bool> open_ = true;
};

}  // namespace taichi_like::detail
