// A read loads the word and decodes one member. A write changes the word in one of three ways:
// - with a plain load and store, if no other iteration writes that word;
// - with one atomic, if it only sets, clears or flips bits;
// - otherwise with a compare-and-swap, which it repeats until no other write came in between.
//
// Consecutive stores to one element's word become one write. Floats that share an exponent need
// this: the first would otherwise be rounded to suit the old value of the second.
#include "codegen/quant/lower_quant.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "codegen/analysis/assumptions.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/bounds.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"
#include "codegen/quant/codec.h"
#include "codegen/quant/ownership.h"

namespace taichi_like::codegen::quant {
namespace {

using namespace ir;

class LowerQuant : public Rewriter {
 public:
  LowerQuant(const Module& module, const Uses& uses, bool check_bounds)
      : Rewriter(module),
        uses_(uses),
        check_bounds_(check_bounds),
        writers_(find_writers(module, uses)) {}

 private:
  // One element of a quantised field, in output values.
  struct Element {
    BufferId field;
    Values indices;
    Id inside;
  };
  struct PendingStore {
    Element element;
    BufferId words;
    std::map<std::size_t, Id> values;  // by member
    Location location;
  };
  // Maps a word to its new value. Both are shifted, so that the element's members come first.
  using Change = std::function<Id(Id)>;

  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    flush();
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (is_access(op) && uses_.fields.contains(in[id].ref)) return rewrite_access(id);
    if (!is_pure(op) && op != Op::Check && (op != Op::Load || may_test_activity(id))) flush();
    if (op != Op::Parallel) return copy(id);
    loop_ = &writers_.at(loops_seen_++);
    copy(id);
    loop_ = nullptr;
  }

  // A sparse layout's activity is read through trusted buffers.
  bool may_test_activity(Id load) const { return in.buffer(in[load].ref).trusted; }

  void rewrite_access(Id id) {
    const Access access = in.access(id);
    const Element element = locate(id);
    const std::vector<Entry>& entries = uses_.fields.at(access.buffer);
    const Values values = map(access.values);
    const auto perform = [&](std::size_t first) {
      Values results;
      for (std::size_t k = 0; k < access.count; ++k) {
        const Entry& entry = entries.at(first + k);
        if (in.op(id) == Op::Store) {
          defer_store(element, entry, values[k]);
          continue;
        }
        if (std::ranges::count(pending_, entry.words, &PendingStore::words) != 0) flush();
        if (in.op(id) == Op::Load) {
          results.push_back(read(element, entry));
        } else if (is_swap(in[id])) {
          results.push_back(swap(element, entry, values[0], values[1]));
        } else {
          results.push_back(update(element, entry, in[id].combine, values[k]));
        }
      }
      return results;
    };
    const Id component = map(access.component);
    if (const auto known = out.module().integer(component))
      return bind_results(id, perform(static_cast<std::size_t>(*known)));
    flush();
    Values results(in.op(id) == Op::Store ? 0 : access.count, out.integer(in.type(id), 0));
    for (std::int64_t first = 0; first + access.count <= std::ssize(entries); ++first) {
      out.begin_if(out.binary(Op::Eq, component, out.integer(out.type(component), first)));
      const Values own = perform(static_cast<std::size_t>(first));
      flush();
      results = out.end_if(own, results);
    }
    bind_results(id, results);
  }

  // Tests the index here, so that a message names the user's field and not its words.
  Element locate(Id id) {
    const BufferId field = in[id].ref;
    const Buffer& buffer = in.buffer(field);
    Element element{field, map(in.access(id).indices), out.boolean(true)};
    for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
      const Id index = element.indices[axis];
      const std::int64_t extent = buffer.shape[axis];
      if (origin_of(buffer, axis) != 0 ||
          upper_bound(out.module(), index).value_or(extent) >= extent)
        element.inside = out.binary(Op::And, element.inside, is_on_axis(out, field, axis, index));
    }
    if (check_bounds_) {
      when(out.unary(Op::Not, element.inside),
           [&] { report_out_of_range(out, field, element.indices); });
    } else if (in.op(id) != Op::Load) {
      check_write(out, field, element.indices, element.inside);
    }
    return element;
  }

