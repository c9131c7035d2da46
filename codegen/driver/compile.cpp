// The cache has two kinds of entries. A front end's module leads to the lowered one, so a warm
// start runs no pass. The lowered module's text leads to the objects, so they outlast an edit that
// only renames things or moves lines.
#include "codegen/driver/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <utility>

#include "codegen/digest.h"
#include "codegen/driver/encoding.h"
#include "codegen/driver/limits.h"
#include "codegen/driver/pass_table.h"
#include "codegen/driver/step_timer.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::codegen {
namespace {

// One module can be lowered in several ways, for launches whose arguments allow other assumptions.
constexpr int kEntriesPerModule = 6;
// In instructions. An object has a fixed cost in LLVM and in the loader, which a shorter one would
// not repay by compiling beside the others.
constexpr ir::Id kMinGroupSize = 200;

ir::Id size_of(const Artifact& artifact, TaskRange tasks) {
  const std::vector<TaskLaunch>& all = artifact.plan.tasks;
  return artifact.module[all[tasks.end - 1].task].ref - all[tasks.begin].task;
}

Artifact make_artifact(ir::Module lowered, Assumptions assumptions, const Target& target,
                       Tuning tuning) {
  LaunchPlan plan(lowered, target, tuning);
  Artifact made{std::move(lowered), std::move(assumptions), std::move(plan)};
  for (std::size_t k = 0; k < made.plan.tasks.size(); ++k) {
    if (made.groups.empty() || size_of(made, made.groups.back()) >= kMinGroupSize)
      made.groups.push_back({k, k});
    ++made.groups.back().end;
  }
  if (made.groups.size() > 1 && size_of(made, made.groups.back()) < kMinGroupSize) {
    made.groups.pop_back();
    made.groups.back().end = made.plan.tasks.size();
  }
  return made;
}

Artifact lower(const ir::Module& module, const Target& target, const CompileOptions& options,
               const Trace& trace) {
  PassContext context{&target, options};
  ir::Module lowered = run_stages(module, pass_table(), context, trace);
  ir::verify(lowered);
  Artifact made =
      make_artifact(std::move(lowered), std::move(context.assumptions), target, options.tuning);
  check_limits(made.module, made.plan, target);
  std::string text = ir::print(made.module);
  for (const TaskLaunch& task : made.plan.tasks)
    text += fmt::format("{} {}\n", task.block_size, task.any_block);
  // Constants lie among the instructions but are not printed, so equal text can group otherwise.
  for (const TaskRange group : made.groups) text += fmt::format("{} ", group.end);
  made.code_id = digest(text);
  return made;
}

Artifact lower_through_cache(const ir::Module& module, const Target& target,
                             const CompileOptions& options, const Services& services) {
  if (services.cache == nullptr || options.assumptions.is_partial() ||
      !services.trace.ir_after.empty())
    return lower(module, target, options, services.trace);
  const StepTimer timer(services.trace);
  const std::string source = digest(Encoder::encode(target.identity(), options, module));
  std::string key;
  for (int k = 0; k < kEntriesPerModule; ++k) {
    key = fmt::format("lowered {} {}", source, k);
    const std::optional<std::string> entry = services.cache->find(key);
    ir::Module lowered;
    Assumptions assumptions;
    std::string code_id;
    if (!entry || !Decoder::decode(*entry, lowered, assumptions, code_id)) break;
    if (!assumptions.answer_alike(options.assumptions)) continue;
    Artifact kept =
        make_artifact(std::move(lowered), std::move(assumptions), target, options.tuning);
    kept.code_id = std::move(code_id);
    timer.report(kept.module, "lowered IR from the cache");
    return kept;
  }
  Artifact made = lower(module, target, options, services.trace);
  services.cache->store(key, Encoder::encode(made.module, made.assumptions, made.code_id));
  return made;
}

void run_jobs(const Services& services, std::size_t count,
              const std::function<void(std::size_t)>& job) {
  if (services.run_jobs) return services.run_jobs(count, job);
  for (std::size_t k = 0; k < count; ++k) job(k);
}

void generate(Artifact& artifact, const Target& target, const Services& services) {
  std::vector<std::vector<CodeJob>> by_group(artifact.groups.size());
  run_jobs(services, by_group.size(), [&](std::size_t k) {
    by_group[k] = target.prepare(artifact.module, artifact.plan, artifact.groups[k]);
  });
  std::vector<CodeJob> jobs;
  for (std::vector<CodeJob>& group : by_group) std::ranges::move(group, std::back_inserter(jobs));

  // The longest first, so that no thread is left with a long one at the end.
  std::vector<std::size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t k) { return jobs[k].size; });
  artifact.objects.resize(jobs.size());
  run_jobs(services, jobs.size(), [&](std::size_t k) {
    artifact.objects[order[k]] = std::exchange(jobs[order[k]].run, {})();
  });
}

}  // namespace

Artifact compile(const ir::Module& module, const Target& target, const CompileOptions& options,
                 const Services& services) {
  Artifact artifact = lower_through_cache(module, target, options, services);
  if (services.needs_code && !services.needs_code(artifact)) return artifact;
  const StepTimer timer(services.trace);
  const std::string key =
      Encoder::encode(target.identity(), artifact.code_id, artifact.plan.symbols);
  const auto entry = services.cache != nullptr ? services.cache->find(key) : std::nullopt;
  if (entry && Decoder::decode(*entry, artifact.objects)) {
    timer.report(artifact.module, "code from the cache");
    return artifact;
  }
  generate(artifact, target, services);
  if (services.cache != nullptr) services.cache->store(key, Encoder::encode(artifact.objects));
  timer.report(artifact.module, "code generation");
  return artifact;
}

std::string ir_hash(const ir::Module& module, const Target& target, CompileOptions options) {
  constexpr std::size_t kDigits = 16;
  options.for_hashing = true;
  options.tuning = {};
  options.assumptions = {};
  PassContext context{&target, options};
  return digest(ir::print(run_stages(module, pass_table(), context))).substr(0, kDigits);
}

}  // namespace taichi_like::codegen
