#include "codegen/targets/cpu/lane_obstacles.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/targets/cpu/costs.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

// A counter that only grows, like the length of a list, is no lock: nothing could release it.
bool only_grows(const Module& m, const Footprint& footprint, BufferId buffer) {
  return std::ranges::all_of(footprint.accesses().at(buffer), [&](Id id) {
    return m[id].combine == Op::Add &&
           std::ranges::all_of(m.access(id).values, [&](Id step) { return m.integer(step) > 0; });
  });
}

bool may_wait_on_atomic(const Module& m, Id loop, const Footprint& footprint, const Uses& uses) {
  for (Id id = loop; id < m[loop].ref; ++id) {
    if (m.op(id) == Op::Atomic && uses.any_result_used(id) && !only_grows(m, footprint, m[id].ref))
      return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> find_obstacle(const Module& m, Id loop, const Footprint& footprint,
                                         const Uses& uses) {
  const auto line = [&](Id id) { return describe_briefly(m.signature, m[id].location); };
  for (const auto& [buffer, accesses] : footprint.accesses()) {
    if (m.buffer(buffer).may_alias && !footprint.writes(accesses).empty())
      return "it writes an array argument that overlaps another, or itself";
  }
  std::int64_t local_bytes = 0;
  for (Id id = loop; id < m[loop].ref; ++id) {
    const Op op = m.op(id);
    if (op == Op::Local) local_bytes += std::int64_t{m[id].count} * byte_size(m.type(id));
    if (op == Op::Function || op == Op::Call)
      return fmt::format("{} calls a real func that is recursive, or too large to inline",
                         line(id));
    if (op == Op::Local && (m[id].count > kMaxLocalScalars || local_bytes > kMaxLocalBytes))
      return fmt::format("the matrix at {} is too large to keep once for each lane", line(id));
    if (op == Op::While && may_wait_on_atomic(m, id, footprint, uses))
      return fmt::format("the loop at {} may wait on an atomic, which would deadlock lanes",
                         line(id));
  }
  return std::nullopt;
}

}  // namespace taichi_like::codegen::cpu
