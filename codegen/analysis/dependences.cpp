#include "codegen/analysis/dependences.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "codegen/analysis/affine.h"
#include "codegen/analysis/cooperation.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;
using Forms = std::vector<Linear>;  // one for each index

// The most pairs of accesses to test for one buffer. A loop with more is no simple recurrence.
constexpr std::size_t kMaxPairs = 1 << 16;

Wide common_divisor(Wide a, Wide b) { return b == 0 ? std::max(a, -a) : common_divisor(b, a % b); }

class Finder {
 public:
  Finder(const Module& module, Id loop, const Uses& uses, Prover& prover, Assumptions& assumptions)
      : m_(module),
        loop_(loop),
        uses_(uses),
        prover_(prover),
        assumptions_(assumptions),
        sharing_(module, loop),
        footprint_(sharing_.footprint()),
        affine_(module, loop, sharing_) {}

  std::optional<Dependence> run() {
    if (sharing_.long_axes() == 0) return std::nullopt;
    for (const auto& [id, accesses] : footprint_.accesses()) {
      const Buffer& buffer = m_.buffer(id);
      if (!is_users_memory(buffer) || footprint_.writes(accesses).empty()) continue;
      if (buffer.may_alias)
        return Dependence{"it writes an array argument that overlaps another, or itself"};
      for (const Values& group : footprint_.disjoint_groups(accesses)) {
        if (footprint_.is_owned(group)) continue;
        if (auto description = study(distinct(group))) return Dependence{*description, free_axes()};
      }
    }
    return std::nullopt;
  }

 private:
  struct Site {
    Id id;
    Forms forms;
    std::vector<Affine::Test> tests;
  };

  // Pairs of a write and a read: [1] where the read sees an earlier iteration, [0] a later one.
  using BySide = std::array<std::vector<std::pair<const Site*, const Site*>>, 2>;

  std::vector<Site> distinct(Ids accesses) const {
    std::vector<Site> sites;
    std::set<Values> seen;
    for (const Id id : accesses) {
      const Access access = m_.access(id);
      Site site{id, {}, affine_.tests_around(id)};
      Values key(access.indices.begin(), access.indices.end());
      key.insert(key.end(), {access.component, access.count, static_cast<Id>(m_.op(id))});
      for (const auto [comparison, truth] : site.tests)
        key.push_back((2 * comparison) + (truth ? 1 : 0));
      if (!seen.insert(std::move(key)).second) continue;
      for (const Id index : access.indices) site.forms.push_back(affine_.form_of(index));
      sites.push_back(std::move(site));
    }
    return sites;
  }

  std::optional<std::string> study(const std::vector<Site>& sites) {
    BySide loads;
    BySide atomics;
    std::size_t pairs = 0;
    for (const Site& write : sites) {
      if (m_.op(write.id) == Op::Load) continue;
      for (const Site& read : sites) {
        if (m_.op(read.id) == Op::Store || m_.op(read.id) == m_.op(write.id)) continue;
        if (++pairs > kMaxPairs) return std::nullopt;
        if (footprint_.are_disjoint(write.id, read.id)) continue;
        if (share_a_place(write, read)) return describe(write, read, "other iterations");
        if (passes_over(write, read)) return describe(write, read, "one of the iterations");
        BySide& by_side = m_.op(read.id) == Op::Load ? loads : atomics;
        if (const int side = side_of(write, read)) by_side[side > 0].emplace_back(&write, &read);
      }
    }
    // Only loads make a relaxation. A carry, as in `x[i + 1] += x[i] // 10; x[i] %= 10`, is none.
    if (!loads[0].empty() && !loads[1].empty()) return std::nullopt;
    if (auto description = one_sided(loads)) return description;
    return one_sided(atomics);
  }

  std::optional<std::string> one_sided(const BySide& by_side) {
    if (by_side[0].empty() == by_side[1].empty()) return std::nullopt;
    for (const auto& [write, read] : by_side[by_side[0].empty()]) {
      if (!are_apart(*write, *read))
        return describe(*write, *read,
                        by_side[0].empty() ? "an earlier iteration" : "a later iteration");
    }
    return std::nullopt;
  }

  std::string describe(const Site& write, const Site& read, std::string_view when) const {
    const std::string& name = m_.buffer(m_[write.id].ref).name;
    return fmt::format("{} reads {} where {} writes it in {}",
                       describe_briefly(m_.signature, m_[read.id].location),
                       name.empty() ? "a variable" : fmt::format("`{}`", name),
                       describe_briefly(m_.signature, m_[write.id].location), when);
  }

