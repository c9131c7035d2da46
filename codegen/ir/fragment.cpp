#include "codegen/ir/fragment.h"

#include <algorithm>
#include <map>

#include "codegen/ir/inliner.h"

namespace taichi_like::ir {

class Fragment::Replay : public Inliner {
 public:
  Replay(const Fragment& fragment, Builder& kernel)
      : Inliner(fragment.code_, kernel), fragment_(fragment) {}

  Values write(Ids inputs) {
    const Location site = out.location();
    for (std::size_t k = 0; k < inputs.size(); ++k) bind(fragment_.inputs_[k], inputs[k]);
    begin_relocation(fragment_.origin_, site);
    rewrite_range(in.top_level());
    out.set_location(site);
    return map(fragment_.outputs_);
  }

 private:
  const Fragment& fragment_;
};

std::optional<Fragment> Fragment::cut(const Module& m, Range range, Ids inputs, Ids outputs,
                                      Location origin) {
  const std::optional<Values> imports = imports_of(m, range, inputs, outputs);
  const auto is_call = [](const Instruction& at) {
    return at.op == Op::Function || at.op == Op::Call;
  };
  if (!imports || std::any_of(&m[0] + range.begin, &m[0] + range.end, is_call)) return std::nullopt;

  // What it uses from before the range comes first. Each input gets a Nop, to be bound by a replay.
  std::map<Id, Id> outer;
  const auto add_outer = [&](Ids ids) {
    for (const Id id : ids) {
      if (id < range.begin) outer[id] = kNoId;
    }
  };
  for (const Ids ids : {inputs, outputs, Ids(*imports)}) add_outer(ids);
  for (const Id id : *imports) add_outer(m.operands(id));
  for (Id id = range.begin; id < range.end; ++id) add_outer(m.operands(id));
  Id first = 0;
  for (auto& [id, own] : outer) own = first++;
  const auto renumber = [&](Id id) {
    return id < range.begin ? outer.at(id) : id - range.begin + first;
  };

  Fragment made;
  const auto append = [&](Id id, Location location) {
    Instruction at = m[id];
    at.location = location;
    at.first_operand = static_cast<std::uint32_t>(made.code_.operand_pool.size());
    for (const Id operand : m.operands(id)) made.code_.operand_pool.push_back(renumber(operand));
    if (is_region(at.op) || (info(at.op).form == Form::Marker && at.op != Op::Nop))
      at.ref = renumber(at.ref);
    if (at.op == Op::If || at.op == Op::While) at.imm = renumber(static_cast<Id>(at.imm));
    made.code_.instructions.push_back(at);
  };
  for (const auto& [id, own] : outer)
    std::ranges::count(inputs, id) != 0 ? made.code_.instructions.push_back({})
                                        : append(id, origin);
  for (Id id = range.begin; id < range.end; ++id) append(id, m[id].location);
  for (const Id id : inputs) made.inputs_.push_back(renumber(id));
  for (const Id id : outputs) made.outputs_.push_back(renumber(id));
  made.origin_ = origin;
  return made;
}

Values Fragment::replay(Builder& kernel, Ids inputs) const {
  return Replay(*this, kernel).write(inputs);
}

}  // namespace taichi_like::ir
