// The autotuner's decisions: which candidate runs next, when to stop, and which won for each task.
// It reads no clock and compiles nothing; its caller reports the times of launches and compiles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

namespace taichi_like::detail {

struct TaskSample {
  double seconds = 0;
  double iterations = 1;  // 1 if they are not known
};

// Candidate 0 is the default.
class Trials {
 public:
  static constexpr int kMostLaunches = 128;
  static constexpr double kShortestWorthTuning = 20e-6;
  static constexpr double kBudgetSeconds = 2;  // for compiles, and for running slower candidates

  Trials(std::size_t candidates, std::size_t tasks);

  bool finished() const { return finished_; }
  // The candidate for the next launch.
  std::size_t next() const { return turns_.empty() ? 0 : turns_.back(); }

  // Records that a candidate was compiled. `changes` says which tasks differ from the default's. If
  // none does, the candidate is dropped.
  void add_compile(std::size_t number, double seconds, const std::vector<bool>& changes);
  // Records a launch of next(), with a sample for each task.
  void add_launch(std::span<const TaskSample> samples);

  // The best candidate for each task.
  std::vector<std::size_t> winners() const;
  // Whether candidates were compared, so that the winners are worth remembering.
  bool has_compared() const;

 private:
  // One task's samples under one candidate, bucketed by log2 of their iteration count.
  using Samples = std::map<int, std::vector<TaskSample>>;

  struct Candidate {
    bool compiled = false;
    bool dropped = false;
    std::vector<bool> changes;
    std::vector<Samples> tasks;
  };

  void advance();
  void deal_round();
  bool has_clearly_lost(const Candidate& candidate) const;
  bool has_enough_samples() const;
  double relative_time(const Candidate& candidate, std::size_t task) const;

  std::vector<Candidate> candidates_;
  std::vector<std::size_t> turns_;  // the candidates left in this round, next one last
  std::minstd_rand shuffler_;
  int launches_ = 0;
  bool is_worthwhile_ = false;
  bool finished_ = false;
  double spent_seconds_ = 0;
  double longest_compile_ = 0;
};

}  // namespace taichi_like::detail
