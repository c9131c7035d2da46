#include "codegen/quant/ownership.h"

#include <algorithm>
#include <span>

#include "codegen/analysis/cooperation.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/analysis/sharing.h"
#include "codegen/ir/bounds.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::quant {
namespace {

using namespace ir;

// A shorter loop over words would leave most of a GPU idle.
constexpr std::int64_t kLeastWordsOfLoop = 2048;

bool writes_quantised(const Module& m, const Uses& uses, Id id) {
  return is_access(m.op(id)) && m.op(id) != Op::Load && uses.fields.contains(m[id].ref);
}

// Adds a store to the word beside each write, so that the usual analyses can judge the words.
class MarkWords : public Rewriter {
 public:
  MarkWords(const Module& module, const Uses& uses) : Rewriter(module), uses_(uses) {}

 private:
  void rewrite(Id id) override {
    copy(id);
    if (!writes_quantised(in, uses_, id)) return;
    const Access access = in.access(id);
    std::span entries(uses_.fields.at(access.buffer));
    if (const auto first = in.integer(access.component))
      entries = entries.subspan(static_cast<std::size_t>(*first), access.count);
    for (const Entry& entry : entries) {
      const Word& word = *uses_.words.at(entry.words).word;
      const Slot slot = slot_of(out, access.buffer, word, map(access.indices));
      out.store(entry.words, slot.indices, out.integer(Type::I32, 0),
                Values{out.integer(in.buffer(entry.words).type, 0)});
    }
  }

  const Uses& uses_;
};

// Whether the writes all go to the cell that a loop over a sparse layout is visiting.
bool are_at_listed_cell(const Module& m, Ids writes) {
  const Ids indices = m.access(writes.front()).indices;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Shifted index = peel(m, indices[axis]);
    if (index.root == kNoId || m.op(index.root) != Op::Result) return false;
    const Id load = m[index.root].ref;
    if (m.op(load) != Op::Load || !m.buffer(m[load].ref).lists_cells ||
        m.buffer(m[load].ref).components != indices.size() + 1 ||
        m[load].count != indices.size() + 1 || index.root != m.result(load, axis + 1))
      return false;
  }
  const auto is_same = [&](Id id) { return std::ranges::equal(m.access(id).indices, indices); };
  return !indices.empty() && std::ranges::all_of(writes, is_same);
}

Writers writers_of(const Module& m, const Sharing& sharing, Ids writes) {
  const Footprint& footprint = sharing.footprint();
  const auto is_owned = [&](const Values& group) { return footprint.is_owned(group); };
  if (std::ranges::all_of(footprint.disjoint_groups(writes), is_owned) ||
      are_at_listed_cell(m, writes))
    return Writers::kOne;
  const auto is_shared = [&](Id id) { return sharing.shared_along(id) != 0; };
  return std::ranges::any_of(writes, is_shared) ? Writers::kAll : Writers::kSome;
}

class LoopOverWords : public Rewriter {
 public:
  LoopOverWords(const Module& module, const Uses& uses) : Rewriter(module), uses_(uses) {}

