#include "taichi_like/core/launch/autotuner.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <tuple>
#include <utility>

#include "codegen/driver/encoding.h"
#include "codegen/errors.h"

namespace taichi_like::detail {
namespace {

using codegen::LoopTuning;

constexpr auto kDoubtCandidates = std::to_array<LoopTuning>({{}, {.rival = true}});
// A rival's compile takes about this long for each instruction, and the loops run twice that first.
constexpr double kPatiencePerInstruction = 2 * 60e-6;
constexpr double kLeastPatience = 0.1;
// So that a few long launches do not start trials, which would slow as many again.
constexpr double kLongestCountedLaunch = 0.005;
constexpr int kLaunchesBetweenLooks = 64;  // at a kernel that is too short to tune

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

auto shape_of(const codegen::Artifact& variant, std::size_t k) {
  const codegen::TaskLaunch& task = variant.plan.tasks[k];
  return std::tuple(variant.module.plan(task.task).lanes, task.grain, task.block_size, task.waves);
}

bool is_doubted(const codegen::Artifact& variant, std::size_t k) {
  return variant.module.plan(variant.plan.tasks[k].task).doubted;
}

// None, if the candidate could not stand in for the default in every launch.
std::vector<bool> changed_tasks(const Variant& usual, const codegen::Artifact& candidate,
                                const LoopTuning& tuning) {
  using codegen::Encoder;
  std::vector<bool> changes(usual.plan.tasks.size());
  if (candidate.plan.tasks.size() != changes.size() ||
      Encoder::encode(usual.assumptions) != Encoder::encode(candidate.assumptions))
    return changes;
  for (std::size_t k = 0; k < changes.size(); ++k)
    changes[k] = tuning.rival ? is_doubted(usual, k) : shape_of(usual, k) != shape_of(candidate, k);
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

Autotuner::Autotuner(Executor& executor, Compile compile, TuningScope scope)
    : compile_(std::move(compile)),
      scope_(scope),
      candidates_(scope == TuningScope::kAll ? executor.target().tuning_candidates()
                                             : kDoubtCandidates),
      variants_(candidates_.size()) {
  const auto start = Clock::now();
  variants_.front() = compile_({}, [&](const codegen::Artifact& usual) {
    if (scope_ == TuningScope::kDoubts &&
        std::ranges::none_of(usual.module.signature.plans, &ir::Plan::doubted))
      scope_ = TuningScope::kNone;
    if (scope_ == TuningScope::kNone) return true;
    cache_key_ = executor.tuning_key(usual) + (scope_ == TuningScope::kAll ? " all" : " doubts");
    // The entry has a byte for each task.
    const auto kept = executor.disk() ? executor.disk()->find(cache_key_) : std::nullopt;
    const auto is_known = [&](std::size_t winner) { return winner < candidates_.size(); };
    if (kept && kept->size() == usual.plan.tasks.size() && std::ranges::all_of(*kept, is_known))
      winners_.assign(kept->begin(), kept->end());
    return std::ranges::none_of(winners_, std::identity());
  });
  if (std::ranges::any_of(winners_, std::identity()))
    variants_.front() = compile_(tuning_of_winners(), {});
  if (scope_ == TuningScope::kNone || !winners_.empty()) return;
  const std::size_t tasks = chosen().plan.tasks.size();
  if (scope_ == TuningScope::kDoubts) {
    wanted_.emplace(tasks, candidates_.back());
    // Beside serial code, the compile takes a core that would be idle.
    const bool is_serial =
        std::ranges::count(chosen().plan.tasks, ir::kNoId, &codegen::TaskLaunch::loop) ==
        std::ssize(chosen().plan.tasks);
    patience_ =
        std::max(kLeastPatience, is_serial ? 0 : kPatiencePerInstruction * chosen().module.size());
    return;
  }
  trials_.emplace(candidates_.size(), tasks);
  trials_->add_compile(0, seconds_since(start), std::vector<bool>(tasks));
}

const Variant& Autotuner::next(Executor& executor) {
  if (untimed_launches_ > 0) --untimed_launches_;
  if (wanted_ && patience_ <= 0) advance_job();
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

void Autotuner::watch(const Launch& launch) {
  double seconds = 0;
  for (std::size_t k = 0; k < launch.task_seconds.size(); ++k)
    seconds += is_doubted(launch.variant, k) ? launch.task_seconds[k] : 0;
  if (seconds < Trials::kShortestWorthTuning) {
    untimed_launches_ = kLaunchesBetweenLooks;
  } else {
    patience_ -= std::min(seconds, kLongestCountedLaunch);
  }
}

// Starts the wanted compile, or takes its result: first the rival, and then a mix of winners.
void Autotuner::advance_job() {
  if (!job_)
    job_ = BackgroundJob::try_start([this, tuning = wanted_.value_or(std::vector<LoopTuning>())] {
      made_ = compile_(tuning, {});
    });
  if (!job_ || job_->state() == BackgroundJob::State::kRunning) return;
  if (std::exchange(job_, nullptr)->state() == BackgroundJob::State::kCancelled) {
    patience_ = kLeastPatience;
    return;
  }
  wanted_.reset();
  if (!made_) {
    winners_.clear();  // it exceeds a limit that the default respects
  } else if (!winners_.empty()) {
    variants_.front() = std::move(made_);
  } else {
    const std::vector<bool> changes = changed_tasks(chosen(), *made_, candidates_.back());
    variants_.back() = std::move(made_);
    trials_.emplace(candidates_.size(), changes.size());
    trials_->add_compile(1, 0, changes);
  }
}

void Autotuner::compile_candidate() {
  const auto start = Clock::now();
  const std::size_t number = trials_->next();
  const std::vector<bool> none(chosen().plan.tasks.size());
  std::vector<bool> changes;
  try {
    variants_[number] = compile_(
        std::vector(none.size(), candidates_[number]), [&](const codegen::Artifact& candidate) {
          changes = changed_tasks(chosen(), candidate, candidates_[number]);
          return changes != none;
        });
  } catch (const codegen::CompileError&) {
    changes = none;  // it exceeds a limit that the default respects, so drop it
  } catch (const OutOfMemoryError&) {
    changes = none;
  }
  trials_->add_compile(number, seconds_since(start), changes);
}

void Autotuner::add_launch(Executor& executor, const Launch& launch) {
  if (!trials_) return watch(launch);
  std::vector<TaskSample> samples;
  for (std::size_t k = 0; k < launch.task_seconds.size(); ++k) {
    const ir::Id loop = launch.variant.plan.tasks[k].loop;
    const bool is_tuned = loop != ir::kNoId || is_doubted(launch.variant, k);
    samples.push_back({launch.task_seconds[k], is_tuned ? iterations_of(launch, loop) : 0});
  }
  // A launch that failed may have stopped anywhere.
  if (!launch.transcript.failure.empty()) samples.clear();
  trials_->add_launch(samples);
  if (trials_->finished()) finish_trials(executor);
}

void Autotuner::finish_trials(Executor& executor) {
  winners_ = trials_->winners();
  if (executor.disk() && trials_->has_compared())
    executor.disk()->store(cache_key_, std::string(winners_.begin(), winners_.end()));
  trials_.reset();
  bool rival_won_all = true;
  for (std::size_t k = 0; k < winners_.size(); ++k)
    rival_won_all &= winners_[k] != 0 || !is_doubted(chosen(), k);
  if (std::ranges::any_of(winners_, std::identity())) {
    if (scope_ == TuningScope::kAll) {
      variants_.front() = compile_(tuning_of_winners(), {});
    } else if (rival_won_all) {
      variants_.front() = std::move(variants_.back());
    } else {
      wanted_ = tuning_of_winners();
    }
  }
  variants_.resize(1);
}

std::vector<LoopTuning> Autotuner::tuning_of_winners() const {
  std::vector<LoopTuning> tuning;
  tuning.reserve(winners_.size());
  for (const std::size_t winner : winners_) tuning.push_back(candidates_[winner]);
  return tuning;
}

std::string Autotuner::describe(const codegen::Target& target, std::size_t task) const {
  if (scope_ != TuningScope::kAll &&
      (!is_settled() || winners_.empty() || !is_doubted(chosen(), task)))
    return "";
  if (trials_) return "autotuning has not finished";
  if (task >= winners_.size() || winners_[task] == 0) return "autotuning kept the default";
  const codegen::TaskLaunch& launch = chosen().plan.tasks[task];
  return "autotuning chose " + target.describe_tuning(candidates_[winners_[task]], launch,
                                                      chosen().module.plan(launch.task).lanes);
}

}  // namespace taichi_like::detail
