#include "taichi_like/lang/variable_types.h"

#include <algorithm>
#include <iterator>

namespace taichi_like::detail {

using ir::Id;
using ir::Op;
using ir::Type;

VariableTypes::Declaration VariableTypes::count_declaration(ir::Location location) {
  declarations_.push_back(location);
  const auto& frames = ir_.signature().frames;
  const std::string file = location.frame < frames.size() ? frames[location.frame].file : "";
  return {file, location.line, declared_[{file, location.line}]++};
}

void VariableTypes::repeat_declarations(std::size_t first, std::size_t end, ir::Location origin) {
  for (std::size_t k = first; k < end; ++k)
    count_declaration(declarations_[k].frame == origin.frame ? ir_.location() : declarations_[k]);
}

Id VariableTypes::declare(Type type, std::uint32_t count, Id block, bool is_untyped) {
  Declaration declaration = count_declaration(ir_.location());
  if (!is_untyped) return ir_.local(type, count, block);
  if (const auto wider = assumed_.find(declaration); wider != assumed_.end())
    type = promote(type, wider->second);
  const Id local = ir_.local(type, count, block);
  untyped_[local] = {std::move(declaration), type == Type::F32, {}};
  return local;
}

bool VariableTypes::is_weak(Id local) const {
  const auto found = untyped_.find(local);
  return found != untyped_.end() && found->second.is_weak;
}

void VariableTypes::want(Id local, Type type) {
  const Type now = ir_.type(local);
  if (ir::is_float(type) == ir::is_float(now) && ir::bit_width(type) <= ir::bit_width(now)) return;
  if (ir::is_float(now) && !ir::is_float(type)) return;
  ++widenings_;
  Type& wanted = wanted_.try_emplace(untyped_.at(local).declaration, type).first->second;
  wanted = promote(wanted, type);
}

void VariableTypes::note_value(Id local, const Value& value) {
  Untyped& variable = untyped_.at(local);
  variable.is_weak &= value.is_weak() || !ir::is_float(value.type);
  if (variable.is_weak) std::ranges::copy(value.wide, std::back_inserter(variable.wide));
}

bool VariableTypes::reads(Id local, Id value) const {
  const ir::Module& m = ir_.module();
  while (m.op(value) == Op::Cast) value = m.operand(value, 0);
  return m.op(value) == Op::Get && m.operand(value, 0) == local;
}

// Recognises `p *= x`, but not a constant factor, as in `size *= 0.5`, which often relies on
// truncation.
bool VariableTypes::is_product_with(Id local, Term term) const {
  const auto scales = [&](Id own, Id factor) {
    return reads(local, own) && !ir_.module().constant(factor);
  };
  return term.kind == Term::Kind::kProduct &&
         (scales(term.first, term.second) || scales(term.second, term.first));
}

// Recognises `if x > m: m = x`, where the test compares floats.
bool VariableTypes::is_under_comparison_with(Id local) const {
  const ir::Module& m = ir_.module();
  Id branch = m.size() - 1;
  while (branch > local && (!ir::is_region(m.op(branch)) || m[branch].ref != 0)) --branch;
  if (m.op(branch) != Op::If) return false;
  const Id test = m.operand(branch, 0);
  return (m.op(test) == Op::Lt || m.op(test) == Op::Le) &&
         ir::is_float(m.type(m.operand(test, 0))) &&
         std::ranges::any_of(m.operands(test), [&](Id side) { return reads(local, side); });
}

// Recognises `s = s + x - y` and `m = max(m, x)`.
bool VariableTypes::is_sum_with(Id local, Id value) const {
  constexpr std::size_t kMostTerms = 256;
  const ir::Module& m = ir_.module();
  ir::Values terms{value};
  for (std::size_t k = 0; k < std::min(terms.size(), kMostTerms); ++k) {
    Id term = terms[k];
    while (k > 0 && m.op(term) == Op::Cast) term = m.operand(term, 0);
    const Op op = m.op(term);
    if (k > 0 && reads(local, term)) return true;
    if (op == Op::Fma) terms.push_back(m.operand(term, 2));
    if (op == Op::Add || op == Op::Sub || op == Op::Min || op == Op::Max)
      std::ranges::copy(m.operands(term), std::back_inserter(terms));
  }
  return false;
}

void VariableTypes::note_assignment(Id local, const Value& value) {
  if (!untyped_.contains(local)) return;
  if (ir::is_float(ir_.type(local))) return note_accumulation(local, value);
  if (value.type == ir_.type(local)) return;
  // Programs assign a float to an integer in order to truncate it, so only a reduction widens it.
  bool reduces = ir::is_float(value.type) && is_under_comparison_with(local);
  for (std::size_t k = 0; k < value.ids.size() && !reduces; ++k)
    reduces = is_sum_with(local, value.ids[k]) || is_product_with(local, value.term(k));
  if (reduces) note_accumulation(local, value);
}

void VariableTypes::note_accumulation(Id local, const Value& value) {
  if (!untyped_.contains(local)) return;
  note_value(local, value);
  want(local, promote(value.type, ir::is_float(value.type) ? default_float_ : default_integer_));
}

void VariableTypes::note_digits(ir::Ids wide) {
  const ir::Module& m = ir_.module();
  for (ir::Values open(wide.begin(), wide.end()); !open.empty();) {
    const Id id = open.back();
    open.pop_back();
    if (m.type(id) != Type::F64 || !followed_.insert(id).second) continue;
    if (m.op(id) == Op::Cast && m.op(m.operand(id, 0)) == Op::Get) {
      const Id local = m.operand(m.operand(id, 0), 0);
      if (!is_weak(local)) continue;
      want(local, Type::F64);
      std::ranges::copy(std::exchange(untyped_.at(local).wide, {}), std::back_inserter(open));
    } else if (m.op(id) == Op::Result && m.op(m[id].ref) == Op::If) {
      const Id branch = m[id].ref;
      for (const ir::Range side : {m.first_region(branch), m.second_region(branch)})
        open.push_back(m.operand(side.end, id - m.result(branch, 0)));
    } else if (ir::is_pure(m.op(id))) {
      std::ranges::copy(m.operands(id), std::back_inserter(open));
    }
  }
}

}  // namespace taichi_like::detail
