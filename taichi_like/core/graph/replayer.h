// Runs a capture's launches again and again: fused where they can be, and on a GPU as graphs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "taichi_like/core/graph/fuser.h"
#include "taichi_like/core/graph/graph_replay.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/core/stored_launch.h"

namespace taichi_like::detail {

class Replayer {
 public:
  // The launches must outlive this, and must not change after the first run.
  Replayer(Context& context, const std::vector<StoredLaunch>& launches);

  // Runs the launches between one and `repeats` times, and returns how many.
  std::int64_t run(std::int64_t repeats);
  // How run() would begin, once fusion has started. It compiles what that needs.
  std::vector<LaunchGroup> inspect(std::int64_t repeats);

 private:
  struct Step {
    std::size_t launch = 0;  // counted through the repetitions
    Fuser::Choice choice;
  };
  // Some repetitions of the launches.
  struct Program {
    std::int64_t repeats = 1;
    std::vector<Step> steps;
    bool is_fused = false;
    std::size_t shadow_bytes = 0;
    runtime::Address shadows = 0;  // as its graph has them
    std::optional<GraphReplay> graph;
  };

  void launch_plainly(std::size_t first, std::size_t count) const;
  void run_fused(const FusedKernel& kernel, std::size_t first, std::size_t end) const;

  // All of these need the launch mutex.
  bool is_time_to_fuse(std::int64_t repeats);
  void describe_launches();
  Launches launches_from(std::size_t first, std::size_t end) const;
  Program& fused_program(Fuser& fuser, std::int64_t repeats);
  Program& program_for(std::int64_t repeats);
  void try_to_make_graph(Program& program);

  Context& context_;
  const std::vector<StoredLaunch>& launches_;
  bool may_be_graph_;
  double launches_run_ = 0;
  std::vector<Kernel::Description> descriptions_;  // empty until fusion starts
  Program plain_;
  std::map<std::int64_t, Program> fused_;
};

}  // namespace taichi_like::detail
