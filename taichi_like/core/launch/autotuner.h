// Times a few variants of a kernel on the program's own launches, and keeps the fastest. Every
// method except the constructor needs the launch mutex.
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
  using Compile = std::function<std::unique_ptr<Variant>(codegen::Tuning, const CodeFilter&)>;

  // Compiles the winners that are stored in the disk cache, or else the default.
  Autotuner(Executor& executor, Compile compile);

  bool is_settled() const { return !trials_; }
  // The variant for the next launch, ready to run.
  const Variant& next(Executor& executor);
  // Records a timed launch of next().
  void add_launch(Executor& executor, const Launch& launch);

  // The winners' variant, or the default while there are none.
  const Variant& chosen() const { return *variants_.front(); }
  // Describes the tuning of one task's loop, for `inspect`.
  std::string describe(const codegen::Target& target, std::size_t task) const;

 private:
  void compile_candidate();
  void finish_trials(Executor& executor);
  void settle(std::vector<std::size_t> winners);

  Compile compile_;
  std::span<const codegen::LoopTuning> candidates_;
  std::string cache_key_;
  std::vector<std::unique_ptr<Variant>> variants_;  // by candidate; once settled, only the winner
  std::optional<Trials> trials_;
  std::vector<std::size_t> winners_;
};

}  // namespace taichi_like::detail
