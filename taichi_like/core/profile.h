// What kernel_profiler records, in memory that does not grow with the length of a run.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace taichi_like::detail {

class Profile {
 public:
  // A kernel's name, and which serial part or parallel loop of it.
  using Task = std::pair<std::string, std::string>;
  struct Times {
    std::int64_t runs = 0;
    double total = 0;  // seconds, like the rest
    double shortest = 0;
    double longest = 0;
  };
  struct Run {
    const Task* task;
    double start;  // since the context was made
    double seconds;
  };
  static constexpr std::size_t kMostTracedRuns = 100'000;

  // For a run that has just ended.
  void add(Task task, double seconds) {
    auto& [key, times] = *totals_.try_emplace(std::move(task)).first;
    times.shortest = times.runs++ == 0 ? seconds : std::min(times.shortest, seconds);
    times.longest = std::max(times.longest, seconds);
    times.total += seconds;
    if (trace_.size() == kMostTracedRuns) trace_.pop_front();
    // A viewer drops runs that overlap, which the jitter of two readings of the clock could make.
    const double now = std::chrono::duration<double>(Clock::now() - origin_).count();
    const double earliest = trace_.empty() ? 0 : trace_.back().start + trace_.back().seconds + 2e-9;
    trace_.push_back({&key, std::max(now - seconds, earliest), seconds});
  }

  void clear() {
    trace_.clear();
    totals_.clear();
  }

  const std::map<Task, Times>& totals() const { return totals_; }
  // The latest runs, in order.
  const std::deque<Run>& trace() const { return trace_; }
  // The same in the Trace Event format, which Perfetto opens. `label` describes a task.
  std::string trace_events(std::string_view device,
                           const std::function<std::string(const Task&)>& label) const;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point origin_ = Clock::now();
  std::map<Task, Times> totals_;
  std::deque<Run> trace_;
};

}  // namespace taichi_like::detail
