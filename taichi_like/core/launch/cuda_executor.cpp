// Queues tasks on the GPU.
#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <limits>

#include "codegen/analysis/cooperation.h"
#include "codegen/ir/refusal.h"
#include "codegen/targets/cuda/cuda_target.h"
#include "runtime/cuda/block_choice.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/cuda_timer.h"
#include "taichi_like/core/launch/background_job.h"
#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/launch/gpu_log.h"
#include "taichi_like/core/launch/staged_arrays.h"

namespace taichi_like::detail {
namespace {

struct CudaCode final : Code {
  struct Task {
    runtime::CudaFunction function;
    std::uint32_t block;
    std::int64_t resident_blocks;  // blocks that the whole GPU holds at once
    mutable bool has_run = false;  // under the launch mutex
  };

  std::vector<std::unique_ptr<runtime::CudaModule>> modules;  // one for each group of tasks
  std::vector<Task> tasks;
  int multiprocessors = 0;
};

struct LaunchShape {
  std::uint32_t grid;  // 0 for an empty loop
  std::uint32_t block;
};

LaunchShape shape_of(const Variant& variant, std::size_t k, std::span<const abi::Word> arguments) {
  const codegen::TaskLaunch& task = variant.plan.tasks[k];
  const auto& code = static_cast<const CudaCode&>(*variant.code);
  std::uint32_t block = code.tasks[k].block;
  if (task.loop == ir::kNoId || variant.module.plan(task.task).serial) return {1, block};
  const std::int64_t filling = code.tasks[k].resident_blocks * task.waves;
  if (!task.trips) return {static_cast<std::uint32_t>(filling), block};
  const std::int64_t trips = task.trips->evaluate(arguments);
  if (task.any_block)
    block = runtime::block_for_spread(block, trips, code.multiprocessors, task.prefers_warp_blocks);
  const std::int64_t each = task.any_block ? block : task.block_iterations;
  const std::int64_t blocks = trips == 0 ? 0 : ((trips - 1) / each) + 1;
  // Each block ends a reduction with an atomic, so fewer blocks are better there.
  const std::int64_t most = task.reduces ? filling : std::numeric_limits<std::int32_t>::max();
  return {static_cast<std::uint32_t>(std::min(blocks, most)), block};
}

std::uint32_t shared_bytes_of(const codegen::Artifact& artifact, std::size_t k,
                              const runtime::CudaModule& loaded) {
  const ir::Module& m = artifact.module;
  const ir::Id task = artifact.plan.tasks[k].task;
  const std::int64_t bytes = codegen::SharedLayout(m, task).bytes;
  if (bytes == 0 || bytes <= loaded.max_shared_bytes()) return static_cast<std::uint32_t>(bytes);
  ir::refuse(m.signature, m[task].location,
             fmt::format("has {} bytes of shared arrays in one loop, and a block of this "
                         "GPU holds {}. Make them smaller.",
                         bytes, loaded.max_shared_bytes()));
}

std::unique_ptr<codegen::Target> target_of(const Context& context) {
  const DeviceInfo& info = context.device().info();
  return codegen::cuda::make_target(
      codegen::cuda::choose_isa(info.compute_capability, info.ptx_version),
      context.settings().cuda_stack_limit);
}

class CudaExecutor final : public Executor {
 public:
  explicit CudaExecutor(Context& context)
      : Executor(context, target_of(context)), device_(*context.cuda()), timer_(device_.stream()) {}

  void run(Launch& launch) override {
    const Variant& variant = launch.variant;
    const auto& code = static_cast<const CudaCode&>(*variant.code);
    const StagedArrays staged(device_, launch);
    // Another library's stream must see a launch on its array at once, and a timer must too.
    const bool may_queue = std::ranges::all_of(launch.arrays, &ArrayView::padded) &&
                           !launch.is_trial && !context_.settings().kernel_profiler;
    run_tasks(launch, [&](std::size_t k) {
      const auto [grid, block] = shape_of(variant, k, launch.arguments);
      if (grid == 0) return;
      const CudaCode::Task& task = code.tasks[k];
      if (launch.note != nullptr) {
        launch.note->call = static_cast<std::uint32_t>(k);
        launch.note->calls = static_cast<std::uint32_t>(code.tasks.size());
      }
      device_.launch(
          {task.function, grid, block, launch.arguments},
          {variant.module.signature.name, launch.side, may_queue && task.has_run, launch.note});
      task.has_run = true;
      if (!variant.plan.tasks[k].reports) return;
      device_.synchronize();
      collect(launch.transcript);
    });
    staged.copy_back();
  }

