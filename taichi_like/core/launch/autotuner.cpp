#include "taichi_like/core/launch/autotuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <tuple>
#include <utility>

#include "codegen/errors.h"

namespace taichi_like::detail {
namespace {

using codegen::LoopTuning;

constexpr auto kCpuCandidates = std::to_array<LoopTuning>(
    {{}, {.lanes_shift = 1}, {.lanes_shift = -1}, {.grain_shift = 3}, {.grain_shift = -2}});
constexpr auto kGpuCandidates = std::to_array<LoopTuning>({{},
                                                           {.block_size = 32},
                                                           {.block_size = 64},
                                                           {.block_size = 128},
                                                           {.block_size = 256},
                                                           {.block_size = 512},
                                                           {.lanes_shift = 1},
                                                           {.lanes_shift = -2},
                                                           {.waves = 4}});

auto shape_of(const Variant& variant, std::size_t k) {
  const codegen::TaskLaunch& task = variant.plan.tasks[k];
  return std::tuple(variant.module.plan(task.task).lanes, task.grain, task.block_size, task.waves);
}

std::vector<bool> changed_tasks(const Variant& usual, const Variant& candidate) {
  std::vector<bool> changes(usual.plan.tasks.size());
  if (candidate.plan.tasks.size() != changes.size()) return changes;
  for (std::size_t k = 0; k < changes.size(); ++k)
    changes[k] = shape_of(usual, k) != shape_of(candidate, k);
  return changes;
}

// 1 where the bounds are in the device's memory.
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

Autotuner::Autotuner(Executor& executor, Lower lower)
    : lower_(std::move(lower)), gpu_(executor.options().gpu), candidates_(kCpuCandidates) {
  if (gpu_) candidates_ = kGpuCandidates;
  variants_.resize(candidates_.size());
  variants_.front() = lower_({});
  const std::size_t tasks = chosen().plan.tasks.size();
  cache_key_ = executor.tuning_key(chosen());
  // The cache has a byte for each task.
  const auto kept = executor.disk() ? executor.disk()->find(cache_key_) : std::nullopt;
  const auto is_known = [&](std::size_t winner) { return winner < candidates_.size(); };
  if (kept && kept->size() == tasks && std::ranges::all_of(*kept, is_known)) {
    settle({kept->begin(), kept->end()});
  } else {
    trials_.emplace(candidates_.size(), tasks);
  }
}

const Variant& Autotuner::next(Executor& executor) {
  while (trials_) {
    const std::unique_ptr<Variant>& variant = variants_[trials_->next()];
    if (trials_->finished()) {
      finish_trials(executor);
    } else if (variant && variant->code != nullptr) {
      return *variant;
    } else {
      compile_candidate(executor);
    }
  }
  Variant& winner = *variants_.front();
  if (winner.code == nullptr) executor.compile(winner);
  return winner;
}

void Autotuner::compile_candidate(Executor& executor) {
  const auto start = std::chrono::steady_clock::now();
  const std::size_t number = trials_->next();
  std::vector<bool> changes(chosen().plan.tasks.size());
  if (number == 0) {
    executor.compile(*variants_.front());
  } else {
    try {
      auto variant = lower_(std::vector(changes.size(), candidates_[number]));
      std::vector<bool> found = changed_tasks(chosen(), *variant);
      if (found != changes) executor.compile(*variant);
      variants_[number] = std::move(variant);
      changes = std::move(found);
    } catch (const codegen::CompileError&) {
      variants_[number].reset();  // it passes a limit that the default keeps, and is dropped
    } catch (const OutOfMemoryError&) {
      variants_[number].reset();
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  trials_->add_compile(time.count(), changes);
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
    variants_.front() = lower_(tuning);
  }
  variants_.resize(1);
  winners_ = std::move(winners);
  trials_.reset();
}

std::string Autotuner::describe(std::size_t task) const {
  if (trials_) return "autotuning has not finished";
  if (task >= winners_.size() || winners_[task] == 0) return "autotuning kept the default";
  const LoopTuning& won = candidates_[winners_[task]];
  const auto [lanes, grain, block_size, waves] = shape_of(chosen(), task);
  if (won.block_size != 0) return fmt::format("autotuning chose blocks of {}", block_size);
  if (won.waves != 1) return fmt::format("autotuning chose a grid {} times as large", waves);
  if (won.grain_shift != 0)
    return fmt::format("autotuning chose chunks of at least {} iterations", grain * lanes);
  return fmt::format("autotuning chose {} {}", lanes,
                     gpu_ ? "iterations for each thread" : "lanes");
}

}  // namespace taichi_like::detail
