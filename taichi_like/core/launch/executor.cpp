#include "taichi_like/core/launch/executor.h"

#include <fmt/format.h>

#include <utility>

#include "codegen/driver/step_timer.h"
#include "codegen/ir/printer.h"
#include "runtime/cpu/fan_out.h"
#include "runtime/cpu/host_resources.h"
#include "taichi_like/core/launch/background_job.h"

namespace taichi_like::detail {
namespace {

void bind_fields(Variant& variant, std::span<const FieldBinding> fields) {
  const ir::Signature& signature = variant.module.signature;
  variant.scratch_bytes = ir::scratch_bytes(signature);
  variant.arguments.resize(variant.plan.layout.size());
  auto field = fields.begin();
  for (ir::BufferId id = 0; id < signature.buffers.size(); ++id) {
    if (signature.buffers[id].kind == ir::BufferKind::Array) variant.arrays.push_back(id);
    if (signature.buffers[id].kind != ir::BufferKind::Field || fields.empty()) continue;
    variant.arguments[variant.plan.layout.address(id)] =
        field->memory->address() + field->byte_offset;
    ++field;
  }
}

}  // namespace

const std::shared_ptr<Executor>& Executor::of(Context& context) {
  std::shared_ptr<Executor>& executor = context.executor();
  if (!executor)
    executor = context.cpu() != nullptr ? make_cpu_executor(context) : make_cuda_executor(context);
  return executor;
}

Executor::Executor(Context& context, std::unique_ptr<codegen::Target> target,
                   codegen::Threading threading)
    : context_(context),
      target_(std::move(target)),
      threading_(threading),
      trace_{[&context](std::string_view text) { context.write_output(text); },
             context.settings().print_pass_times, context.settings().print_ir_after} {
  if (const Settings& settings = context.settings(); settings.offline_cache) {
    disk_.emplace(settings.offline_cache_file_path, settings.offline_cache_max_size_of_files);
  }
}

void Executor::run_jobs(std::size_t count, const std::function<void(std::size_t)>& job) const {
  if (BackgroundJob::is_this_thread()) {
    for (std::size_t k = 0; k < count; ++k) {
      BackgroundJob::leave_if_cancelled();
      job(k);
    }
    return;
  }
  const int threads = count > 1 ? context_.settings().num_compile_threads : 1;
  runtime::fan_out(count, threads > 0 ? threads : runtime::usable_cpus(), job);
}

std::string Executor::tuning_key(const codegen::Artifact& artifact) const {
  const DeviceInfo& device = context_.device().info();
  return fmt::format("tuning {} {} {} {} {}", device.name, device.multiprocessors,
                     device.cpu_threads, target_->identity(), artifact.code_id);
}

std::unique_ptr<Variant> Executor::compile(const ir::Module& module,
                                           std::span<const FieldBinding> fields,
                                           const codegen::CompileOptions& options,
                                           const CodeFilter& wants_code) {
  LoadedCode::Lease lease;
  bool must_load = false;
  const codegen::Services services{
      .cache = disk(),
      .run_jobs = [this](std::size_t count, const auto& job) { run_jobs(count, job); },
      .needs_code =
          [&](const codegen::Artifact& artifact) {
            if (wants_code && !wants_code(artifact)) return false;
            lease = loaded_.find(artifact.code_id);
            must_load = lease.code == nullptr;
            return must_load;
          },
      .trace = BackgroundJob::is_this_thread() ? codegen::Trace() : trace_};
  auto variant = std::make_unique<Variant>(codegen::compile(module, *target_, options, services));
  if (must_load) {
    const codegen::StepTimer timer(services.trace);
    lease = loaded_.add(variant->code_id, load(*variant));
    timer.report(variant->module, "loading");
    variant->objects.clear();
  }
  variant->code = lease.code;
  variant->lease = std::move(lease.token);
  bind_fields(*variant, fields);
  return variant;
}

void Executor::install(Variant& variant) {
  if (variant.is_installed) return;
  if (context_.settings().print_ir) {
    context_.write_output("// kernel " + variant.module.signature.name + "\n" +
                          ir::print(variant.module));
  }
  connect(variant);
  variant.is_installed = true;
}

void Executor::note_time(Launch& launch, std::size_t task, double seconds) {
  launch.task_seconds.push_back(seconds);
  if (!context_.settings().kernel_profiler) return;
  const ir::Module& m = launch.variant.module;
  const codegen::TaskLaunch& planned = launch.variant.plan.tasks[task];
  const std::string what =
      planned.loop == ir::kNoId
          ? "serial"
          : "loop at " + ir::describe_briefly(m.signature, m[planned.task].location);
  context_.profile().add({m.signature.name, fmt::format("task {}, {}", task, what)}, seconds);
}

}  // namespace taichi_like::detail