  // The operands of each equality test that guards both accesses.
  std::vector<std::pair<Id, Id>> common_equalities(const Site& a, const Site& b) const {
    std::vector<std::pair<Id, Id>> found;
    for (const Affine::Test& test : a.tests) {
      const Op op = m_.op(test.comparison);
      const bool is_equality = test.truth ? op == Op::Eq : op == Op::Ne || op == Op::Cast;
      if (!is_equality || std::ranges::count(b.tests, test) == 0) continue;
      const Ids sides = m_.operands(test.comparison);
      found.emplace_back(sides.front(), op == Op::Cast ? kNoId : sides.back());
    }
    return found;
  }

  // The axes on which a guard such as `i == 0` lets only one index reach both accesses.
  Axes pinned_axes(const Site& a, const Site& b) const {
    Axes pinned = 0;
    for (const auto& [left, right] : common_equalities(a, b)) {
      const Linear gap = affine_.form_of(left).minus(affine_.form_of(right));
      if (!affine_.is_affine(gap) || gap.terms.size() != affine_.offset_of(gap).terms.size() + 1)
        continue;
      for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis)
        pinned |= affine_.scale(gap, axis) != 0 ? Axes{1} << axis : 0;
    }
    return pinned;
  }

  // Whether iterations that differ on some axis write and read the same element.
  bool share_a_place(const Site& write, const Site& read) const {
    const Axes shared = sharing_.shared_along(write.id) & ~pinned_axes(write, read);
    const bool is_read_shared = (shared & sharing_.shared_along(read.id)) != 0;
    // An index that changes within an iteration belongs to an inner loop, and may hit any element.
    const auto meet = [&](Id written, Id index) {
      return are_same_value(m_, written, index) || !footprint_.is_fixed_per_iteration(written) ||
             (is_read_shared && !footprint_.is_fixed_per_iteration(index));
    };
    const Ids indices = m_.access(write.id).indices;
    const auto is_fixed_per_iteration = [&](Id index) {
      return footprint_.is_fixed_per_iteration(index);
    };
    return shared != 0 &&
           (is_read_shared || !std::ranges::all_of(indices, is_fixed_per_iteration)) &&
           std::ranges::equal(indices, m_.access(read.id).indices, meet);
  }

  // Whether every iteration reads one element that one of them writes, as in `x[i] -= x[0]`. A
  // guard on the induction variable, such as `i != k`, is assumed to keep the two apart.
  bool passes_over(const Site& write, const Site& read) {
    const auto is_fixed = [&](const Linear& form) { return affine_.is_fixed(form); };
    const auto is_affine = [&](const Linear& form) { return affine_.is_affine(form); };
    const auto is_about_index = [&](const Affine::Test& test) {
      return std::ranges::any_of(m_.operands(test.comparison), [&](Id side) {
        const Linear form = affine_.form_of(side);
        return form != affine_.offset_of(form);
      });
    };
    const auto singles_out = [&](const Affine::Test& test) {
      const Op op = m_.op(test.comparison);
      return op != Op::Lt && op != Op::Le && is_about_index(test);
    };
    return std::ranges::all_of(read.forms, is_fixed) &&
           std::ranges::all_of(write.forms, is_affine) &&
           !std::ranges::all_of(write.forms, is_fixed) &&
           std::ranges::none_of(read.tests, is_about_index) &&
           std::ranges::none_of(write.tests, singles_out) && !are_apart(write, read);
  }

  // The direction of the dependence: positive if the read sees an earlier iteration's write, and
  // negative for a later one's. Zero for the same iteration, or if it is unknown.
  int side_of(const Site& write, const Site& read) {
    for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
      const auto moving = std::ranges::find_if(
          write.forms, [&](const Linear& form) { return affine_.scale(form, axis) != 0; });
      if (moving == write.forms.end()) continue;
      const Linear& other = read.forms[moving - write.forms.begin()];
      if (!affine_.is_affine(*moving) || affine_.is_fixed(other)) return 0;
      const Linear lead = moving->minus(other).times(affine_.scale(*moving, axis) > 0 ? 1 : -1);
      if (lead == Linear{}) continue;
      // Any consistent sign will do: x[i - k] and x[i + k] are opposite, whatever the sign of k.
      if (affine_.is_fixed(lead))
        return (lead.terms.empty() ? lead.constant : lead.terms.begin()->second) > 0 ? 1 : -1;
      if (is_proven(prover_.not_negative(lead, kWhileCompiling))) return 1;
      return is_proven(prover_.not_negative(lead.times(-1), kWhileCompiling)) ? -1 : 0;
    }
    return 0;
  }

  // Whether the dependence can be disproved, at compile time or by an assumption about the launch.
  bool are_apart(const Site& write, const Site& read) {
    Claim at_launch;
    for (std::size_t k = 0; k < write.forms.size(); ++k) {
      const Linear& written = write.forms[k];
      const Linear lead = written.minus(read.forms[k]);
      if (!affine_.is_affine(written)) continue;
      if (steps_over(written, lead) || tests_keep_apart(write, read, written, lead)) return true;
      // Different loaded indices, as in u[new[None], i] = u[old[None], i - 1], are assumed to
      // select the two halves of a double buffer.
      const auto is_known = [&](const auto& term) {
        return prover_.is_known(term.first, kBeforeLaunch);
      };
      if (affine_.is_fixed(written) && affine_.is_fixed(lead) &&
          !std::ranges::all_of(lead.terms, is_known)) {
        return true;
      }
      for (const Linear& gap : gaps_between(write, read, k)) {
        if (is_proven(prover_.not_negative(gap, kWhileCompiling))) return true;
        at_launch = either(at_launch, prover_.not_negative(gap, kBeforeLaunch));
      }
    }
    return assumptions_.assume(m_, at_launch);
  }

  // The GCD test: whether the indices can never be equal, like x[2 * i] and x[2 * i + 1].
  bool steps_over(const Linear& written, const Linear& lead) const {
    Wide step = 0;
    for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis)
      step = common_divisor(step, affine_.scale(written, axis));
    for (const auto& [value, coefficient] : lead.terms) step = common_divisor(step, coefficient);
    return step != 0 && lead.constant % step != 0;
  }

  // Whether two iterations at distance `lead` cannot both pass a guard around the accesses, such as
  // `i == 0` or `i % (2 * lead) == 0`.
  bool tests_keep_apart(const Site& write, const Site& read, const Linear& written,
                        const Linear& lead) const {
    if (!affine_.is_fixed(lead) || lead == Linear{}) return false;
    const Linear moving = written.minus(affine_.offset_of(written));
    if (moving.terms.size() != 1) return false;
    const auto [index, scale] = *moving.terms.begin();
    if ((pinned_axes(write, read) & sharing_.axes_of(index)) != 0) return true;
    std::size_t distances = 0;
    for (std::size_t k = 0; k < write.forms.size(); ++k)
      distances += write.forms[k] != read.forms[k] ? 1 : 0;
    for (const auto& [left, right] : common_equalities(write, read)) {
      const Op op = m_.op(left);
      if ((op != Op::Mod && op != Op::And) || scale != 1 || distances != 1) continue;
      const Linear position = affine_.form_of(m_.operand(left, 0));
      const Linear period = affine_.form_of(m_.operand(left, 1)).plus(op == Op::And ? 1 : 0);
      if (!affine_.is_affine(position) || !affine_.is_fixed(affine_.form_of(right)) ||
          affine_.scale(position, index - loop_ - 1) != 1) {
        continue;
      }
      if (period == lead.times(2) || period == lead.times(-2)) return true;
      if (op == Op::Mod && period.terms.empty() && lead.terms.empty() && period.constant != 0 &&
          lead.constant % period.constant != 0) {
        return true;
      }
    }
    return false;
  }

  // If any of these forms is non-negative, the k-th indices of the accesses have disjoint ranges.
  Forms gaps_between(const Site& write, const Site& read, std::size_t k) const {
    Forms gaps;
    const Linear& index = read.forms[k];
    for (const bool lower : {true, false}) {
      const Forms near =
          affine_.is_affine(index) ? affine_.bounds(index, read.id, !lower) : Forms{index};
      for (const Linear& edge : affine_.bounds(write.forms[k], write.id, lower)) {
        for (const Linear& other : near)
          gaps.push_back(edge.minus(other).times(lower ? 1 : -1).plus(-1));
      }
    }
    return gaps;
  }

  Axes free_axes() const {
    if (has_op(m_, loop_, Op::Report)) return 0;
    Axes free = sharing_.long_axes();
    for (const auto& [buffer, accesses] : footprint_.accesses()) {
      for (const Values& group : footprint_.disjoint_groups(accesses)) {
        if (footprint_.writes(group).empty() || only_accumulate(m_, group, uses_)) continue;
        for (std::uint32_t axis = 0; axis < m_.rank(loop_); ++axis) {
          if (!footprint_.is_owned_along(group, axis)) free &= ~(Axes{1} << axis);
        }
      }
      if (m_.buffer(buffer).may_alias && !footprint_.writes(accesses).empty()) return 0;
    }
    return free;
  }

  const Module& m_;
  Id loop_;
  const Uses& uses_;
  Prover& prover_;
  Assumptions& assumptions_;
  Sharing sharing_;
  const Footprint& footprint_;
  Affine affine_;
};

}  // namespace

std::optional<Dependence> find_dependence(const Module& module, Id loop, const Uses& uses,
                                          Prover& prover, Assumptions& assumptions) {
  if (is_cooperative(module, loop)) return std::nullopt;
  return Finder(module, loop, uses, prover, assumptions).run();
}

}  // namespace taichi_like::codegen
