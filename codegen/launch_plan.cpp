#include "codegen/launch_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/refusal.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

// About two microseconds of work, which is what waking another thread must be worth.
constexpr double kChunkCost = 16000;
constexpr std::int64_t kChunksInPiece = 16;
// Taichi runs this many iterations in order, and small in-place sweeps have come to rely on it.
constexpr std::int64_t kOrderedIterations = 512;
constexpr std::uint32_t kWarpSize = 32;
constexpr std::uint32_t kMaxBlockSize = 1024;
// Taichi's default, which a loop can observe once its threads work together.
constexpr std::uint32_t kCooperativeBlock = 128;

// How many vectors hold those iterations. The last one of each row may be nearly empty.
std::int64_t ordered_vectors(const Module& m, const Plan& plan, Id loop) {
  if (m.rank(loop) == 1) return kOrderedIterations / plan.lanes;
  const std::int64_t row = std::clamp<std::int64_t>(
      constant_extent(m, loop, m.rank(loop) - 1).value_or(1), 1, kOrderedIterations);
  return (kOrderedIterations + row - 1) / row * ((row + plan.lanes - 1) / plan.lanes);
}

void plan_for_cpu(const Module& m, const LoopTuning& tuning, TaskLaunch& launch) {
  const Plan& plan = m.plan(launch.task);
  const double cost = std::max(estimate_cost(m, m.first_region(launch.loop)), 1.0);
  const int shift = plan.ordered ? 0 : tuning.grain_shift;
  launch.grain = static_cast<std::int64_t>(std::ceil(std::ldexp(kChunkCost / cost, shift)));
  launch.shortest_piece = kChunksInPiece * launch.grain;
  if (plan.ordered) launch.grain = std::max(launch.grain, ordered_vectors(m, plan, launch.loop));
  if (plan.serial) launch.grain = std::numeric_limits<std::int64_t>::max() / 2;
  for (Id id = launch.loop; id < m[launch.loop].ref; ++id) {
    const bool scatters = m.op(id) == Op::Atomic && !m.buffer(m[id].ref).targets.empty();
    if (scatters && std::ranges::count(launch.private_copies, m[id].ref) == 0) {
      launch.private_copies.push_back(m[id].ref);
    }
  }
}

// Whether its inner loops reach memory only to read what all threads read, as over all pairs.
bool only_broadcasts(const Module& m, Id loop) {
  const Variance variance(m, loop);
  bool reads = false;
  Id inner_end = loop;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (is_loop(m.op(id))) inner_end = std::max(inner_end, m[id].ref);
    if (id > inner_end || !is_access(m.op(id))) continue;
    if (m.op(id) != Op::Load || !variance.all_uniform(m.operands(id))) return false;
    reads = true;
  }
  return reads;
}

void plan_for_gpu(const Module& m, const ArgumentLayout& layout, const LoopTuning& tuning,
                  TaskLaunch& launch) {
  constexpr Id kLongBody = 300;  // long bodies need many registers, which small blocks share better
  const Instruction& loop = m[launch.loop];
  for (Id id = launch.loop; id < loop.ref; ++id)
    launch.reduces |= m[id].strategy == Strategy::Register || m[id].strategy == Strategy::Block;
  if (loop.imm > kMaxBlockSize && is_cooperative(m, launch.loop)) {
    refuse(m.signature, loop.location,
           fmt::format("has block_dim={} for threads that work together, and a GPU block holds {}. "
                       "Use a smaller block_dim.",
                       loop.imm, kMaxBlockSize));
  }
  if (m.plan(launch.task).serial) {
    launch.strides = true;
    return;
  }
  const auto asked = static_cast<std::uint32_t>(std::min<std::uint64_t>(loop.imm, kMaxBlockSize));
  const std::uint32_t usual =
      is_cooperative(m, launch.loop) ? kCooperativeBlock : tuning.block_size;
  const std::uint32_t wanted = asked != 0 ? asked : usual;
  launch.block_size = wanted != 0 ? wanted : hot_length(m, launch.loop) > kLongBody ? 128 : 256;
  if (launch.reduces)
    launch.block_size = (launch.block_size + kWarpSize - 1) / kWarpSize * kWarpSize;
  launch.block_iterations = std::int64_t{launch.block_size} * m.plan(launch.task).lanes;
  launch.trips = TripCount::of(m, launch.loop, layout);
  const bool may_outgrow_grid =
      m.type(m.operand(launch.loop, 0)) == Type::I64 || launch.block_size < 4;
  launch.strides = launch.reduces || !launch.trips || may_outgrow_grid;
  launch.any_block = wanted == 0 && !launch.reduces && m.plan(launch.task).lanes == 1;
  launch.spreads_thinly = launch.any_block && !only_broadcasts(m, launch.loop);
  if (launch.reduces || !launch.trips) launch.waves = tuning.waves;
}

