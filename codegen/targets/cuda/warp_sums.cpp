#include "codegen/targets/cuda/warp_sums.h"

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/variance.h"
#include "codegen/targets/cuda/costs.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen::cuda {

using namespace ir;

namespace {

constexpr int kWarpBits = std::countr_zero(unsigned{abi::kWarpSize});

// Whether this divides the induction variable by at least a warp's size, as the outer indices of a
// flattened loop do.
bool is_warp_uniform_quotient(const Module& m, Id loop, Id id) {
  const Op op = m.op(id);
  if ((op != Op::Div && op != Op::FloorDiv && op != Op::Shr) ||
      m.operand(id, 0) != Module::argument(loop, 0)) {
    return false;
  }
  const int least = op == Op::Shr ? kWarpBits : 1 << kWarpBits;
  return m.integer(m.operand(id, 1)).value_or(least) >= least;
}

bool is_cold(const Module& m, Id loop, Id atomic) {
  for (Id id = loop; id < atomic; ++id) {
    if (has_cold_side(m, id) && m.first_region(id).end < atomic && atomic < m[id].ref) return true;
  }
  return false;
}

}  // namespace

WarpSums find_warp_sums(const Module& m, Id loop, const Uses& uses) {
  if (!has_op(m, loop, Op::Atomic) || is_cooperative(m, loop)) return {};
  std::vector<bool> same(m[loop].ref - loop);
  const auto is_same = [&](Id id) { return !m.contains(loop, id) || same[id - loop]; };
  std::map<BufferId, Values> accesses;
  Values regions(m[loop].ref - loop);  // the Yield that ends the region of each atomic
  Values open{m[loop].ref};
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    const Instruction& at = m[id];
    if (is_region(at.op)) open.insert(open.end(), {at.ref, m.first_region(id).end});
    while (open.back() == id) open.pop_back();
    regions[id - loop] = open.back();
    if (is_access(at.op)) accesses[at.ref].push_back(id);
    if (is_pure(at.op) || at.op == Op::Load) {
      same[id - loop] =
          is_warp_uniform_quotient(m, loop, id) || std::ranges::all_of(m.operands(id), is_same);
    } else if (at.op == Op::Result) {
      same[id - loop] = is_same(at.ref);
    } else if (at.op == Op::Argument && m.op(at.ref) == Op::For) {
      same[id - loop] = id == Module::argument(at.ref, 0) && is_same(m.operand(at.ref, 0));
    }
  }
  const Variance across_threads(m, loop);
  WarpSums found;
  for (const auto& [buffer, all] : accesses) {
    for (const Id id : all) {
      if (m[id].combine == Op::Max && m[id].strategy == Strategy::Shared &&
          m.type(id) == Type::I32 && m[id].count == 1 && m.constant(m.operands(id).back()) &&
          uses.any_result_used(id))
        found.claims.insert(id);
    }
    if (m[all.front()].combine != Op::Add || !only_accumulate(m, all, uses) ||
        m.buffer(buffer).may_alias || bit_width(m.buffer(buffer).type) < 32) {
      continue;
    }
    for (const Id id : all) {
      const Id offset = m.operand(id, 0);
      if (m[id].strategy != Strategy::Register && is_same(offset)) {
        found.uniform.insert(id);
      } else if (m[id].strategy == Strategy::Shared && !across_threads.stride(offset) &&
                 !is_cold(m, loop, id)) {
        found.scattered[id] = id;
      }
    }
  }
  // After a call or a failure, other threads may be present. In a `while`, one may wait for a lock.
  const bool can_share = !may_fail(m, loop) && !has_op(m, loop, Op::While);
  std::map<std::pair<Id, Id>, Id> firsts;
  std::uint32_t scalars = 0;
  for (auto& [id, first] : found.scattered) {
    first = firsts.try_emplace({can_share ? regions[id - loop] : id, m.operand(id, 0)}, id)
                .first->second;
    scalars += m[id].count;
  }
  const bool are_many = scalars > kMaxScalarsInLongRuns;
  if (scalars > kMaxMergedScalars ||
      (are_many && scalars < kMinScalarsForEachOffset * firsts.size()))
    found.scattered.clear();
  found.longest_run = are_many ? kShortRunLength : abi::kWarpSize;
  return found;
}

}  // namespace taichi_like::codegen::cuda
