#include "taichi_like/core/graph/fused_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "codegen/fusion/warp_kernel.h"
#include "taichi_like/core/graph/wavefront.h"

namespace taichi_like::detail {
namespace {

using fusion::Obstacle;

// The estimates are rough, and a longer block takes longer to compile.
constexpr double kLeastSpeedUp = 1.25;
constexpr double kLeastGainOfLongerBlock = 1.05;
constexpr std::size_t kFewestSweeps = 3;
constexpr std::size_t kShadowAlignment = 256;

// A kernel with a sequence's signature, and perhaps with shadows and params of its own after that.
class OneLaunch final : public FusedKernel {
 public:
  OneLaunch(Executor& executor, const fusion::Sequence& sequence, const ir::Module& module)
      : variant_(compile_unbound(executor, module)) {
    launches = sequence.members.size();
    for (const fusion::Member& member : sequence.members) buffers_.push_back(member.buffers);
    for (auto id = static_cast<ir::BufferId>(sequence.buffers.size());
         id < module.signature.buffers.size(); ++id) {
      const ir::Buffer& shadow = module.buffer(id);
      if (shadow.kind != ir::BufferKind::Field) continue;
      shadows_.emplace_back(id, shadow_bytes);
      const std::size_t bytes = ir::span_of(shadow) * ir::byte_size(shadow.type);
      shadow_bytes += (bytes + kShadowAlignment - 1) / kShadowAlignment * kShadowAlignment;
    }
  }

  const Variant& variant() const { return *variant_; }
  void add_param(abi::Word word) { own_params_.push_back(word); }

  std::optional<PreparedLaunch> prepare(const Launches& members,
                                        runtime::Address shadows) const override {
    PreparedLaunch launch{variant_.get(), variant_->arguments, false, true};
    const codegen::ArgumentLayout& layout = variant_->plan.layout;
    auto param = launch.arguments.begin() + abi::kHeaderWords;
    for (std::size_t k = 0; k < launches; ++k) {
      const Candidate member = member_of(members, k);
      param = std::ranges::copy(member.params(), param).out;
      for (std::size_t view = 0; view < buffers_[k].size(); ++view)
        launch.arguments[layout.address(buffers_[k][view])] = member.address(view);
    }
    std::ranges::copy(own_params_, param);
    for (const auto& [id, offset] : shadows_) launch.arguments[layout.address(id)] = shadows + offset;
    return launch;
  }

 private:
  std::unique_ptr<Variant> variant_;
  std::vector<std::vector<ir::BufferId>> buffers_;  // of each member's views
  std::vector<std::pair<ir::BufferId, std::size_t>> shadows_;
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
                                             const fusion::Sweeps& sweeps) {
  const fusion::Pipeline pipeline(sweeps, warp_costs(info));
  auto made = std::make_unique<OneLaunch>(executor, sweeps.sequence, fusion::warp_kernel(pipeline));
  for (std::size_t k = 0; k < pipeline.passes.size(); ++k) {
    made->add_param(slices_for_each_tile(pipeline.passes[k], sweeps.domain[0].size(),
                                         resident_warps(made->variant(), k)));
  }
  made->description = fmt::format("{} sweeps in 2 passes over memory, with the values between them in registers",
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
  std::unique_ptr<Variant> variant = executor.compile(module, {}, {.threading = executor.threading()}, {});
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
  std::unique_ptr<FusedKernel> made =
      context.cpu() != nullptr ? std::make_unique<Wavefront>(executor, *best, info.cpu_threads)
                               : block_for_warps(info, executor, *best);
  made->is_blocked = true;
  return made;
}

}  // namespace taichi_like::detail
