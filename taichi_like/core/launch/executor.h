// Compiles and runs kernels on one context's device. Everything here needs its launch mutex.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "codegen/backend.h"
#include "codegen/disk_cache.h"
#include "codegen/launch_plan.h"
#include "codegen/passes/passes.h"
#include "runtime/cuda/cuda_graph.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/launch/array_traits.h"
#include "taichi_like/core/launch/loaded_code.h"
#include "taichi_like/core/launch/messages.h"

namespace taichi_like::detail {

// A kernel lowered for one kind of array arguments.
struct Variant {
  Variant(ir::Module lowered, bool gpu, codegen::Tuning tuning)
      : module(std::move(lowered)), plan(module, gpu, tuning) {}

  ir::Module module;
  codegen::LaunchPlan plan;
  std::vector<ir::BufferId> arrays;  // the buffer of each array argument
  std::vector<abi::Word> arguments;  // with the fields' addresses filled in
  std::size_t scratch_bytes = 0;
  const Code* code = nullptr;                     // owned by the executor
  std::shared_ptr<const void> lease;              // keeps that loaded
  std::shared_ptr<const ir::Signature> messages;  // for a GPU's log, which may outlive this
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
};

class Executor {
 public:
  // The context's executor, made on first use.
  static Executor& of(Context& context);
  virtual ~Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  codegen::PassOptions options() const;
  codegen::Backend& backend() { return backend_; }
  // Null if the cache is off.
  codegen::DiskCache* disk() { return disk_ ? &*disk_ : nullptr; }
  // Where the cache keeps the autotuner's winners for this variant on this device.
  std::string tuning_key(const Variant& variant) const;

  // Gives the variant its code. Kernels with the same IR share it, whatever their fields'
  // addresses.
  void compile(Variant& variant);
  // Runs the tasks in order, up to the first that fails.
  virtual void run(Launch& launch) = 0;
  // Adds what has arrived from launches that were not waited for. After a wait, that is all.
  virtual void collect(Transcript& /*transcript*/) {}
  // Whether there may ever be anything to collect.
  virtual bool has_log() const { return false; }
  // Memory outside the device's pool that it keeps between launches.
  virtual std::size_t spare_bytes() const { return 0; }
  virtual void release_spare() {}

 protected:
  Executor(Context& context, codegen::Target target);
  // Loads what the backend compiled.
  virtual std::unique_ptr<Code> load(const Variant& variant, const std::string& compiled) = 0;
  // Fills in the words through which its code reports, where they are the same in each launch.
  virtual void connect(Variant& /*variant*/) {}
  // Calls `run_task`, waits for it, and gives the seconds that it took.
  virtual double time(const std::function<void()>& run_task) = 0;

  // Calls run_task(k) for each task up to the first that fails, timed if anyone wants that.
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
  LoadedCode loaded_;  // by the IR and the blocks' sizes

 private:
  std::string machine_code(const Variant& variant, const std::string& text);
  void note_time(Launch& launch, std::size_t task, double seconds);

  codegen::Backend backend_;
  codegen::PassOptions options_;
  std::optional<codegen::DiskCache> disk_;
};

std::shared_ptr<Executor> make_cpu_executor(Context& context);
std::shared_ptr<Executor> make_cuda_executor(Context& context);

// Adds the launches that the CUDA executor would make for these arguments.
void append_graph_nodes(const Variant& variant, std::span<const abi::Word> arguments,
                        std::vector<runtime::GraphNode>& nodes);

}  // namespace taichi_like::detail
