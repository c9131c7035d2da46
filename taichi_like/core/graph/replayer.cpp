#include "taichi_like/core/graph/replayer.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <set>

namespace taichi_like::detail {
namespace {

// A short capture is repeated up to this many launches, so that fusion can cross from one
// repetition to the next. Each length of a block divides it.
constexpr std::int64_t kUnrolledLaunches = 96;
// Fusion compiles, so it starts only with so many launches, or with one of so many iterations.
constexpr double kLaunchesBeforeFusing = 20000;
constexpr std::int64_t kLargeLaunchIterations = 1 << 21;
// This bounds the time that a long, irregular capture spends compiling.
constexpr std::size_t kMostFusedKernels = 32;

}  // namespace

Replayer::Replayer(Context& context, const std::vector<StoredLaunch>& launches)
    : context_(context),
      launches_(launches),
      // Debug mode and the profiler wait for each task, which a graph cannot do.
      may_be_graph_(context.cuda() != nullptr && !context.settings().debug &&
                    !context.settings().check_finite && !context.settings().kernel_profiler) {}

std::int64_t Replayer::run(std::int64_t repeats) {
  if (launches_.empty()) return repeats;
  std::unique_lock lock(context_.launch_mutex());
  context_.require_open();
  Program& program = program_for(repeats);
  // A tape must see each launch.
  if (may_be_graph_ && !context_.is_differentiating()) {
    if (!program.graph) try_to_make_graph(program);
    if (program.graph) {
      const std::int64_t done = program.graph->queue(repeats / program.repeats) * program.repeats;
      launches_run_ += static_cast<double>(done) * static_cast<double>(launches_.size());
      return done;
    }
  }
  const std::size_t end = program.repeats * launches_.size();
  launches_run_ += static_cast<double>(end);
  lock.unlock();
  for (const Step& step : program.steps) {
    step.choice.kernel ? run_fused(*step.choice.kernel, step.launch, end)
                       : launch_plainly(step.launch, 1);
  }
  return program.repeats;
}

void Replayer::launch_plainly(std::size_t first, std::size_t count) const {
  for (std::size_t k = first; k < first + count; ++k) {
    const StoredLaunch& launch = launches_[k % launches_.size()];
    launch.kernel->launch(launch.params, launch.arrays, {});
  }
}

// The plain launches neither print nor fault, so they can run under the lock too.
void Replayer::run_fused(const FusedKernel& kernel, std::size_t first, std::size_t end) const {
  using Clock = std::chrono::steady_clock;
  const std::scoped_lock lock(context_.launch_mutex());
  context_.require_open();
  Fuser& fuser = *context_.fuser();
  // A launch in between may have needed the shadows' memory.
  const runtime::Address shadows = fuser.shadows(kernel.shadow_bytes);
  if (shadows == 0 && kernel.shadow_bytes != 0) return launch_plainly(first, kernel.launches);
  const bool is_timed = context_.cpu() != nullptr && !fuser.is_forced() && kernel.contest.is_open();
  const bool is_fused = kernel.contest.is_fused_next();
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  is_fused ? kernel.run(context_, launches_from(first, end), shadows)
           : launch_plainly(first, kernel.launches);
  if (is_timed)
    kernel.contest.add(is_fused, std::chrono::duration<double>(Clock::now() - start).count());
}

bool Replayer::is_time_to_fuse(std::int64_t repeats) {
  if (!descriptions_.empty()) return true;
  const double launches =
      launches_run_ + (static_cast<double>(repeats) * static_cast<double>(launches_.size()));
  const bool is_first = launches_run_ == 0;
  if (!is_first && launches < kLaunchesBeforeFusing && !context_.settings().autotune) return false;
  bool is_due = launches >= kLaunchesBeforeFusing || context_.fuser()->is_forced();
  for (const StoredLaunch& launch : launches_) {
    if (launch.kernel->has_schedule() || launch.kernel->has_moving_memory()) continue;
    const PreparedLaunch prepared = launch.kernel->prepare(launch.params, launch.arrays);
    // The autotuner learns from plain launches.
    if (!prepared.is_final && context_.settings().autotune) return false;
    is_due |= most_iterations(*prepared.variant, launch.arrays) >= kLargeLaunchIterations;
  }
  return is_due;
}

void Replayer::describe_launches() {
  std::vector<Kernel::Description> all;
  all.reserve(launches_.size());
  for (const StoredLaunch& launch : launches_)
    all.push_back(launch.kernel->describe_for_fusion(launch.params, launch.arrays));
  descriptions_ = std::move(all);
}

Launches Replayer::launches_from(std::size_t first, std::size_t end) const {
  return [this, first, end](std::size_t k) -> std::optional<Candidate> {
    const runtime::LaunchNote& note = *descriptions_[(first + k) % descriptions_.size()].note;
    return first + k < end && note.kernel ? std::optional(Candidate(note)) : std::nullopt;
  };
}

Replayer::Program& Replayer::fused_program(Fuser& fuser, std::int64_t repeats) {
  repeats = std::min(repeats, std::max<std::int64_t>(kUnrolledLaunches / std::ssize(launches_), 1));
  if (const auto known = fused_.find(repeats); known != fused_.end()) return known->second;
  if (descriptions_.empty()) describe_launches();
  std::vector<Step> steps;
  std::set<const FusedKernel*> kernels;
  const std::size_t end = repeats * launches_.size();
  for (std::size_t at = 0; at < end;) {
    const Kernel::Description& own = descriptions_[at % launches_.size()];
    Step& step = steps.emplace_back(at, Fuser::Choice{nullptr, own.obstacle});
    if (own.note->kernel && kernels.size() == kMostFusedKernels) {
      step.choice.obstacle = "the capture already has as many fused kernels as it may";
    } else if (own.note->kernel) {
      step.choice = fuser.choose(launches_from(at, end));
    }
    if (step.choice.kernel) kernels.insert(step.choice.kernel.get());
    at += step.choice.kernel ? step.choice.kernel->launches : 1;
  }
  Program& program = fused_[repeats];
  program.repeats = repeats;
  program.steps = std::move(steps);
  program.is_fused = !kernels.empty();
  for (const FusedKernel* kernel : kernels)
    program.shadow_bytes = std::max(program.shadow_bytes, kernel->shadow_bytes);
  return program;
}

Replayer::Program& Replayer::program_for(std::int64_t repeats) {
  while (plain_.steps.size() < launches_.size()) plain_.steps.push_back({plain_.steps.size()});
  Fuser* fuser = context_.is_differentiating() ? nullptr : Fuser::of(context_);
  if (fuser == nullptr || !is_time_to_fuse(repeats)) return plain_;
  Program& program = fused_program(*fuser, repeats);
  if (program.shadow_bytes != 0) {
    const runtime::Address shadows = fuser->shadows(program.shadow_bytes);
    if (shadows == 0) return plain_;
    if (std::exchange(program.shadows, shadows) != shadows) program.graph.reset();
  }
  return program.is_fused ? program : plain_;
}

void Replayer::try_to_make_graph(Program& program) {
  std::vector<PreparedLaunch> sequence;
  for (const Step& step : program.steps) {
    if (step.choice.kernel) {
      const Launches members = launches_from(step.launch, program.repeats * launches_.size());
      sequence.push_back(
          step.choice.kernel->prepare(members, program.shadows).value_or(PreparedLaunch{}));
      continue;
    }
    const StoredLaunch& launch = launches_[step.launch % launches_.size()];
    may_be_graph_ = !launch.kernel->has_schedule();
    if (!may_be_graph_) return;
    sequence.push_back(launch.kernel->prepare(launch.params, launch.arrays));
    may_be_graph_ = fits_in_graph(*launch.kernel, sequence.back());
    if (!may_be_graph_ || !sequence.back().is_final) return;
  }
  program.graph.emplace(context_, sequence);
  // Making the graph allocates, which may have released the shadows.
  if (program.shadow_bytes != 0 &&
      context_.fuser()->shadows(program.shadow_bytes) != program.shadows)
    program.graph.reset();
}

std::vector<LaunchGroup> Replayer::inspect(std::int64_t repeats) {
  const std::scoped_lock lock(context_.launch_mutex());
  context_.require_open();
  const auto name_of = [&](std::size_t k) {
    return launches_[k % launches_.size()].kernel->signature().name;
  };
  std::vector<LaunchGroup> groups;
  Fuser* fuser = Fuser::of(context_);
  if (fuser == nullptr || launches_.empty()) {
    for (std::size_t k = 0; k < launches_.size(); ++k)
      groups.push_back(
          {{name_of(k)}, "", "fuse_launches is off, or debug or kernel_profiler is on"});
    return groups;
  }
  // Stop where the groups start to repeat.
  for (const Step& step : fused_program(*fuser, repeats).steps) {
    if (step.launch != 0 && step.launch % launches_.size() == 0) break;
    const FusedKernel* kernel = step.choice.kernel.get();
    LaunchGroup& group = groups.emplace_back();
    for (std::size_t k = 0; k < (kernel != nullptr ? kernel->launches : 1); ++k)
      group.kernels.push_back(name_of(step.launch + k));
    if (kernel == nullptr) {
      group.reason = step.choice.obstacle;
    } else if (kernel->contest.is_lost()) {
      group.reason = "the fused kernel was slower when it was timed";
    } else {
      group.reason = kernel->description;
      group.fusion = kernel->is_blocked ? "blocked" : "merged";
    }
  }
  return groups;
}

}  // namespace taichi_like::detail
