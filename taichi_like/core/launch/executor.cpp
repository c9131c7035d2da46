#include "taichi_like/core/launch/executor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "codegen/ir/printer.h"

namespace taichi_like::detail {

Executor& Executor::of(Context& context) {
  std::shared_ptr<Executor>& executor = context.executor();
  if (!executor)
    executor = context.cpu() != nullptr ? make_cpu_executor(context) : make_cuda_executor(context);
  return *executor;
}

Executor::Executor(Context& context, codegen::Target target)
    : context_(context), backend_(std::move(target)) {
  options_.gpu = backend_.target().gpu;
  options_.vector_bytes = backend_.target().vector_bytes;
  options_.vector_atomics = backend_.target().has_vector_atomics();
  if (const Settings& settings = context.settings(); settings.offline_cache) {
    disk_.emplace(settings.offline_cache_file_path, settings.offline_cache_max_size_of_files);
  }
  if (options_.gpu) return;
  if (context.settings().deterministic) {
    // A loop's width follows its atomics, and rounding its width: so no thread count may matter.
    constexpr std::int64_t kPrivateBytes = 32 << 20;
    options_.fixed_order = true;
    options_.max_private_bytes = kPrivateBytes;
    return;
  }
  const int threads = context.cpu()->threads().size();
  options_.single_thread = threads == 1;
  options_.max_private_bytes =
      static_cast<std::int64_t>(context.device().info().cap_bytes / 4 / threads);
}

codegen::PassOptions Executor::options() const {
  codegen::PassOptions options = options_;
  options.check_bounds = context_.settings().debug || context_.settings().check_out_of_bound;
  return options;
}

void Executor::note_time(Launch& launch, std::size_t task, double seconds) {
  launch.task_seconds.push_back(seconds);
  if (!context_.settings().kernel_profiler) return;
  const Variant& variant = launch.variant;
  const codegen::TaskLaunch& planned = variant.plan.tasks[task];
  const std::string what =
      planned.loop == ir::kNoId
          ? "serial"
          : fmt::format("loop at line {}", variant.module[planned.task].location.line);
  context_.profile().add({variant.module.signature.name, fmt::format("task {}, {}", task, what)},
                         seconds);
}

std::string Executor::tuning_key(const Variant& variant) const {
  const DeviceInfo& device = context_.device().info();
  return fmt::format("tuning {} {} {} {}\n{}", device.name, device.multiprocessors,
                     device.cpu_threads, backend_.target().features, ir::print(variant.module));
}

std::string Executor::machine_code(const Variant& variant, const std::string& text) {
  if (!disk_) return backend_.compile(variant.module, variant.plan);
  const codegen::Target& target = backend_.target();
  const std::string key = fmt::format("{} {} {} {} {} {}\n{}", target.processor, target.features,
                                      target.vector_bytes, target.has_avx512, target.stack_bytes,
                                      fmt::join(variant.plan.symbols, " "), text);
  if (auto kept = disk_->find(key)) return *std::move(kept);
  std::string code = backend_.compile(variant.module, variant.plan);
  disk_->store(key, code);
  return code;
}

void Executor::compile(Variant& variant) {
  std::string text = ir::print(variant.module);
  if (context_.settings().print_ir) {
    context_.write_output("// kernel " + variant.module.signature.name + "\n" + text);
  }
  for (const codegen::TaskLaunch& task : variant.plan.tasks)
    text += fmt::format("{} {}\n", task.block_size, task.any_block);
  auto [code, token] = loaded_.lease(codegen::digest(text),
                                     [&] { return load(variant, machine_code(variant, text)); });
  connect(variant);
  variant.code = code;
  variant.lease = std::move(token);
}

}  // namespace taichi_like::detail
