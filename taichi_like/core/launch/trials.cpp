#include "taichi_like/core/launch/trials.h"

#include <algorithm>
#include <cmath>

namespace taichi_like::detail {
namespace {

constexpr int kWarmUpLaunches = 3;  // so a rarely run kernel pays for no extra compile
constexpr int kMostWatchedLaunches = 16;
constexpr std::size_t kFewestSamples = 3;  // so the median ignores one cold or disturbed launch
constexpr std::size_t kWantedSamples = 5;
constexpr double kClearWin = 0.97;
constexpr double kClearLoss = 1.5;
constexpr double kLongLaunchSeconds = 5e-3;  // so long that cold code makes no difference

double median_seconds_per_iteration(const std::vector<TaskSample>& samples) {
  std::vector<double> rates;
  rates.reserve(samples.size());
  for (const TaskSample& sample : samples) rates.push_back(sample.seconds / sample.iterations);
  std::ranges::sort(rates);
  return rates[(rates.size() - 1) / 2];
}

double mean_iterations(const std::vector<TaskSample>& samples) {
  double total = 0;
  for (const TaskSample& sample : samples) total += sample.iterations;
  return total / static_cast<double>(samples.size());
}

double typical_seconds(const std::vector<TaskSample>& samples) {
  return median_seconds_per_iteration(samples) * mean_iterations(samples);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-random-generator-seed): the order of turns should repeat
Trials::Trials(std::size_t candidates, std::size_t tasks)
    : candidates_(candidates,
                  {.changes = std::vector<bool>(tasks), .tasks = std::vector<Samples>(tasks)}) {}

void Trials::add_compile(std::size_t number, double seconds, const std::vector<bool>& changes) {
  Candidate& candidate = candidates_[number];
  candidate.compiled = true;
  longest_compile_ = std::max(longest_compile_, seconds);
  if (number == 0) return;
  spent_seconds_ += seconds;
  candidate.changes = changes;
  candidate.dropped = std::ranges::count(changes, true) == 0;
  if (candidate.dropped && number == next()) advance();
}

void Trials::add_launch(std::span<const TaskSample> samples) {
  // The first launch pays for page faults and for starting threads.
  for (std::size_t task = 0; launches_ > 0 && task < samples.size(); ++task) {
    const TaskSample& sample = samples[task];
    if (sample.iterations < 1) continue;
    const int size = std::ilogb(sample.iterations);
    is_worthwhile_ |= sample.seconds >= kShortestWorthTuning;
    const Samples& usual = candidates_[0].tasks[task];
    if (next() != 0 && usual.contains(size)) {
      const double expected = median_seconds_per_iteration(usual.at(size)) * sample.iterations;
      spent_seconds_ += std::max(sample.seconds - expected, 0.0);
    }
    candidates_[next()].tasks[task][size].push_back(sample);
  }
  if (next() != 0) candidates_[next()].dropped |= has_clearly_lost(candidates_[next()]);
  ++launches_;
  advance();
}

// Whether even its best launches were far slower than the default's, in every task that it changes.
bool Trials::has_clearly_lost(const Candidate& candidate) const {
  bool is_compared = false;
  for (std::size_t task = 0; task < candidate.tasks.size(); ++task) {
    if (!candidate.changes[task]) continue;
    for (const auto& [size, usual] : candidates_[0].tasks[task]) {
      const auto own = candidate.tasks[task].find(size);
      if (own == candidate.tasks[task].end()) return false;
      const double bound = kClearLoss * median_seconds_per_iteration(usual);
      const auto is_slow = [&](const TaskSample& sample) {
        return sample.seconds > bound * sample.iterations;
      };
      const bool is_sure = own->second.size() > 1 || typical_seconds(usual) > kLongLaunchSeconds;
      if (!is_sure || !std::ranges::all_of(own->second, is_slow)) return false;
      is_compared = true;
    }
  }
  return is_compared;
}

void Trials::advance() {
  if (!turns_.empty()) turns_.pop_back();
  finished_ = spent_seconds_ >= kBudgetSeconds ||
              launches_ >= (is_worthwhile_ ? kMostLaunches : kMostWatchedLaunches);
  if (finished_ || !is_worthwhile_ || launches_ < kWarmUpLaunches) return;
  // Half of the budget is kept for the launches, and for compiling the winners together.
  if (spent_seconds_ + longest_compile_ > kBudgetSeconds / 2) {
    for (Candidate& candidate : std::span(candidates_).subspan(1))
      candidate.dropped |= !candidate.compiled;
    std::erase_if(turns_, [&](std::size_t k) { return candidates_[k].dropped; });
  }
  if (!turns_.empty()) return;
  finished_ = has_enough_samples();
  if (!finished_) deal_round();
}

// Shuffled, so that each candidate sees each size even if the program's sizes are periodic.
void Trials::deal_round() {
  for (std::size_t k = 0; k < candidates_.size(); ++k) {
    if (!candidates_[k].dropped) turns_.push_back(k);
  }
  std::ranges::shuffle(turns_, shuffler_);
}

// Only the size at which a task takes longest must be well measured.
bool Trials::has_enough_samples() const {
  for (const Candidate& candidate : std::span(candidates_).subspan(1)) {
    if (candidate.dropped) continue;
    if (!candidate.compiled) return false;
    for (std::size_t task = 0; task < candidate.tasks.size(); ++task) {
      const Samples& usual = candidates_[0].tasks[task];
      if (!candidate.changes[task] || usual.empty()) continue;
      const auto& [size, longest] = *std::ranges::max_element(
          usual, {}, [](const auto& entry) { return typical_seconds(entry.second); });
      const auto own = candidate.tasks[task].find(size);
      if (own == candidate.tasks[task].end()) return false;
      if (std::min(own->second.size(), longest.size()) < kWantedSamples) return false;
    }
  }
  return true;
}

// The candidate's time relative to the default's, weighted by the sizes that the default saw. A
// size with too few samples to compare counts as a tie.
double Trials::relative_time(const Candidate& candidate, std::size_t task) const {
  double usual_total = 0;
  double own_total = 0;
  for (const auto& [size, usual] : candidates_[0].tasks[task]) {
    const auto own = candidate.tasks[task].find(size);
    const bool comparable = own != candidate.tasks[task].end() &&
                            std::min(own->second.size(), usual.size()) >= kFewestSamples;
    const double iterations = mean_iterations(usual) * static_cast<double>(usual.size());
    usual_total += median_seconds_per_iteration(usual) * iterations;
    own_total += median_seconds_per_iteration(comparable ? own->second : usual) * iterations;
  }
  return usual_total > 0 ? own_total / usual_total : 1;
}

std::vector<std::size_t> Trials::winners() const {
  std::vector<std::size_t> winners(candidates_[0].tasks.size());
  for (std::size_t task = 0; task < winners.size(); ++task) {
    double best = kClearWin;
    for (std::size_t k = 1; k < candidates_.size(); ++k) {
      const double time = candidates_[k].changes[task] ? relative_time(candidates_[k], task) : 1;
      if (time >= best) continue;
      best = time;
      winners[task] = k;
    }
  }
  return winners;
}

bool Trials::has_compared() const {
  return std::ranges::any_of(candidates_, [](const Candidate& candidate) {
    return std::ranges::count(candidate.changes, true) > 0;
  });
}

}  // namespace taichi_like::detail
