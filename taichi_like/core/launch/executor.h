// Loads and runs kernels on one context's device. There is one kind of executor for each target.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "codegen/driver/compile.h"
#include "runtime/cuda/cuda_graph.h"
#include "runtime/cuda/launch_queue.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/launch/array_traits.h"
#include "taichi_like/core/launch/loaded_code.h"
#include "taichi_like/core/launch/messages.h"

namespace taichi_like::detail {

// A kernel compiled for one kind of arguments, and bound to its fields.
struct Variant : codegen::Artifact {
  explicit Variant(codegen::Artifact artifact) : Artifact(std::move(artifact)) {}

  std::vector<ir::BufferId> arrays;  // the buffer of each array argument
  std::vector<abi::Word> arguments;  // with the fields' addresses filled in
  std::size_t scratch_bytes = 0;
  const Code* code = nullptr;         // owned by the executor; null if a CodeFilter declined it
  std::shared_ptr<const void> lease;  // keeps `code` loaded
  std::shared_ptr<const ir::Signature> messages;  // for a GPU's log, which may outlive this
  bool is_installed = false;
};

// One run of a variant.
struct Launch {
  const Variant& variant;
  std::span<abi::Word> arguments;
  std::span<const ArrayParameter> parameters;
  std::span<const ArrayView> arrays;
  bool is_trial = false;  // the autotuner wants task_seconds
  std::size_t first_task = 0;
  std::size_t end_task = variant.plan.tasks.size();
  bool is_interruptible = true;
  Transcript transcript;
  std::vector<double> task_seconds;
  runtime::SideStream* side = nullptr;  // queues it there, on a GPU
  runtime::LaunchNote* note = nullptr;  // lets a GPU's batch fuse it
};

// Decides whether to generate machine code for a lowered kernel.
using CodeFilter = std::function<bool(const codegen::Artifact&)>;

class Executor {
 public:
  // The context's executor, made on first use. Needs the launch mutex.
  static const std::shared_ptr<Executor>& of(Context& context);
  virtual ~Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // ---- Compiling, from any thread. It takes no lock that a launch needs.
  const codegen::Target& target() const { return *target_; }
  const codegen::Threading& threading() const { return threading_; }
  // Null if the cache is off.
  codegen::DiskCache* disk() { return disk_ ? &*disk_ : nullptr; }
  // The cache key of the autotuner's winners for this code on this device.
  std::string tuning_key(const codegen::Artifact& artifact) const;
  // Compiles and loads. Kernels with the same lowered IR share their code, whatever their fields.
  // With no `fields`, their addresses are left to the caller.
  std::unique_ptr<Variant> compile(const ir::Module& module, std::span<const FieldBinding> fields,
                                   const codegen::CompileOptions& options,
                                   const CodeFilter& wants_code);

  // ---- Running. All of this needs the launch mutex.
  // Prepares a compiled variant for its first launch. Later calls do nothing.
  void install(Variant& variant);
  // Runs the tasks in order, up to the first that fails.
  virtual void run(Launch& launch) = 0;
  // Appends the messages that have arrived from asynchronous launches. After a wait, all have.
  virtual void collect(Transcript& /*transcript*/) {}
  // Whether collect() can ever find anything.
  virtual bool has_log() const { return false; }
  // Memory outside the device's pool that it keeps between launches.
  virtual std::size_t spare_bytes() const { return 0; }
  virtual void release_spare() {}

 protected:
  Executor(Context& context, std::unique_ptr<codegen::Target> target,
           codegen::Threading threading = {});
  // Loads an artifact's objects, on any thread.
  virtual std::unique_ptr<Code> load(const codegen::Artifact& artifact) = 0;
  // Runs jobs on the threads that a compile may use.
  void run_jobs(std::size_t count, const std::function<void(std::size_t)>& job) const;
  // Fills in the argument words through which the code reports messages, if they are launch-
  // invariant.
  virtual void connect(Variant& /*variant*/) {}
  // Calls `run_task`, waits for it, and returns the seconds that it took.
  virtual double time(const std::function<void()>& run_task) = 0;

  // Calls run_task(k) for each task up to the first that fails. Times it for trials and profiling.
  template <class RunTask>
  void run_tasks(Launch& launch, RunTask run_task) {
    for (std::size_t k = launch.first_task; k < launch.end_task && !launch.transcript.stopped;
         ++k) {
      if (launch.is_trial || context_.settings().kernel_profiler) {
        note_time(launch, k, time([&] { run_task(k); }));
      } else {
        run_task(k);
      }
    }
  }

  Context& context_;
  LoadedCode loaded_;

 private:
  void note_time(Launch& launch, std::size_t task, double seconds);

  std::unique_ptr<codegen::Target> target_;
  codegen::Threading threading_;
  codegen::Trace trace_;
  std::optional<codegen::DiskCache> disk_;
};

std::shared_ptr<Executor> make_cpu_executor(Context& context);
std::shared_ptr<Executor> make_cuda_executor(Context& context);

// Runs a CPU variant that has no messages and no private copies, without the thread pool.
void run_on_this_thread(const Variant& variant, std::span<const abi::Word> arguments);

// The warps of one task of a CUDA variant that the whole GPU holds at once.
std::int64_t resident_warps(const Variant& variant, std::size_t task);
// Whether a graph can hold the launch, once the autotuner has finished with it.
bool fits_in_graph(const Kernel& kernel, const PreparedLaunch& launch);
// Adds the launches that the CUDA executor would make for these arguments.
void append_graph_nodes(const Variant& variant, std::span<const abi::Word> arguments,
                        std::vector<runtime::GraphNode>& nodes);

}  // namespace taichi_like::detail
