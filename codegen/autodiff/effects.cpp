#include "codegen/autodiff/effects.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "codegen/analysis/values.h"
#include "codegen/autodiff/access_order.h"
#include "codegen/autodiff/activity.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"
#include "codegen/sparse/loop_usage.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Converts to SSA without moving any access. Unlike normalise_for_derivatives, it refuses nothing.
Module plain_form(const Module& module) {
  return drop_dead_code(promote_locals(share_locals(lower_exits(module))));
}

bool is_external(const Buffer& buffer) {
  return buffer.kind == BufferKind::Field || buffer.kind == BufferKind::Array;
}

bool is_print(const Module& m, Id id) {
  return m.op(id) == Op::Report && m.signature.messages[m[id].ref].kind == Message::Kind::Print;
}

class EffectFinder {
 public:
  EffectFinder(const Module& module, const Module* adjoint, const sparse::Uses& uses,
               const std::vector<int>& aliases, Effects& effects)
      : m_(module),
        uses_(uses),
        aliases_(aliases),
        effects_(effects),
        order_(module),
        ranges_(module, effects.ranges) {
    for (Id id = 0; adjoint != nullptr && id < adjoint->size(); ++id) {
      if (adjoint->op(id) == Op::Load) repeated_.insert(site_of((*adjoint)[id]));
    }
    for (Id id = 0; id < m_.size(); ++id) {
      if (is_access(m_.op(id)) && is_external(m_.buffer(m_[id].ref))) add_access(id);
    }
    if (adjoint != nullptr) find_conflicts();
  }

 private:
  using Site = std::tuple<BufferId, std::uint32_t, std::uint32_t>;
  struct Use {
    Id access;
    std::size_t region;
  };

  static Site site_of(const Instruction& at) {
    return {at.ref, at.location.frame, at.location.line};
  }

  const sparse::Use* sparse_use(Id access) const {
    const auto found = uses_.find(m_[access].ref);
    return found == uses_.end() ? nullptr : &found->second;
  }

  bool reads_structure(Id read) const {
    return sparse_use(read) != nullptr && sparse_use(read)->role != sparse::Role::kData;
  }

  // A write may activate a sparse cell, unless it is to the cell that a sparse loop is visiting.
  bool may_activate(Id write) {
    const sparse::Use* use = sparse_use(write);
    const Id loop = order_.outermost_loop(write);
    if (use == nullptr || use->role != sparse::Role::kData || loop == kNoId) return use != nullptr;
    const sparse::LoopUsage& usage = loop_usages_.try_emplace(loop, m_, uses_, loop).first->second;
    if (!usage.is_at_own_cell(write)) return true;
    const sparse::Use& visited = uses_.at(m_[usage.listing()].ref);
    return visited.tree != use->tree || visited.node != (*use->tree)[use->node].parent;
  }

  std::size_t region_for(Id access, Region region) {
    std::vector<int> key{
        static_cast<int>(region.buffer), region.reads,      region.writes, region.is_read_again,
        region.changes_structure,        region.deactivates};
    for (const Id index : reads_structure(access) ? Ids() : m_.access(access).indices) {
      region.axes.push_back(ranges_.range_of(index));
      key.push_back(region.axes.back().term);
    }
    const auto [entry, is_new] = numbers_.try_emplace(std::move(key), effects_.regions.size());
    if (is_new) effects_.regions.push_back(region);
    for (std::size_t axis = 0; axis < region.axes.size(); ++axis) {
      Interval& hull = effects_.regions[entry->second].axes[axis].offsets;
      hull = {std::min(hull.low, region.axes[axis].offsets.low),
              std::max(hull.high, region.axes[axis].offsets.high)};
    }
    return entry->second;
  }

  void add_access(Id id) {
    const bool is_repeated = repeated_.contains(site_of(m_[id]));
    if (m_.op(id) == Op::Load || (is_repeated && is_float_extremum(m_, m_[id]))) {
      reads_.push_back({id, region_for(id, {m_[id].ref, true, false, is_repeated})});
    }
    if (m_.op(id) == Op::Load) return;
    const Region region{.buffer = m_[id].ref,
                        .reads = m_.op(id) == Op::Atomic,
                        .writes = true,
                        .changes_structure = may_activate(id),
                        .deactivates = sparse::is_deactivation(m_, uses_, id)};
    writes_[group_of(id)].push_back({id, region_for(id, region)});
  }

  // Accesses can conflict only within one sparse tree, or one set of aliased buffers.
  std::pair<const void*, int> group_of(Id access) const {
    if (const sparse::Use* use = sparse_use(access)) return {use->tree, 0};
    return {nullptr, aliases_[m_[access].ref]};
  }

