#include "taichi_like/core/launch/autotuner.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "codegen/errors.h"

namespace taichi_like::detail {
namespace {

using codegen::LoopTuning;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

auto shape_of(const codegen::Artifact& variant, std::size_t k) {
  const codegen::TaskLaunch& task = variant.plan.tasks[k];
  return std::tuple(variant.module.plan(task.task).lanes, task.grain, task.block_size, task.waves);
}

std::vector<bool> changed_tasks(const Variant& usual, const codegen::Artifact& candidate) {
  std::vector<bool> changes(usual.plan.tasks.size());
  if (candidate.plan.tasks.size() != changes.size()) return changes;
  for (std::size_t k = 0; k < changes.size(); ++k)
    changes[k] = shape_of(usual, k) != shape_of(candidate, k);
  return changes;
}

// An axis counts as 1 if the host cannot compute its bounds.
double iterations_of(const Launch& launch, ir::Id loop) {
  const Variant& variant = launch.variant;
  double iterations = 1;
  for (std::size_t axis = 0; loop != ir::kNoId && axis < variant.module.rank(loop); ++axis) {
    const auto trips = codegen::TripCount::of(variant.module, loop, variant.plan.layout, axis);
    if (trips) iterations *= static_cast<double>(trips->evaluate(launch.arguments));
  }
  return iterations;
}

}  // namespace

Autotuner::Autotuner(Executor& executor, Compile compile)
    : compile_(std::move(compile)),
      candidates_(executor.target().tuning_candidates()),
      variants_(candidates_.size()) {
  const auto start = Clock::now();
  std::vector<std::size_t> winners;  // the cache has a byte for each task
  variants_.front() = compile_({}, [&](const codegen::Artifact& usual) {
    cache_key_ = executor.tuning_key(usual);
    const auto kept = executor.disk() ? executor.disk()->find(cache_key_) : std::nullopt;
    const auto is_known = [&](std::size_t winner) { return winner < candidates_.size(); };
    if (kept && kept->size() == usual.plan.tasks.size() && std::ranges::all_of(*kept, is_known))
      winners.assign(kept->begin(), kept->end());
    return std::ranges::none_of(winners, std::identity());
  });
  if (!winners.empty()) {
    settle(std::move(winners));
    return;
  }
  const std::size_t tasks = chosen().plan.tasks.size();
  trials_.emplace(candidates_.size(), tasks);
  trials_->add_compile(seconds_since(start), std::vector<bool>(tasks));
}

const Variant& Autotuner::next(Executor& executor) {
  while (trials_) {
    const std::unique_ptr<Variant>& variant = variants_[trials_->next()];
    if (trials_->finished()) {
      finish_trials(executor);
    } else if (variant && variant->code != nullptr) {
      executor.install(*variant);
      return *variant;
    } else {
      compile_candidate();
    }
  }
  executor.install(*variants_.front());
  return *variants_.front();
}

void Autotuner::compile_candidate() {
  const auto start = Clock::now();
  const std::size_t number = trials_->next();
  const std::vector<bool> none(chosen().plan.tasks.size());
  std::vector<bool> changes;
  try {
    variants_[number] = compile_(std::vector(none.size(), candidates_[number]),
                                 [&](const codegen::Artifact& candidate) {
                                   changes = changed_tasks(chosen(), candidate);
                                   return changes != none;
                                 });
  } catch (const codegen::CompileError&) {
    changes = none;  // it exceeds a limit that the default respects, so drop it
  } catch (const OutOfMemoryError&) {
    changes = none;
  }
  trials_->add_compile(seconds_since(start), changes);
}

void Autotuner::add_launch(Executor& executor, const Launch& launch) {
  std::vector<TaskSample> samples;
  for (std::size_t k = 0; k < launch.task_seconds.size(); ++k) {
    const ir::Id loop = launch.variant.plan.tasks[k].loop;
    samples.push_back(
        {launch.task_seconds[k], loop == ir::kNoId ? 0 : iterations_of(launch, loop)});
  }
  // A launch that failed may have stopped anywhere.
  if (!launch.transcript.failure.empty()) samples.clear();
  trials_->add_launch(samples);
  if (trials_->finished()) finish_trials(executor);
}

void Autotuner::finish_trials(Executor& executor) {
  std::vector<std::size_t> winners = trials_->winners();
  if (executor.disk() && trials_->has_compared())
    executor.disk()->store(cache_key_, std::string(winners.begin(), winners.end()));
  settle(std::move(winners));
}

void Autotuner::settle(std::vector<std::size_t> winners) {
  if (std::ranges::any_of(winners, std::identity())) {
    std::vector<LoopTuning> tuning;
    tuning.reserve(winners.size());
    for (const std::size_t winner : winners) tuning.push_back(candidates_[winner]);
    variants_.front() = compile_(tuning, {});
  }
  variants_.resize(1);
  winners_ = std::move(winners);
  trials_.reset();
}

std::string Autotuner::describe(const codegen::Target& target, std::size_t task) const {
  if (trials_) return "autotuning has not finished";
  if (task >= winners_.size() || winners_[task] == 0) return "autotuning kept the default";
  const codegen::TaskLaunch& launch = chosen().plan.tasks[task];
  return "autotuning chose " + target.describe_tuning(candidates_[winners_[task]], launch,
                                                      chosen().module.plan(launch.task).lanes);
}

}  // namespace taichi_like::detail