  void when(Id condition, const std::function<void()>& body) {
    if (const auto known = out.module().integer(condition)) return *known != 0 ? body() : void();
    out.begin_if(condition);
    body();
    out.end_if();
  }

  // The result of `body`, or zero for an element that is out of range.
  Id if_inside(const Element& element, const std::function<Id()>& body) {
    if (element.inside == out.boolean(true)) return body();
    out.begin_if(element.inside);
    const Id result = body();
    return out.end_if(Values{result}, Values{out.integer(out.type(result), 0)}).front();
  }

  const Word& word_of(BufferId words) const { return *uses_.words.at(words).word; }
  Type stored_type(BufferId words) const { return in.buffer(words).type; }
  // Narrow words are widened for arithmetic.
  Type wide_type(BufferId words) const {
    return stored_type(words) == Type::U64 ? Type::U64 : Type::U32;
  }
  Id zero() { return out.integer(Type::I32, 0); }

  Id shifted(Op direction, BufferId words, const Slot& slot, Id word) {
    const Type type = wide_type(words);
    return out.binary(direction, out.cast(type, word), out.cast(type, slot.shift));
  }

  Id load(BufferId words, const Slot& slot) { return out.load(words, slot.indices, zero(), 1)[0]; }
  Id atomic(Op combine, BufferId words, const Slot& slot, Values values) {
    for (Id& value : values) value = out.cast(stored_type(words), value);
    return out.atomic(combine, words, slot.indices, zero(), values).front();
  }

  Id read(const Element& element, const Entry& entry) {
    const Word& form = word_of(entry.words);
    const Slot slot = slot_of(out, element.field, form, element.indices);
    Id word = shifted(Op::Shr, entry.words, slot, load(entry.words, slot));
    // A word out of range reads as zero by itself, but only along its own axes.
    if (!std::ranges::all_of(form.axes, &Axis::indexes_words))
      word = out.select(element.inside, word, out.integer(out.type(word), 0));
    return decode(out, form.members, entry.member, word);
  }

  Writers writers_of(BufferId words) const { return loop_ ? loop_->at(words) : Writers::kOne; }

  Id changed(BufferId words, const Slot& slot, Id old, const Change& change) {
    const Id before = shifted(Op::Shr, words, slot, old);
    if (slot.shift == zero()) return out.cast(stored_type(words), change(before));
    const Id flipped = shifted(Op::Shl, words, slot, out.binary(Op::Xor, before, change(before)));
    return out.binary(Op::Xor, old, out.cast(stored_type(words), flipped));
  }

  // Returns the old word.
  Id modify(BufferId words, const Slot& slot, const Change& change) {
    const Writers writers = writers_of(words);
    if (writers == Writers::kOne) {
      const Id old = load(words, slot);
      out.store(words, slot.indices, zero(), Values{changed(words, slot, old, change)});
      return old;
    }
    // An atomic activates a sparse cell. A load of a shared word would make the loop run in order.
    const bool can_load = writers == Writers::kSome && !uses_.words.at(words).is_sparse;
    const Id guess = can_load ? load(words, slot) : atomic(Op::Or, words, slot, {zero()});
    const Id old = Builder::argument(out.begin_while(Values{guess}), 0);
    const Id next = changed(words, slot, old, change);
    out.begin_if(out.binary(Op::Ne, next, old));
    const Id found = atomic(Op::Select, words, slot, {next, old});
    const Id seen = out.end_if(Values{found}, Values{old}).front();
    out.begin_while_body(out.binary(Op::Ne, seen, old), Values{old});
    return out.end_loop(Values{seen}).front();
  }

  // A word that holds these values and is otherwise zero.
  Id only(BufferId words, const Slot& slot, const std::map<std::size_t, Id>& values) {
    const Id word = encode(out, word_of(words).members, values, out.integer(wide_type(words), 0));
    return shifted(Op::Shl, words, slot, word);
  }

