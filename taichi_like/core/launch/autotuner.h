// Lets a kernel's own launches take turns among a few variants, and ends with the fastest.
// Everything here needs the launch mutex.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/launch/trials.h"

namespace taichi_like::detail {

class Autotuner {
 public:
  using Lower = std::function<std::unique_ptr<Variant>(codegen::Tuning)>;

  // Starts with the winners that the disk cache remembers, if it has any.
  Autotuner(Executor& executor, Lower lower);

  bool is_settled() const { return !trials_; }
  // The variant for the next launch, compiled.
  const Variant& next(Executor& executor);
  // Notes a launch of next() that was timed.
  void add_launch(Executor& executor, const Launch& launch);

  // The winners' variant, or the default while there are none. It may lack code.
  const Variant& chosen() const { return *variants_.front(); }
  // What became of one of its loops, for people.
  std::string describe(std::size_t task) const;

 private:
  void compile_candidate(Executor& executor);
  void finish_trials(Executor& executor);
  void settle(std::vector<std::size_t> winners);

  Lower lower_;
  bool gpu_;
  std::span<const codegen::LoopTuning> candidates_;
  std::string cache_key_;
  std::vector<std::unique_ptr<Variant>> variants_;  // of each candidate; at the end, of the winners
  std::optional<Trials> trials_;
  std::vector<std::size_t> winners_;
};

}  // namespace taichi_like::detail
