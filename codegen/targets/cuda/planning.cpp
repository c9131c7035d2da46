#include "codegen/targets/cuda/planning.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/values.h"
#include "codegen/analysis/variance.h"
#include "codegen/ir/refusal.h"
#include "codegen/targets/cuda/costs.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;
using abi::kWarpSize;

constexpr std::uint32_t kMaxBlockSize = 1024;

// Whether the inner loops access memory only by uniform loads, as in an all-pairs sum.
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

bool needs_small_blocks(const Module& m, Id loop) {
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (m.op(id) == Op::Store && m[id].count * byte_size(m.type(id)) > kWideElementBytes)
      return true;
  }
  return hot_length(m, loop) > kLongBodySize;
}

}  // namespace

void plan_blocks(const Module& m, const ArgumentLayout& layout, const LoopTuning& tuning,
                 TaskLaunch& launch) {
  const Instruction& loop = m[launch.loop];
  for (Id id = launch.loop; id < loop.ref; ++id)
    launch.reduces |= m[id].strategy == Strategy::Register || m[id].strategy == Strategy::Block;
  if (m.block_size(launch.loop) > kMaxBlockSize && is_cooperative(m, launch.loop)) {
    refuse(m.signature, loop.location,
           fmt::format("has block_dim={} for threads that work together, and a GPU block holds {}. "
                       "Use a smaller block_dim.",
                       m.block_size(launch.loop), kMaxBlockSize));
  }
  if (m.plan(launch.task).serial) {
    launch.strides = true;
    return;
  }
  const std::uint32_t asked = std::min(m.block_size(launch.loop), kMaxBlockSize);
  const std::uint32_t usual =
      is_cooperative(m, launch.loop) ? kCooperativeBlockSize : tuning.block_size;
  const std::uint32_t wanted = asked != 0 ? asked : usual;
  launch.block_size = wanted != 0                          ? wanted
                      : needs_small_blocks(m, launch.loop) ? kLongBodyBlockSize
                                                           : kUsualBlockSize;
  if (launch.reduces)
    launch.block_size = (launch.block_size + kWarpSize - 1) / kWarpSize * kWarpSize;
  launch.block_iterations = std::int64_t{launch.block_size} * m.plan(launch.task).lanes;
  launch.trips = TripCount::of(m, launch.loop, layout);
  const bool may_outgrow_grid =
      m.type(m.operand(launch.loop, 0)) == Type::I64 || launch.block_size < 4;
  launch.strides = launch.reduces || !launch.trips || may_outgrow_grid;
  launch.any_block = wanted == 0 && !launch.reduces && m.plan(launch.task).lanes == 1;
  launch.prefers_warp_blocks = launch.any_block && !only_broadcasts(m, launch.loop);
  if (launch.reduces || !launch.trips) launch.waves = tuning.waves;
}

Plan plan_threads(const Module& m, Id loop) {
  if (is_cooperative(m, loop)) {
    return {.flatten = m.rank(loop) > 1,
            .reason = "its threads work together, so each runs one iteration at a time"};
  }
  bool is_light = estimate_cost(m, m.first_region(loop)) <= kMaxLightCost &&
                  m.block_size(loop) == 0 &&
                  constant_trips(m, loop).value_or(kMinLightIterations) >= kMinLightIterations;
  for (Id id = loop + 1; is_light && id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    is_light = (is_pure(op) && !is_library_call(op) && op != Op::Rsqrt) ||
               info(op).form == Form::Marker || op == Op::If || op == Op::Load || op == Op::Store ||
               op == Op::Check || op == Op::Report || m[id].strategy == Strategy::Register ||
               m[id].strategy == Strategy::Block;
    // Vectorised, these become sm_90's packed s16x2 operations, which gave a wrong sum on an H100.
    is_light &= !(info(op).form == Form::Binary && is_integer(m.type(id)) &&
                  m.type(id) != Type::U1 && bit_width(m.type(id)) < 32);
  }
  return {
      .lanes = is_light ? kLightLanes : 1,
      .flatten = m.rank(loop) > 1,
      .reason = is_light
                    ? "its body is light, so each GPU thread keeps four iterations' loads in flight"
                    : "each GPU thread runs one iteration at a time"};
}

}  // namespace taichi_like::codegen::cuda