  Id update(const Element& element, const Entry& entry, Op op, Id operand) {
    const Word& form = word_of(entry.words);
    return if_inside(element, [&] {
      const Slot slot = slot_of(out, element.field, form, element.indices);
      Id old = kNoId;
      if (op == Op::And) {
        const Id cleared = only(entry.words, slot, {{entry.member, out.unary(Op::Not, operand)}});
        old = atomic(op, entry.words, slot, {out.unary(Op::Not, cleared)});
      } else if (op == Op::Or || op == Op::Xor) {
        old = atomic(op, entry.words, slot, {only(entry.words, slot, {{entry.member, operand}})});
      } else {
        old = modify(entry.words, slot, [&](Id word) {
          return combine(out, form.members, entry.member, op, operand, word);
        });
      }
      return decode(out, form.members, entry.member, shifted(Op::Shr, entry.words, slot, old));
    });
  }

  // Compares what a read would give, so a change to another member does not make it fail.
  Id swap(const Element& element, const Entry& entry, Id desired, Id expected) {
    const Word& form = word_of(entry.words);
    const auto value_in = [&](Id word) { return decode(out, form.members, entry.member, word); };
    return if_inside(element, [&] {
      const Slot slot = slot_of(out, element.field, form, element.indices);
      const Id old = modify(entry.words, slot, [&](Id word) {
        const Id swapped = encode(out, form.members, {{entry.member, desired}}, word);
        return out.select(have_same_bits(out, value_in(word), expected), swapped, word);
      });
      return value_in(shifted(Op::Shr, entry.words, slot, old));
    });
  }

  void defer_store(const Element& element, const Entry& entry, Id value) {
    auto found = std::ranges::find(pending_, entry.words, &PendingStore::words);
    if (found != pending_.end() && found->element.indices == element.indices) {
      found->values[entry.member] = value;
      return;
    }
    if (found != pending_.end()) flush();
    pending_.push_back({element, entry.words, {{entry.member, value}}, out.location()});
  }

  void flush() {
    const Location here = out.location();
    for (const PendingStore& pending : std::exchange(pending_, {})) {
      out.set_location(pending.location);
      when(pending.element.inside, [&] { store(pending); });
    }
    out.set_location(here);
  }

  void store(const PendingStore& pending) {
    const BufferId words = pending.words;
    const Word& form = word_of(words);
    const Slot slot = slot_of(out, pending.element.field, form, pending.element.indices);
    const auto [member, value] = *pending.values.begin();
    const bool is_flag = pending.values.size() == 1 && form.members[member].bits == 1 &&
                         form.members[member].kind == Kind::kInteger;
    if (!is_flag || writers_of(words) == Writers::kOne) {
      modify(words, slot, [&](Id word) { return encode(out, form.members, pending.values, word); });
      return;
    }
    const Id set = only(words, slot, {{member, value}});
    const Id cleared = only(words, slot, {{member, out.unary(Op::Not, value)}});
    // Under a condition, the activation of a sparse cell could not run ahead of the loop.
    const bool is_sparse = uses_.words.at(words).is_sparse;
    const Id bit = out.cast(
        Type::U1, out.binary(Op::And, out.cast(Type::I32, value), out.integer(Type::I32, 1)));
    when(is_sparse ? out.boolean(true) : bit, [&] { atomic(Op::Or, words, slot, {set}); });
    when(is_sparse ? out.boolean(true) : out.unary(Op::Not, bit),
         [&] { atomic(Op::And, words, slot, {out.unary(Op::Not, cleared)}); });
  }

  const Uses& uses_;
  bool check_bounds_;
  std::vector<std::map<BufferId, Writers>> writers_;
  std::size_t loops_seen_ = 0;
  const std::map<BufferId, Writers>* loop_ = nullptr;  // set inside a parallel loop
  std::vector<PendingStore> pending_;                  // at most one for each buffer of words
};

}  // namespace

Module lower_quant(const Module& module, const Uses& uses, bool check_bounds) {
  return LowerQuant(module, uses, check_bounds).run();
}

Module order_and_lower_quant(const Module& module, const Uses& uses, bool check_bounds) {
  Assumptions none;
  const Module ordered = order_iterations(find_reductions(module), none);
  return lower_quant(loop_over_words(ordered, uses), uses, check_bounds);
}

}  // namespace taichi_like::codegen::quant