 private:
  // For each axis of the loop, how many of its iterations write one word.
  std::vector<std::int64_t> iterations_per_word(Id loop) const {
    std::vector<std::int64_t> steps(in.rank(loop), 1);
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (!writes_quantised(in, uses_, id)) continue;
      const Access access = in.access(id);
      const Word& word = *uses_.words.at(uses_.fields.at(access.buffer).front().words).word;
      for (std::uint32_t axis = 0; axis < word.axes.size(); ++axis) {
        const Id index = access.indices[axis];
        if (in.op(index) == Op::Argument && in[index].ref == loop && upper_bound(in, index) &&
            origin_of(in.buffer(access.buffer), axis) == 0) {
          std::int64_t& step = steps[index - loop - 1];
          step = std::max(step, word.axes[axis].per_word);
        }
      }
    }
    return steps;
  }

  void rewrite(Id id) override {
    if (in.op(id) != Op::Parallel || is_cooperative(in, id)) return copy(id);
    const std::vector<std::int64_t> steps = iterations_per_word(id);
    std::int64_t per_word = 1;
    for (const std::int64_t step : steps) per_word *= step;
    if (per_word == 1 || constant_trips(in, id).value_or(0) / per_word < kLeastWordsOfLoop)
      return copy(id);
    split(id, steps);
  }

  void split(Id loop, const std::vector<std::int64_t>& steps) {
    const auto number = [&](std::int64_t k) { return out.integer(in.type(loop + 1), k); };
    const auto bound = [&](std::size_t k) { return in.integer(in.operand(loop, k)).value_or(0); };
    Values bounds = map(in.operands(loop));
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
      if (steps[axis] == 1) continue;
      bounds[2 * axis] = number(bound(2 * axis) / steps[axis]);
      bounds[(2 * axis) + 1] = number((bound((2 * axis) + 1) + steps[axis] - 1) / steps[axis]);
    }
    const Id outer = out.begin_parallel(bounds, in.block_size(loop));
    std::size_t open_loops = 1;
    Id inside = out.boolean(true);
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
      Id index = Module::argument(outer, axis);
      if (const std::int64_t step = steps[axis]; step > 1) {
        const Id first = out.binary(Op::Mul, index, number(step));
        const Id inner = out.begin_for(Values{number(0), number(step)});
        ++open_loops;
        index = out.binary(Op::Add, first, Module::argument(inner, 0));
        const std::int64_t begin = bound(2 * axis);
        const std::int64_t end = bound((2 * axis) + 1);
        if (begin % step != 0)
          inside = out.binary(Op::And, inside, out.binary(Op::Le, number(begin), index));
        if (end % step != 0)
          inside = out.binary(Op::And, inside, out.binary(Op::Lt, index, number(end)));
      }
      bind(Module::argument(loop, axis), index);
    }
    const bool is_guarded = inside != out.boolean(true);
    if (is_guarded) out.begin_if(inside);
    rewrite_range(in.first_region(loop));
    if (is_guarded) out.end_if();
    for (; open_loops > 0; --open_loops) out.end_loop();
  }

  const Uses& uses_;
};

}  // namespace

Slot slot_of(Builder& b, BufferId field, const Word& word, Ids indices) {
  Slot slot{.shift = b.integer(Type::I32, 0)};
  if (word.axes.empty()) return {{indices.begin(), indices.end()}, slot.shift};
  for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
    const Buffer& buffer = b.module().buffer(field);
    const std::int64_t origin = origin_of(buffer, axis);
    const bool is_narrow =
        b.type(indices[axis]) == Type::I32 && std::abs(origin) + buffer.shape[axis] < kSmallSpan;
    const Type type = is_narrow ? Type::I32 : Type::I64;
    const Id index = b.binary(Op::Sub, b.cast(type, indices[axis]), b.integer(type, origin));
    const auto [per_word, indexes_words] = word.axes[axis];
    const Id size = b.integer(type, per_word);
    if (indexes_words) slot.indices.push_back(b.binary(Op::FloorDiv, index, size));
    slot.shift = b.binary(Op::Add, b.binary(Op::Mul, slot.shift, b.integer(Type::I32, per_word)),
                          b.cast(Type::I32, b.binary(Op::Mod, index, size)));
  }
  slot.shift = b.binary(Op::Mul, slot.shift, b.integer(Type::I32, word.period));
  return slot;
}

std::vector<std::map<BufferId, Writers>> find_writers(const Module& module, const Uses& uses) {
  const Module m = MarkWords(module, uses).run();
  std::vector<std::map<BufferId, Writers>> all;
  for (Id loop = 0; loop < m.size(); ++loop) {
    if (m.op(loop) != Op::Parallel) continue;
    auto& writers = all.emplace_back();
    const Sharing sharing(m, loop);
    for (const auto& [buffer, writes] : sharing.footprint().accesses()) {
      if (uses.words.contains(buffer)) writers[buffer] = writers_of(m, sharing, writes);
    }
  }
  return all;
}

Module loop_over_words(const Module& module, const Uses& uses) {
  return LoopOverWords(module, uses).run();
}

}  // namespace taichi_like::codegen::quant
