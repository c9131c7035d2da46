#include "codegen/analysis/reductions.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "codegen/analysis/operands.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;
using Scalar = Sharing::Scalar;

// The reduction operator that `op` applies to this operand (Add for the left of a Sub), or Nop.
Op accumulation(Op op, std::size_t operand) {
  if (op == Op::Sub || op == Op::Fma) return operand == (op == Op::Sub ? 0 : 2) ? Op::Add : Op::Nop;
  return info(op).form == Form::Binary && is_commutative(op) ? op : Op::Nop;
}

// Follows the uses of each candidate load. A "partial" is the loaded value after zero or more steps
// of the reduction. A "challenge" is a condition, like `x > m`, that implies that another value
// (the "rival") beats the loaded one. Any other use of either "spoils" the location's reduction.
class Recogniser {
 public:
  Recogniser(const Module& module, Id loop, const Uses& uses) : m_(module), sharing_(module, loop) {
    for (std::vector<Scalar>& scalars : sharing_.written_cells())
      add_cell(std::move(scalars), uses);
    if (cells_.empty()) return;
    for (Id id = loop + 1; id < m_[loop].ref; ++id) {
      if (follow(id)) continue;
      for (const Id operand : m_.operands(id)) spoil(operand);
    }
  }

  std::map<Scalar, Op> found() const {
    std::map<Scalar, Op> all;
    for (const Cell& cell : cells_) {
      const auto is_explained = [&](Scalar scalar) {
        return m_.op(scalar.access) != Op::Store || updates_.contains(scalar);
      };
      if (cell.is_spoilt || cell.combine == Op::Nop ||
          !std::ranges::all_of(cell.scalars, is_explained)) {
        continue;
      }
      for (const Scalar scalar : cell.scalars) {
        if (m_.op(scalar.access) != Op::Atomic) all[scalar] = cell.combine;
      }
    }
    return all;
  }

 private:
  struct Cell {
    std::vector<Scalar> scalars;
    Op combine = Op::Nop;
    bool is_spoilt = false;
  };
  struct Challenge {
    Scalar load;
    Id rival;
    Op combine;            // Min or Max
    bool is_exact = true;  // false once it is and-ed with something, so a winning rival may fail it
  };

  void add_cell(std::vector<Scalar> scalars, const Uses& uses) {
    const auto is_shared_load = [&](Scalar scalar) {
      return m_.op(scalar.access) == Op::Load &&
             (sharing_.shared_along(scalar.access) != 0 || sharing_.is_binned(scalar.access));
    };
    if (std::ranges::none_of(scalars, is_shared_load)) return;
    cells_.push_back({std::move(scalars)});
    for (const Scalar scalar : cells_.back().scalars) {
      cell_numbers_[scalar] = cells_.size() - 1;
      const Id id = scalar.access;
      if (m_.op(id) == Op::Load) partials_[m_.result(id, scalar.k)] = scalar;
      if (m_.op(id) != Op::Atomic) continue;
      cells_.back().is_spoilt |= uses.any_result_used(id) || !combines(scalar, m_[id].combine);
    }
  }

  Cell& cell_of(Scalar scalar) { return cells_[cell_numbers_.at(scalar)]; }

  void spoil(Id value) {
    if (partials_.contains(value)) cell_of(partials_.at(value)).is_spoilt = true;
    if (challenges_.contains(value)) cell_of(challenges_.at(value).load).is_spoilt = true;
  }

  bool combines(Scalar scalar, Op combine) {
    const Op before = std::exchange(cell_of(scalar).combine, combine);
    return before == Op::Nop || before == combine;
  }

  bool is_followed(Id value) const {
    return partials_.contains(value) || challenges_.contains(value);
  }

  bool are_partials_of_one_load(Id a, Id b) const {
    return partials_.contains(a) && partials_.contains(b) && partials_.at(a) == partials_.at(b);
  }

  // False if the instruction uses a partial or a challenge in a way that no reduction does.
  bool follow(Id id) {
    const Op op = m_.op(id);
    const Ids operands = m_.operands(id);
    if (op == Op::Yield) return follow_yield(id);
    const auto count = std::ranges::count_if(operands, [&](Id at) { return is_followed(at); });
    if (count == 0) return true;
    if (op == Op::Store) return follow_store(id);
    if (op == Op::Select) return follow_choice(id, operands);
    if (op == Op::If) return follow_guard(id);
    if (op == Op::For) return follow_inits(id);
    if (count != 1 || !is_pure(op)) return false;
    const auto side = static_cast<std::size_t>(
        std::ranges::find_if(operands, [&](Id at) { return is_followed(at); }) - operands.begin());
    if (challenges_.contains(operands[side])) {
      if (op == Op::And) (challenges_[id] = challenges_.at(operands[side])).is_exact = false;
      return op == Op::And;
    }
    const Scalar load = partials_.at(operands[side]);
    if (op == Op::Lt || op == Op::Le) {
      challenges_[id] = {load, operands[1 - side], side == 0 ? Op::Max : Op::Min};
      return operands[side] == m_.result(load.access, load.k);
    }
    const Op combine = accumulation(op, side);
    partials_[id] = load;
    return combine != Op::Nop && combines(load, combine);
  }