// A print under an `if` may never run, so it must not cost a wait.
bool needs_prompt_report(const Module& m, Id task) {
  for (Id id = task; id < m[task].ref; ++id) {
    if (m.op(id) == Op::Report) return true;
    if (m.op(id) == Op::If) id = m[id].ref;
  }
  return may_fail(m, task);
}

// It has the kernel's name, where that is plain, for profilers to show.
std::string task_symbol(const Signature& signature, std::size_t task) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string name = signature.name;
  std::ranges::replace_if(
      name, [&](char c) { return kPlain.find(c) == std::string_view::npos; }, '_');
  return fmt::format("kernel_{}_{}", name, task);
}

}  // namespace

ArgumentLayout::ArgumentLayout(const Signature& signature)
    : size_(param(static_cast<std::uint32_t>(signature.params.size()))) {
  for (const Buffer& buffer : signature.buffers) {
    first_word_.push_back(size_);
    if (buffer.kind != BufferKind::Scratch && buffer.kind != BufferKind::Shared) size_ += 1;
    if (buffer.kind == BufferKind::Array) size_ += buffer.rank;
    if (buffer.strided) size_ += buffer.rank + 2;
  }
}

std::uint32_t ArgumentLayout::word_of(const Module& module, Id ambient) const {
  const Instruction& at = module[ambient];
  if (at.op == Op::Entropy) return abi::kRandomKeyWord;
  if (at.op == Op::Param) return param(at.ref);
  const std::uint32_t extents = at.op == Op::Stride ? module.buffer(at.ref).rank : 0;
  return address(at.ref) + 1 + extents + static_cast<std::uint32_t>(at.imm);
}

std::optional<TripCount> TripCount::of(const Module& module, Id loop, const ArgumentLayout& layout,
                                       std::size_t axis) {
  const auto word_of = [&](Id ambient) { return layout.word_of(module, ambient); };
  const auto begin = HostValue::of(module, module.operand(loop, 2 * axis), word_of);
  const auto end = HostValue::of(module, module.operand(loop, (2 * axis) + 1), word_of);
  return begin && end ? std::optional(TripCount{*begin, *end}) : std::nullopt;
}

std::int64_t TripCount::evaluate(std::span<const abi::Word> arguments) const {
  const std::int64_t first = begin.evaluate(arguments).as_int();
  const std::int64_t last = end.evaluate(arguments).as_int();
  std::int64_t trips = 0;
  if (last <= first) return 0;
  return __builtin_sub_overflow(last, first, &trips) ? std::numeric_limits<std::int64_t>::max()
                                                     : trips;
}

LaunchPlan::LaunchPlan(const Module& module, bool gpu, Tuning tuning) : layout(module.signature) {
  for (const Id task : module.tasks()) {
    symbols.push_back(task_symbol(module.signature, tasks.size()));
    const LoopTuning wish = tasks.size() < tuning.size() ? tuning[tasks.size()] : LoopTuning{};
    TaskLaunch& launch = tasks.emplace_back();
    launch.task = task;
    launch.loop = module.loop_of(task);
    launch.reports = needs_prompt_report(module, task);
    for (Id id = task; id < module[task].ref; ++id) {
      if (module.op(id) == Op::Store && module.buffer(module[id].ref).rank == 0)
        launch.stored_scalars.push_back(module[id].ref);
    }
    if (launch.loop == kNoId) continue;
    gpu ? plan_for_gpu(module, layout, wish, launch) : plan_for_cpu(module, wish, launch);
  }
}

}  // namespace taichi_like::codegen
