#include "taichi_like/core/graph/fused_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/fusion/warp_kernel.h"
#include "taichi_like/core/graph/fused_arguments.h"
#include "taichi_like/core/graph/wavefront.h"

namespace taichi_like::detail {
namespace {

using fusion::Obstacle;

// The estimates are rough, and a longer block takes longer to compile.
constexpr double kLeastSpeedUp = 1.25;
constexpr double kLeastGainOfLongerBlock = 1.05;
constexpr std::size_t kFewestSweeps = 3;

// A kernel with a sequence's signature, and perhaps with shadows and params of its own after that.
class OneLaunch final : public FusedKernel {
 public:
  OneLaunch(Executor& executor, const fusion::Sequence& launched, const ir::Module& module)
      : variant_(compile_unbound(executor, module)), arguments_(launched, module.signature) {
    launches = launched.members.size();
    shadow_bytes = arguments_.shadow_bytes();
  }

  const Variant& variant() const { return *variant_; }
  void add_param(abi::Word word) { own_params_.push_back(word); }

  std::optional<PreparedLaunch> prepare(const Launches& members,
                                        runtime::Address shadows) const override {
    return PreparedLaunch{variant_.get(),
                          arguments_.block(*variant_, members, shadows, own_params_), false, true};
  }

 private:
  std::unique_ptr<Variant> variant_;
  FusedArguments arguments_;
  std::vector<abi::Word> own_params_;
};

// A tile starts each run of slices by filling its pipeline, and the last wave of warps may leave
// the GPU half empty. This weighs the two.
std::int64_t slices_for_each_tile(const fusion::Pass& pass, std::int64_t length,
                                  std::int64_t resident_warps) {
  // Warps at an edge are slower, so even one wave ends unevenly.
  constexpr double kUnevenShare = 0.5;
  double least = std::numeric_limits<double>::infinity();
  std::int64_t best = length;
  for (std::int64_t runs = 1; runs <= length; ++runs) {
    const std::int64_t slices = ((length - 1) / runs) + 1;
    const std::int64_t waves = ((runs * pass.tiles * pass.warps - 1) / resident_warps) + 1;
    const double time = (static_cast<double>(waves) + kUnevenShare) *
                        static_cast<double>(slices + pass.margins[0].below + pass.delay);
    if (time < least) best = slices;
    least = std::min(least, time);
  }
  return best;
}

fusion::WarpCosts warp_costs(const DeviceInfo& info) {
  // Only the cards for data centres, whose minor number is 0, have fast f64.
  const bool has_fast_f64 = info.compute_capability % 10 == 0 && info.compute_capability >= 60 &&
                            info.compute_capability <= 100;
  return {.f64_factor = has_fast_f64 ? 2.0 : 64.0};
}

std::unique_ptr<FusedKernel> block_for_warps(const DeviceInfo& info, Executor& executor,
                                             const fusion::Sequence& launched,
                                             const fusion::Sweeps& sweeps) {
  const fusion::Pipeline pipeline(sweeps, warp_costs(info));
  auto made = std::make_unique<OneLaunch>(executor, launched, fusion::warp_kernel(pipeline));
  const std::size_t first_task = made->variant().plan.tasks.size() - pipeline.passes.size();
  for (std::size_t k = 0; k < pipeline.passes.size(); ++k) {
    made->add_param(slices_for_each_tile(pipeline.passes[k], sweeps.domain[0].size(),
                                         resident_warps(made->variant(), first_task + k)));
  }
  made->description =
      fmt::format("{} sweeps in 2 passes over memory, with the values between them in registers",
                  sweeps.sweep_count());
  return made;
}

}  // namespace

void FusedKernel::run(Context& context, const Launches& members, runtime::Address shadows) const {
  PreparedLaunch prepared = prepare(members, shadows).value_or(PreparedLaunch{});
  Launch launch{.variant = *prepared.variant, .arguments = prepared.arguments};
  Executor::of(context)->run(launch);
}

std::unique_ptr<Variant> compile_unbound(Executor& executor, const ir::Module& module) {
  std::unique_ptr<Variant> variant =
      executor.compile(module, {}, {.threading = executor.threading()}, {});
  if (variant->scratch_bytes != 0) throw Obstacle("the fused loop would need a launch ahead of it");
  return variant;
}

std::unique_ptr<FusedKernel> merge_loops(Executor& executor, const fusion::Sequence& sequence) {
  auto made = std::make_unique<OneLaunch>(executor, sequence,
                                          fusion::merge(sequence, executor.target().costs()));
  made->description = fmt::format("{} loops run as one", made->launches);
  return made;
}

std::unique_ptr<FusedKernel> block_sweeps(Context& context, Executor& executor,
                                          const fusion::Sequence& sequence,
                                          std::span<const std::size_t> lengths) {
  const DeviceInfo& info = context.device().info();
  const bool is_forced = context.settings().fuse_launches == Fusion::kAlways;
  std::optional<fusion::Sweeps> best;
  double best_speed_up = 0;
  bool is_too_slow = false;
  std::string obstacle = "too few sweeps follow each other";
  for (const std::size_t length : lengths) {
    try {
      fusion::Sweeps sweeps(sequence.first(length));
      if (!sweeps.is_regular && !is_forced)
        throw Obstacle("the fields lie in blocks, or differ in the order of their axes");
      if (sweeps.sweep_count() < kFewestSweeps) continue;
      const double speed_up = context.cpu() != nullptr
                                  ? Wavefront::Tiling(sweeps, info.cpu_threads).speed_up
                                  : fusion::Pipeline(sweeps, warp_costs(info)).speed_up;
      is_too_slow = true;
      obstacle = "blocking these sweeps is not expected to be faster";
      if (!is_forced && speed_up < kLeastSpeedUp) continue;
      if (speed_up < best_speed_up * kLeastGainOfLongerBlock) continue;
      best.emplace(std::move(sweeps));
      best_speed_up = speed_up;
    } catch (const Obstacle& found) {
      if (!is_too_slow) obstacle = found.what();
      break;
    }
  }
  if (!best) throw Obstacle(obstacle);
  const fusion::Sequence launched = sequence.first(best->sequence.members.size());
  std::unique_ptr<FusedKernel> made =
      context.cpu() != nullptr
          ? std::make_unique<Wavefront>(executor, launched, *best, info.cpu_threads)
          : block_for_warps(info, executor, launched, *best);
  made->is_blocked = true;
  return made;
}

}  // namespace taichi_like::detail
