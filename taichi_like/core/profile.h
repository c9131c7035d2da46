// What kernel_profiler records, in memory that does not grow with the length of a run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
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
    double seconds;
  };
  static constexpr std::size_t kMostTracedRuns = 100'000;

  void add(Task task, double seconds) {
    auto& [key, times] = *totals_.try_emplace(std::move(task)).first;
    times.shortest = times.runs++ == 0 ? seconds : std::min(times.shortest, seconds);
    times.longest = std::max(times.longest, seconds);
    times.total += seconds;
    if (trace_.size() == kMostTracedRuns) trace_.pop_front();
    trace_.push_back({&key, seconds});
  }

  void clear() {
    trace_.clear();
    totals_.clear();
  }

  const std::map<Task, Times>& totals() const { return totals_; }
  // The latest runs, in order.
  const std::deque<Run>& trace() const { return trace_; }

 private:
  std::map<Task, Times> totals_;
  std::deque<Run> trace_;
};

}  // namespace taichi_like::detail
