// Makes every access safe: out of range, a read is zero, and a write is skipped and reported.
// It runs after the plans are made, so that checks change no loop's lanes. Range analysis and the
// launch's assumptions remove most of them. One test covers a stencil, or an inner loop:
//
//   load @0[%i]                    if likely (%i <u extent - 2) {
//   load @0[%i + 1]        =>        the three loads
//   load @0[%i + 2]                } else { each of them under a test of its own }
#include <algorithm>
#include <set>
#include <utility>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/range_checks.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class GuardAccesses : public Rewriter {
 public:
  GuardAccesses(const Module& module, const RangeChecks& checks, bool has_simd_lanes)
      : Rewriter(module),
        checks_(checks),
        has_simd_lanes_(has_simd_lanes),
        last_use_(module.size()) {
    for (Id id = 0; id < in.size(); ++id) {
      for (const Id operand : in.operands(id)) last_use_[operand] = id;
    }
  }

 private:
  void rewrite_range(Range range) override {
    const std::size_t outer = trail_.size();
    for (Id id = range.begin; id < range.end;) {
      const FastPath* path = is_cold_ ? nullptr : checks_.fast_path_from(id);
      if (path == nullptr || std::ranges::count(open_paths_, path) != 0) {
        visit(std::exchange(id, in.next(id)));
      } else {
        write_both(*path);
        id = path->range.end;
      }
    }
    for (; trail_.size() > outer; trail_.pop_back()) checked_.erase(trail_.back());
  }

  LoopLanes map_lanes(LoopLanes lanes) override { return is_cold_ ? LoopLanes{} : lanes; }

  void rewrite(Id id) override {
    const bool is_covered = std::ranges::any_of(
        open_paths_, [&](const FastPath* path) { return path->covered.contains(id); });
    if (checks_.is_settled(id) || (is_covered && in.op(id) == Op::Check))
      return bind(id, out.boolean(true));
    if (!is_access(in.op(id))) return copy(id);
    const std::vector<Ends>* open = is_covered ? nullptr : checks_.open_ends(id);
    open == nullptr ? void(write_access(id)) : guard(id, *open);
  }

  // SIMD lanes run the cold path one at a time, so it cannot use the vector of partial sums.
  Values write_access(Id id) {
    const bool is_scalarised = is_cold_ && has_simd_lanes_ && in[id].strategy == Strategy::Register;
    copy_access(id, in[id].ref, is_scalarised ? Strategy::Shared : in[id].strategy);
    Values results;
    for (Id result = id + 1; result < in.next(id); ++result) results.push_back(map(result));
    return results;
  }

  void guard(Id id, std::span<const Ends> open) {
    const BufferId bounding = bounding_buffer(in, id);
    const Values indices = map(in.access(id).indices);
    Values tests;
    Id inside = out.boolean(true);
    for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
      tests.push_back(is_on_axis(out, bounding, axis, indices[axis], open[axis]));
      inside = out.binary(Op::And, inside, tests.back());
    }
    const Buffer& buffer = in.buffer(bounding);
    const bool has_elements = !buffer.shape.empty() && std::ranges::count(buffer.shape, 0) == 0;
    if (in.op(id) == Op::Load && has_elements && checks_.is_scattered(id) && !is_cold_)
      return load_without_branch(id, indices, tests, inside);
    out.begin_if(inside);
    const Values results = write_access(id);
    out.begin_else();
    if (in.op(id) != Op::Load && !buffer.forgiving && !checked_.contains(inside))
      check_write(out, bounding, indices, out.boolean(false));
    bind_results(id, out.end_if(results, Values(results.size(), out.integer(in.type(id), 0))));
    if (in.op(id) != Op::Load && !buffer.forgiving && checked_.insert(inside).second)
      trail_.push_back(inside);
  }

  // Replaces an out-of-range index by a valid one, and discards the loaded value.
  void load_without_branch(Id id, Values indices, Ids tests, Id inside) {
    const Access access = in.access(id);
    for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
      const std::int64_t origin = origin_of(in.buffer(access.buffer), axis);
      Id& index = indices[axis];
      if (Constant::of_int(out.type(index), origin).as_int() != origin)
        index = out.cast(Type::I64, index);
      index = out.select(tests[axis], index, out.integer(out.type(index), origin));
    }
    Values values = out.load(access.buffer, indices, map(access.component), access.count);
    for (Id& value : values) value = out.select(inside, value, out.integer(in.type(id), 0));
    bind_results(id, values);
  }

  void write_both(const FastPath& path) {
    const Range range = path.range;
    out.set_location(in[range.begin].location);
    Values outputs;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      const bool is_value = in.next(id) == id + 1;
      for (Id value = is_value ? id : in.result(id, 0); value < in.next(id); ++value) {
        if (last_use_[value] < range.end || is_ambient(in.op(value))) continue;
        // Hoist it: as a result of the `if`, an index would lose its known lane stride.
        if (checks_.is_known_before(value, range.begin)) {
          compute_early(value, range.begin);
        } else {
          outputs.push_back(value);
        }
      }
    }
    const Id passes = test_of(path);
    const auto side = [&] {
      rewrite_range(range);
      return map(outputs);
    };
    const Values early = values_known_before(range);
    const Values before = map(early);
    out.begin_if(out.likely(passes));
    open_paths_.push_back(&path);
    const Values fast = side();
    open_paths_.pop_back();
    out.begin_else();
    is_cold_ = true;
    const Values slow = side();
    is_cold_ = false;
    const Values results = out.end_if(fast, slow);
    for (std::size_t k = 0; k < outputs.size(); ++k) bind(outputs[k], results[k]);
    for (std::size_t k = 0; k < early.size(); ++k) bind(early[k], before[k]);
  }

  // The values of a range that are live after it and can be computed before it.
  Values values_known_before(Range range) const {
    Values found;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      if (last_use_[id] >= range.end && checks_.is_known_before(id, range.begin))
        found.push_back(id);
    }
    return found;
  }

  // Hoists a value to `place`. It uses copy(), because a comparison that rewrite() folds may have
  // been proved from tests that do not enclose `place`.
  Id compute_early(Id value, Id place) {
    const auto is_later = [&](Id id) { return id >= place && !is_ambient(in.op(id)); };
    for (const Id id : with_operands(in, value, is_later)) {
      if (is_later(id)) copy(id);
    }
    return map(value);
  }

  Id test_of(const FastPath& path) {
    Id all = out.boolean(true);
    for (const auto& [key, offsets] : path.stencils) {
      const auto [buffer, axis, root] = key;
      const Id base = compute_early(root, path.range.begin);
      const Id first = out.binary(Op::Add, base, out.integer(out.type(base), offsets.lowest));
      const std::int64_t reach = offsets.highest - offsets.lowest;
      all = out.binary(Op::And, all, is_on_axis(out, buffer, axis, first, Ends::kBoth, reach));
    }
    const auto number = [&](Wide value) {
      return out.integer(Type::I64, static_cast<std::int64_t>(value));
    };
    for (const Clause& clause : path.clauses) {
      Id any = out.boolean(false);
      for (const Linear& form : clause) {
        Id sum = number(form.constant);
        for (const auto& [value, coefficient] : form.terms) {
          const Id wide = out.cast(Type::I64, compute_early(value, path.range.begin));
          sum = out.binary(Op::Add, sum, out.binary(Op::Mul, wide, number(coefficient)));
        }
        any = out.binary(Op::Or, any, out.binary(Op::Le, number(0), sum));
      }
      all = out.binary(Op::And, all, any);
    }
    return all;
  }

  const RangeChecks& checks_;
  bool has_simd_lanes_;
  Values last_use_;
  std::vector<const FastPath*> open_paths_;
  bool is_cold_ = false;
  std::set<Id> checked_;  // output conditions already checked in the open regions
  Values trail_;
};

}  // namespace

Module guard_accesses(Module module, const Target& target, Assumptions& assumptions) {
  name_all_extents(module);
  const RangeChecks checks(module, assumptions, target);
  if (!checks.has_work()) return module;
  return drop_dead_code(GuardAccesses(module, checks, target.capabilities().simd_lanes).run());
}

}  // namespace taichi_like::codegen