  // Whether `write` is the next write of the loaded location, with no loop starting in between.
  bool completes(Scalar load, Scalar write) {
    if (!cell_numbers_.contains(write) || !sharing_.are_same_cell(load, write)) return false;
    const std::vector<Scalar>& scalars = cell_of(load).scalars;
    for (auto at = std::ranges::upper_bound(scalars, load); *at != write; ++at) {
      if (m_.op(at->access) != Op::Load && at->access != write.access) return false;
    }
    for (Id id = load.access; id < write.access; ++id) {
      if (repeats(m_.op(id)) && m_.contains(id, write.access)) return false;
    }
    updates_.insert(write);
    return true;
  }

  bool follow_store(Id id) {
    const Access store = m_.access(id);
    for (std::uint32_t k = 0; k < store.count; ++k) {
      const Id value = store.values[k];
      if (is_followed(value) &&
          !(partials_.contains(value) && completes(partials_.at(value), {id, k})))
        return false;
    }
    return std::ranges::none_of(m_.operands(id).first(store.indices.size() + 1),
                                [&](Id at) { return is_followed(at); });
  }

  // `operands` is {condition, true value, false value}.
  bool follow_choice(Id id, Ids operands) {
    if (!is_followed(operands[0])) {
      if (!are_partials_of_one_load(operands[1], operands[2])) return false;
      partials_[id] = partials_.at(operands[1]);
      return true;
    }
    if (!challenges_.contains(operands[0])) return false;
    const Challenge challenge = challenges_.at(operands[0]);
    const bool takes_rival = !is_followed(operands[1]);
    const Id kept = operands[takes_rival ? 2 : 1];
    const Id rival = operands[takes_rival ? 1 : 2];
    const Op opposite = challenge.combine == Op::Max ? Op::Min : Op::Max;
    partials_[id] = challenge.load;
    return is_reload(challenge.load, kept) && are_same_value(m_, rival, challenge.rival) &&
           (takes_rival || challenge.is_exact) &&
           combines(challenge.load, takes_rival ? challenge.combine : opposite);
  }

  bool is_reload(Scalar load, Id value) const {
    return partials_.contains(value) && are_same_value(m_, m_.result(load.access, load.k), value);
  }

  // An `if` on a challenge may only store the rival to the location, or yield a single value.
  bool follow_guard(Id id) {
    if (!challenges_.contains(m_.operand(id, 0))) return false;
    const Challenge challenge = challenges_.at(m_.operand(id, 0));
    Id write = kNoId;
    for (Id at = id + 1; at < m_[id].ref; ++at) {
      const Op op = m_.op(at);
      if (is_pure(op) || op == Op::Load || op == Op::If || info(op).form == Form::Marker) continue;
      if (!is_access(op) || write != kNoId || at > m_.first_region(id).end) return false;
      write = at;
    }
    if (m_[id].count != 0) return m_[id].count == 1 && write == kNoId;
    return write != kNoId && m_[write].count == 1 &&
           are_same_value(m_, m_.access(write).values.front(), challenge.rival) &&
           completes(challenge.load, {write, 0}) && combines(challenge.load, challenge.combine);
  }

  bool follow_inits(Id loop) {
    const Ids inits = m_.inits(loop);
    for (std::size_t k = 0; k < inits.size(); ++k) {
      if (challenges_.contains(inits[k])) return false;
      if (!partials_.contains(inits[k])) continue;
      partials_[Module::argument(loop, k + 1)] = partials_[m_.result(loop, k)] =
          partials_.at(inits[k]);
    }
    return !is_followed(m_.operand(loop, 0)) && !is_followed(m_.operand(loop, 1));
  }

  // Follows a short-circuit `and` of a challenge and an unrelated condition.
  bool follow_conjunction(Id result, Id second) {
    const Id first = first_term(m_, result, true);
    const Id term = is_followed(first) ? first : second;
    if (first == kNoId || is_followed(first) == is_followed(second) || !challenges_.contains(term))
      return false;
    (challenges_[result] = challenges_.at(term)).is_exact = false;
    return true;
  }

  bool follow_yield(Id id) {
    const Id owner = m_[id].ref;
    const Ids values = m_.operands(id);
    const bool is_if = m_.op(owner) == Op::If;
    if (!is_if && m_.op(owner) != Op::For) return false;
    if (id != m_[owner].ref) return true;  // an If's two Yields are handled at the second
    for (std::size_t k = 0; k < values.size(); ++k) {
      const Id other =
          is_if ? m_.operand(m_.first_region(owner).end, k) : Module::argument(owner, k + 1);
      const Id result = m_.result(owner, k);
      const Id condition = is_if ? m_.operand(owner, 0) : kNoId;
      if (follow_conjunction(result, other)) continue;
      if (!is_followed(other) && !is_followed(values[k]) && !is_followed(condition)) continue;
      if (follow_choice(result, std::array{condition, other, values[k]})) continue;
      for (const Id value : {condition, other, values[k]}) spoil(value);
    }
    return true;
  }

  const Module& m_;
  Sharing sharing_;
  std::vector<Cell> cells_;
  std::map<Scalar, std::size_t> cell_numbers_;
  std::map<Id, Scalar> partials_;  // each partial, and the load that it comes from
  std::map<Id, Challenge> challenges_;
  std::set<Scalar> updates_;  // the stores that end a reduction step
};

}  // namespace

std::map<Scalar, Op> find_spelled_reductions(const Module& module, Id loop, const Uses& uses) {
  return Recogniser(module, loop, uses).found();
}

}  // namespace taichi_like::codegen