  std::optional<Conflict> conflict_of(Use read, Use write) {
    const Id r = read.access;
    const Id w = write.access;
    const Region& written = effects_.regions[write.region];
    const Id loop = order_.outermost_loop(r);
    const bool share_loop = loop != kNoId && loop == order_.outermost_loop(w);
    Conflict conflict{read.region, write.region, share_loop || r < w, share_loop || w < r};
    if (reads_structure(r) || written.deactivates) {
      if (!written.changes_structure) return std::nullopt;
      // A loop lists the cells that were active when it began, so its own writes cannot come first.
      if (share_loop && sparse_use(r)->role == sparse::Role::kListing)
        conflict.writes_earlier = false;
      conflict.needs_overlap = false;
    } else if (m_[r].ref == m_[w].ref) {
      conflict.writes_later = order_.may_follow(r, w);
      conflict.writes_earlier = order_.may_follow(w, r);
    } else if (sparse_use(r) != nullptr) {
      return std::nullopt;
    }
    if (m_.op(r) == Op::Atomic) {  // a min or max: the adjoint reads its final result
      const bool is_alike = m_.op(w) == Op::Atomic && m_[w].combine == m_[r].combine;
      if (conflict.writes_later && !is_alike) effects_.spoils_extremum[m_[r].ref] = m_[w].location;
      conflict.writes_later = false;
      conflict.writes_earlier = true;
    }
    return conflict;
  }

  void find_conflicts() {
    std::map<std::pair<std::size_t, std::size_t>, Conflict> found;
    for (const Use read : reads_) {
      for (const Use write : writes_[group_of(read.access)]) {
        const auto known = found.find({read.region, write.region});
        if (known != found.end() && known->second.writes_later && known->second.writes_earlier)
          continue;
        const std::optional<Conflict> conflict = conflict_of(read, write);
        if (!conflict || !(conflict->writes_later || conflict->writes_earlier)) continue;
        Conflict& all = found.try_emplace({read.region, write.region}, *conflict).first->second;
        all.writes_later |= conflict->writes_later;
        all.writes_earlier |= conflict->writes_earlier;
      }
    }
    for (const auto& [pair, conflict] : found) {
      const Region& read = effects_.regions[conflict.read];
      if (conflict.writes_later) effects_.is_overwritten[read.buffer] = true;
      if (read.is_read_again) effects_.conflicts.push_back(conflict);
    }
  }

  const Module& m_;
  const sparse::Uses& uses_;
  const std::vector<int>& aliases_;
  Effects& effects_;
  AccessOrder order_;
  IndexRanges::Builder ranges_;
  std::set<Site> repeated_;
  std::map<Id, sparse::LoopUsage> loop_usages_;
  std::map<std::vector<int>, std::size_t> numbers_;
  std::vector<Use> reads_;
  std::map<std::pair<const void*, int>, std::vector<Use>> writes_;
};

class DropEffects : public Rewriter {
 public:
  DropEffects(const Module& module, const std::vector<bool>& left_alone)
      : Rewriter(module), left_alone_(left_alone) {}

 private:
  void rewrite(Id id) override {
    if (is_print(in, id)) return;
    const bool writes = in.op(id) == Op::Store || in.op(id) == Op::Atomic;
    if (!writes || !left_alone_[in[id].ref]) return copy(id);
    if (in.op(id) == Op::Store) return;
    const Access access = in.access(id);
    const Values indices = map(access.indices);
    bind_results(id, out.load(access.buffer, indices, map(access.component), access.count));
  }

  const std::vector<bool>& left_alone_;
};

}  // namespace

Dataflow::Dataflow(const Module& module, const sparse::Uses& uses)
    : sources(module.signature.buffers.size()),
      of_results(module.signature.results.size()),
      is_written(sources.size()),
      is_stored(sources.size()),
      deactivates(sources.size()) {
  const Module m = plain_form(module);
  const Uses used(m);
  for (Id id = 0; id < m.size(); ++id) {
    prints |= is_print(m, id);
    if (m.op(id) != Op::Store && m.op(id) != Op::Atomic) continue;
    is_repeatable &= m.op(id) == Op::Store || !used.any_result_used(id);
    if (!is_external(m.buffer(m[id].ref))) continue;
    is_written[m[id].ref] = true;
    if (m[id].combine != Op::Add) is_stored[m[id].ref] = true;
    if (sparse::is_deactivation(m, uses, id)) deactivates[m[id].ref] = true;
  }
  for (BufferId source = 0; source < sources.size(); ++source) {
    if (!is_external(m.buffer(source)) || !is_float(m.buffer(source).type)) continue;
    for (const BufferId target : buffers_reached_from(m, source)) {
      const Buffer& buffer = m.buffer(target);
      const std::size_t word = buffer.scratch_offset / sizeof(std::uint64_t);
      if (is_external(buffer)) sources[target].push_back(source);
      if (buffer.kind == BufferKind::Scratch && word < of_results.size())
        of_results[word].push_back(source);
    }
  }
}

Effects::Effects(const Module& module, const Module* adjoint, const sparse::Uses& uses,
                 const std::vector<int>& aliases)
    : is_overwritten(module.signature.buffers.size()), spoils_extremum(is_overwritten.size()) {
  const Module m = plain_form(module);
  const EffectFinder finder(m, adjoint, uses, aliases, *this);
}

Module without_effects(const Module& module, const std::vector<bool>& left_alone) {
  return DropEffects(module, left_alone).run();
}

}  // namespace taichi_like::codegen