  void collect(Transcript& transcript) override {
    if (!log_ || log_->collect(transcript)) return;
    context_.warn(fmt::format("kernels printed more than {} values at once; the rest are lost",
                              abi::kLogWords));
  }

  bool has_log() const override { return log_.has_value(); }

 private:
  void connect(Variant& variant) override {
    const ir::Signature& signature = variant.module.signature;
    bool has_messages = false;
    bool prints = false;
    for (const ir::Instruction& at : variant.module.instructions) {
      if (at.op != ir::Op::Report && at.op != ir::Op::Check && at.op != ir::Op::Call) continue;
      if (at.ref == ir::kNoMessage) continue;
      has_messages = true;
      prints |= signature.messages[at.ref].kind == ir::Message::Kind::Print;
    }
    if (!has_messages) return;
    if (!log_) log_.emplace(device_);
    variant.messages = std::make_shared<const ir::Signature>(ir::Signature{
        .name = signature.name, .messages = signature.messages, .frames = signature.frames});
    variant.arguments[abi::kMessagesWord] = log_->address();
    variant.arguments[abi::kReporterWord] = log_->add_reporter(variant.messages, prints);
  }

  double time(const std::function<void()>& run_task) override { return timer_.time(run_task); }

  // The driver compiles the PTX here, which takes about as long as generating it.
  std::unique_ptr<Code> load(const codegen::Artifact& artifact) override {
    auto code = std::make_unique<CudaCode>();
    code->multiprocessors = device_.info().multiprocessors;
    code->modules.resize(artifact.groups.size());
    code->tasks.resize(artifact.plan.tasks.size());
    // A background job must not hold up the program's own calls of the driver.
    const bool is_concurrent = artifact.groups.size() > 1 || BackgroundJob::is_this_thread();
    const auto usual = is_concurrent ? runtime::Assembly::kConcurrent : runtime::Assembly::kWhole;
    run_jobs(artifact.groups.size(), [&](std::size_t group) {
      const std::string& ptx = artifact.objects[group];
      code->modules[group] = device_.load_module(
          ptx, codegen::cuda::is_in_pieces(ptx) ? runtime::Assembly::kFunctionsApart : usual);
      for (std::size_t k = artifact.groups[group].begin; k < artifact.groups[group].end; ++k)
        code->tasks[k] = find_task(artifact, k, *code->modules[group]);
    });
    return code;
  }

  CudaCode::Task find_task(const codegen::Artifact& artifact, std::size_t k,
                           const runtime::CudaModule& module) const {
    const runtime::CudaFunction function =
        module.function(artifact.plan.symbols[k], shared_bytes_of(artifact, k, module));
    const auto resident = [&](std::uint32_t block) {
      return module.max_active_blocks(function, static_cast<int>(block));
    };
    const codegen::TaskLaunch& task = artifact.plan.tasks[k];
    const std::uint32_t block =
        task.any_block ? runtime::block_for_occupancy(task.block_size, resident) : task.block_size;
    return {function, block,
            std::int64_t{std::max(resident(block), 1)} * device_.info().multiprocessors};
  }

  runtime::CudaDevice& device_;
  runtime::CudaTimer timer_;
  std::optional<GpuLog> log_;
};

}  // namespace

std::shared_ptr<Executor> make_cuda_executor(Context& context) {
  return std::make_shared<CudaExecutor>(context);
}

std::int64_t resident_warps(const Variant& variant, std::size_t task) {
  const CudaCode::Task& loaded = static_cast<const CudaCode&>(*variant.code).tasks.at(task);
  return std::max<std::int64_t>(loaded.resident_blocks * loaded.block / abi::kWarpSize, 1);
}

bool fits_in_graph(const Kernel& kernel, const PreparedLaunch& launch) {
  // The host must see a print or a failed check before the next task, and addresses are fixed.
  return std::ranges::none_of(launch.variant->plan.tasks, &codegen::TaskLaunch::reports) &&
         !kernel.has_moving_memory();
}

void append_graph_nodes(const Variant& variant, std::span<const abi::Word> arguments,
                        std::vector<runtime::GraphNode>& nodes) {
  const auto& code = static_cast<const CudaCode&>(*variant.code);
  for (std::size_t k = 0; k < code.tasks.size(); ++k) {
    const auto [grid, block] = shape_of(variant, k, arguments);
    if (grid == 0) continue;
    nodes.push_back({code.tasks[k].function, grid, block, {arguments.begin(), arguments.end()}});
  }
}

}  // namespace taichi_like::detail
