// Times a few variants of a kernel on the program's own launches, and keeps the fastest. Every
// method except the constructor needs the launch mutex.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taichi_like/core/launch/background_job.h"
#include "taichi_like/core/launch/executor.h"
#include "taichi_like/core/launch/trials.h"

namespace taichi_like::detail {

enum class TuningScope : std::uint8_t {
  kNone,
  // Only the rivals of doubted plans. They are compiled in the background, once the loops have run
  // for longer than that takes.
  kDoubts,
  kAll,
};

class Autotuner {
 public:
  using Compile = std::function<std::unique_ptr<Variant>(codegen::Tuning, const CodeFilter&)>;

  // Compiles the winners that are stored in the disk cache, or else the default.
  Autotuner(Executor& executor, Compile compile, TuningScope scope);

  bool is_settled() const { return !trials_ && !wanted_; }
  // The variant for the next launch, ready to run.
  const Variant& next(Executor& executor);
  // Whether that launch must be timed, and passed to add_launch().
  bool wants_time() const { return trials_ || (patience_ > 0 && untimed_launches_ == 0); }
  void add_launch(Executor& executor, const Launch& launch);

  // The winners' variant, or the default while there are none.
  const Variant& chosen() const { return *variants_.front(); }
  // Describes the tuning of one task's loop, for `inspect`. Empty if it is not tuned.
  std::string describe(const codegen::Target& target, std::size_t task) const;

 private:
  void watch(const Launch& launch);
  void advance_job();
  void compile_candidate();
  void finish_trials(Executor& executor);
  std::vector<codegen::LoopTuning> tuning_of_winners() const;

  Compile compile_;
  TuningScope scope_;
  std::span<const codegen::LoopTuning> candidates_;
  std::string cache_key_;
  std::vector<std::unique_ptr<Variant>> variants_;  // by candidate; once settled, only the winner
  std::optional<Trials> trials_;
  std::vector<std::size_t> winners_;

  // The next background compile.
  std::optional<std::vector<codegen::LoopTuning>> wanted_;
  double patience_ = 0;  // the seconds that doubted tasks must run before it starts
  int untimed_launches_ = 0;
  std::unique_ptr<Variant> made_;
  std::unique_ptr<BackgroundJob> job_;  // last, since it uses the other members
};

}  // namespace taichi_like::detail
