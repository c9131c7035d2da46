#include "codegen/passes/canonical/cut_segments.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/ir/refusal.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/canonical/locals_to_buffers.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

BufferId add_carrier(Signature& signature, Type type, std::uint32_t count) {
  signature.buffers.push_back(dense_field(type, {}, count));
  return static_cast<BufferId>(signature.buffers.size() - 1);
}

// Finds what each segment needs of the earlier ones.
class Crossings {
 public:
  Crossings(const Module& module, BufferId marker) : m_(module), is_top_(module.size()) {
    for (Id id = 0; id < m_.size(); id = m_.next(id)) is_top_[id] = true;
    for (Id id = 0; id < m_.size(); ++id) {
      segments_.push_back(ends_.size());
      if (m_.op(id) != Op::Store || m_[id].ref != marker) continue;
      if (!is_top_[id]) {
        refuse(m_.signature, m_[id].location,
               "has a graph loop or a parallel section that a run-time `return` can skip. Put the "
               "test into the loops themselves.");
      }
      ends_.push_back(id + 1);
    }
    ends_.push_back(m_.size());
    find_unsettled();
    forward_reads();
  }

  std::size_t count() const { return ends_.size(); }
  Range range(std::size_t segment) const {
    return {segment == 0 ? 0 : ends_[segment - 1], ends_[segment]};
  }
  bool is_earlier(Id value, Id user) const {
    return segments_[value] < segments_[user] && !is_ambient(m_.op(value));
  }

  // The locals that must live in memory, since a later segment uses them and their values vary.
  Values unsettled_locals() const {
    std::set<Id> found;
    for (Id id = 0; id < m_.size(); ++id) {
      if (is_local_access(id) && is_earlier(m_.operand(id, 0), id) &&
          unsettled_.contains(m_.operand(id, 0))) {
        found.insert(m_.operand(id, 0));
      }
    }
    return {found.begin(), found.end()};
  }

  // For a Get of a settled local: the value that it reads, or kNoId for the initial zero.
  const Id* source_of(Id get) const {
    const auto found = sources_.find(get);
    return found == sources_.end() ? nullptr : &found->second;
  }
  // Whether the value follows from the launch's arguments. Computing it again keeps loop bounds
  // visible to the host, and to the range analysis.
  bool is_recomputed(Id value) const { return is_recomputed_[value]; }

 private:
  bool is_local_access(Id id) const {
    return m_.op(id) == Op::Get || m_.op(id) == Op::Set || m_.op(id) == Op::Update;
  }

  // A local is settled if only plain assignments at the top level of its own segment change it.
  void find_unsettled() {
    for (Id id = 0; id < m_.size(); ++id) {
      if (!is_local_access(id)) continue;
      const Id local = m_.operand(id, 0);
      const bool is_plain =
          m_.op(id) == Op::Get || (m_.op(id) == Op::Set && is_top_[id] && !is_earlier(local, id));
      if (!is_plain || !m_.integer(m_.operand(id, 1))) unsettled_.insert(local);
    }
  }

  void forward_reads() {
    std::map<std::pair<Id, Id>, Id> latest;  // by local and index
    const auto is_known = [&](Id value) { return bool(is_recomputed_[value]); };
    for (Id id = 0; id < m_.size(); ++id) {
      bool is_recomputed = is_pure(m_.op(id)) && std::ranges::all_of(m_.operands(id), is_known);
      if (is_local_access(id) && !unsettled_.contains(m_.operand(id, 0))) {
        const auto index = static_cast<Id>(m_.integer(m_.operand(id, 1)).value_or(0));
        Id& value = latest.try_emplace({m_.operand(id, 0), index}, kNoId).first->second;
        if (m_.op(id) == Op::Set) {
          value = m_.operand(id, 2);
        } else {
          sources_[id] = value;
          is_recomputed = value == kNoId || is_known(value);
        }
      }
      is_recomputed_.push_back(is_recomputed);
    }
  }

  const Module& m_;
  std::vector<bool> is_top_;
  std::vector<std::size_t> segments_;  // of each instruction
  Values ends_;
  std::set<Id> unsettled_;
  std::map<Id, Id> sources_;
  std::vector<bool> is_recomputed_;
};

// The values of earlier segments that an instruction needs.
Values inputs_of(const Module& m, const Crossings& crossings, Id id) {
  const Id* source = crossings.source_of(id);
  const Ids operands = source != nullptr ? Ids(source, 1) : m.operands(id);
  Values inputs;
  for (const Id value : operands) {
    if (value != kNoId && crossings.is_earlier(value, id)) inputs.push_back(value);
  }
  return inputs;
}

class CopySegment : public Rewriter {
 public:
  CopySegment(const Module& module, Builder& output, const Crossings& crossings,
              const std::map<Id, BufferId>& carriers, BufferId marker)
      : Rewriter(module, output), crossings_(crossings), carriers_(carriers), marker_(marker) {}

  void copy_range(Range range) {
    for (Id id = range.begin; id < range.end; ++id) {
      for (const Id input : inputs_of(in, crossings_, id)) receive(input);
    }
    rewrite_range(range);
    for (auto next = carriers_.lower_bound(range.begin);
         next != carriers_.end() && next->first < range.end; ++next) {
      out.store(next->second, {}, out.integer(Type::I32, 0), Values{map(next->first)});
    }
  }

 private:
  void receive(Id value) {
    if (value == kNoId || is_ambient(in.op(value)) || !received_.insert(value).second) return;
    if (!crossings_.is_recomputed(value))
      return bind(value, out.load(carriers_.at(value), {}, out.integer(Type::I32, 0), 1).front());
    const Id* source = crossings_.source_of(value);
    for (const Id operand : source != nullptr ? Ids(source, 1) : in.operands(value))
      receive(operand);
    rewrite(value);
  }

  void rewrite(Id id) override {
    if (const Id* source = crossings_.source_of(id))
      return bind(id, *source == kNoId ? out.integer(in.type(id), 0) : map(*source));
    const bool is_bare_mark = in.op(id) == Op::Store && in[id].ref == marker_ &&
                              in.integer(in.access(id).values.front()) == 0;
    if (!is_bare_mark) copy(id);
  }

  const Crossings& crossings_;
  const std::map<Id, BufferId>& carriers_;
  BufferId marker_;
  std::set<Id> received_;
};

}  // namespace

std::vector<Module> cut_segments(const Module& module, BufferId marker) {
  const Module m =
      locals_to_buffers(module, Crossings(module, marker).unsettled_locals(), add_carrier);
  const Crossings crossings(m, marker);
  Signature signature = m.signature;
  std::map<Id, BufferId> carriers;
  for (Id id = 0; id < m.size(); ++id) {
    for (const Id value : inputs_of(m, crossings, id)) {
      if (!crossings.is_recomputed(value) && !carriers.contains(value))
        carriers[value] = add_carrier(signature, m.type(value), 1);
    }
  }
  std::vector<Module> segments;
  for (std::size_t k = 0; k < crossings.count(); ++k) {
    Builder out(signature);
    if (k + 1 < crossings.count()) out.signature().results.clear();
    CopySegment(m, out, crossings, carriers, marker).copy_range(crossings.range(k));
    segments.push_back(out.finish());
  }
  return segments;
}

}  // namespace taichi_like::codegen
