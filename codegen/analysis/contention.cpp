#include "codegen/analysis/contention.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "codegen/analysis/footprint.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

bool leaves_zero(const Module& m, Id atomic) {
  const auto factor = m.constant(m.access(atomic).values.front());
  return m[atomic].combine == Op::Mul && is_float(m.type(atomic)) && factor &&
         factor->as_float() == 0;
}

}  // namespace

std::vector<Contention> find_contention(const Module& m, const Uses& uses, Id loop) {
  using Kind = Contention::Kind;
  const Footprint footprint(m, loop);
  const auto kind_of = [&](Id id, Ids watchers) -> std::optional<Kind> {
    if (m.op(id) != Op::Atomic) return std::nullopt;
    if (uses.any_result_used(id)) return leaves_zero(m, id) ? Kind::Claim : Kind::UsedResult;
    const Buffer& target = m.buffer(m[id].ref);
    if (is_integer(target.type)) return std::nullopt;
    if (m[id].combine == Op::Mul) return Kind::Product;
    if (m[id].combine != Op::Add) return std::nullopt;
    const auto is_apart = [&](Id other) { return footprint.are_disjoint(id, other); };
    return target.kind != BufferKind::Shared && std::ranges::all_of(watchers, is_apart)
               ? Kind::UnobservedSum
               : Kind::ObservedSum;
  };

  std::vector<Contention> found;
  for (const auto& [buffer, accesses] : footprint.accesses()) {
    const Values writes = footprint.writes(accesses);
    if (writes.empty()) continue;
    Values watchers;
    std::ranges::copy_if(accesses, std::back_inserter(watchers), [&](Id id) {
      return m[id].combine != Op::Add || uses.any_result_used(id);
    });
    for (const Values& group : footprint.disjoint_groups(writes)) {
      if (footprint.is_owned(group)) continue;
      for (const Id id : group) {
        if (const auto kind = kind_of(id, watchers)) found.push_back({id, *kind});
      }
    }
  }
  return found;
}

}  // namespace taichi_like::codegen
