#include "codegen/analysis/index_flow.h"

#include <algorithm>
#include <set>
#include <utility>

namespace taichi_like::codegen {
namespace {

using namespace ir;

bool is_assignment(Op op) { return op == Op::Set || op == Op::Update; }

// The arguments of a Call, or of a Function's first call.
Ids arguments_of(const Module& m, Id call) {
  return m.operands(call).subspan(m.op(call) == Op::Call ? 1 : 0);
}

// The accesses of a loop and its callees to memory that it uses in more than one way.
Values contested_accesses(const Module& m, Id loop) {
  constexpr BufferId kAnyArray = -1;  // a launch may pass one array twice
  std::map<BufferId, Values> accesses;
  std::set<Id> seen;
  for (Values pending{loop}; !pending.empty();) {
    const Id owner = pending.back();
    pending.pop_back();
    for (Id id = owner; id < m[owner].ref; ++id) {
      if (is_access(m.op(id)))
        accesses[m.buffer(m[id].ref).kind == BufferKind::Array ? kAnyArray : m[id].ref].push_back(
            id);
      if (m.is_later_call(id) && seen.insert(m.callee(id)).second) pending.push_back(m.callee(id));
    }
  }
  Values found;
  for (const auto& [buffer, ids] : accesses) {
    const Op first = m.op(ids.front());
    if (std::ranges::any_of(ids, [&](Id id) { return m.op(id) != first; }))
      found.insert(found.end(), ids.begin(), ids.end());
  }
  return found;
}

class Slicer {
 public:
  explicit Slicer(const Module& module) : m_(module), marked_(module.size()) {
    for (Id id = 0; id < m_.size(); ++id) {
      if (is_assignment(m_.op(id)) || m_.op(id) == Op::Call)
        feeders_[m_.operand(id, 0)].push_back(id);
      if (m_.op(id) == Op::Yield) yields_[m_[id].ref].push_back(id);
    }
  }

  std::vector<bool> run() && {
    for (Id id = 0; id < m_.size(); ++id) {
      if (m_.op(id) != Op::Parallel) continue;
      for (const Id access : contested_accesses(m_, id)) mark(m_.access(access).indices);
      // A local from before the loop becomes a buffer too.
      for (Id use = id; use < m_[id].ref; ++use) {
        if ((m_.op(use) == Op::Get || is_assignment(m_.op(use))) && m_.operand(use, 0) < id)
          mark(m_.operands(use).subspan(1, 1));
      }
    }
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      follow(id);
    }
    return std::move(marked_);
  }

 private:
  void mark(Ids values) {
    for (const Id value : values) {
      if (!marked_[value]) pending_.push_back(value);
      marked_[value] = true;
    }
  }

  void follow(Id id) {
    if (m_.op(id) == Op::Local) {
      for (const Id assignment : feeders_[id]) mark(m_.operands(assignment));
    } else if (m_.op(id) == Op::Argument || m_.op(id) == Op::Result) {
      follow_owner(id, m_[id].ref);
    } else {
      mark(m_.operands(id));
    }
  }

  void follow_owner(Id id, Id owner) {
    const Id function = m_.op(owner) == Op::Call ? m_.callee(owner) : owner;
    if (m_.op(function) != Op::Function) {
      mark(m_.operands(owner));
      for (const Id yield : yields_[owner]) mark(m_.operands(yield));
    } else if (m_.op(id) == Op::Result) {
      mark(m_.operands(m_[function].ref).subspan(id - m_.result(owner, 0), 1));
    } else {
      const std::size_t k = id - Module::argument(function, 0);
      mark(arguments_of(m_, function).subspan(k, 1));
      for (const Id call : feeders_[function]) mark(arguments_of(m_, call).subspan(k, 1));
    }
  }

  const Module& m_;
  std::vector<bool> marked_;
  Values pending_;
  std::map<Id, Values> feeders_;  // the assignments to a local; the calls of a function
  std::map<Id, Values> yields_;
};

}  // namespace

std::vector<bool> index_slice(const Module& module) { return Slicer(module).run(); }

InvariantArguments::InvariantArguments(const Module& module)
    : m_(module), has_later_calls_(module.size()) {
  std::set<Id> changed;
  Id fresh = kNoId;  // the local that is being initialised
  for (Id id = 0; id < m_.size(); ++id) {
    const Op op = m_.op(id);
    if (m_.is_later_call(id)) has_later_calls_[m_.callee(id)] = true;
    if (op == Op::Set && m_.operand(id, 0) == fresh && m_.integer(m_.operand(id, 1))) {
      constants_[{fresh, m_.operand(id, 1)}] = m_.operand(id, 2);
      continue;
    }
    if (is_assignment(op)) changed.insert(m_.operand(id, 0));
    if (!is_pure(op) && !is_ambient(op))
      fresh = op == Op::Local && m_.operands(id).empty() ? id : kNoId;
  }
  std::erase_if(constants_, [&](const auto& entry) { return changed.contains(entry.first.first); });
}

Id InvariantArguments::trace(Id value, const std::map<Id, Values>& known, Id visible_end) const {
  while (!is_ambient(m_.op(value)) && value >= visible_end) {
    const Id owner = m_[value].ref;
    if (m_.op(value) == Op::Get) {
      const auto found = constants_.find({m_.operand(value, 0), m_.operand(value, 1)});
      if (found == constants_.end()) return kNoId;
      value = found->second;
    } else if (m_.op(value) == Op::Argument && m_.op(owner) == Op::Function) {
      const std::size_t k = value - Module::argument(owner, 0);
      if (m_.is_recursive(owner)) return kNoId;
      if (has_later_calls_[owner]) return known.at(owner)[k];
      value = m_.operand(owner, k);
    } else {
      return kNoId;
    }
  }
  return value;
}

std::map<Id, Values> InvariantArguments::in(Range range) const {
  std::map<Id, Values> known;
  // By their ends. A callee ends before its callers do, so the last has had all its calls.
  std::map<Id, Id> pending;
  const auto scan = [&](Range code, Id visible_end) {
    for (Id id = code.begin; id < code.end; ++id) {
      if (!m_.is_later_call(id) && !has_later_calls_[id]) continue;
      const Id callee = has_later_calls_[id] ? id : m_.callee(id);
      Values values;
      for (const Id argument : arguments_of(m_, id))
        values.push_back(is_integer(m_.type(argument)) ? trace(argument, known, visible_end)
                                                       : kNoId);
      Values& common = known.try_emplace(callee, values).first->second;
      for (std::size_t k = 0; k < values.size(); ++k) {
        if (common[k] != values[k]) common[k] = kNoId;
      }
      pending[m_[callee].ref] = callee;
      if (callee == id) id = m_[id].ref;
    }
  };
  scan(range, range.begin);
  while (!pending.empty()) scan(m_.first_region(pending.extract(--pending.end()).mapped()), 0);
  return known;
}

}  // namespace taichi_like::codegen
