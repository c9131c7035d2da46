// Puts pure values, loads, commutative operands and fields in an order that depends only on their
// uses. C++ leaves the evaluation order of operands unspecified, so one kernel can arrive in many
// orders. The result is used only for hashing, since the source order needs fewer registers.
#include <algorithm>
#include <numeric>

#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t product = (a + 0x9e3779b97f4a7c15 * (b + 1)) * 0xbf58476d1ce4e5b9;
  return product ^ (product >> 29);
}

class OrderCanonically : public Rewriter {
 public:
  explicit OrderCanonically(const Module& module)
      : Rewriter(module),
        role_(module.size()),
        rank_(module.size(), kNoId),
        is_due_(module.size()) {
    find_roles();
    for (Id id = 0; id < in.size(); ++id) {
      if (is_anchor(id)) rank_from(id);
    }
    number_fields();
  }

 private:
  bool is_read(Id id) const { return in.op(id) == Op::Load || in.op(id) == Op::Get; }
  bool is_movable(Id id) const {
    return is_read(id) || (is_pure(in.op(id)) && !is_ambient(in.op(id)));
  }
  // An anchor is an instruction that cannot be reordered.
  bool is_anchor(Id id) const {
    const Op op = in.op(id);
    return op == Op::Yield || (!is_pure(op) && !is_read(id) && info(op).form != Form::Marker);
  }
  Id definition(Id value) const { return in.op(value) == Op::Result ? in[value].ref : value; }

  // A value's role is a hash of all its def-use paths to anchors.
  void find_roles() {
    std::uint64_t anchors = 0;
    for (Id id = in.size(); id-- > 0;) {
      if (is_anchor(id)) role_[id] = mix(++anchors, 0);
      if (in.op(id) == Op::Result && is_read(in[id].ref)) {
        role_[in[id].ref] += mix(role_[id], id - in[id].ref);
      }
      const std::uint64_t use = mix(role_[id], static_cast<std::uint64_t>(in.op(id)));
      const Ids operands = in.operands(id);
      for (std::size_t k = 0; k < operands.size(); ++k) {
        role_[operands[k]] += mix(use, is_commutative(in.op(id)) ? 0 : k);
      }
    }
  }

  // Operands with equal roles are used alike everywhere, and keep their source order.
  Values ordered_operands(Id id) const {
    Values operands(in.operands(id).begin(), in.operands(id).end());
    if (is_commutative(in.op(id)) && role_[operands[0]] > role_[operands[1]]) {
      std::swap(operands[0], operands[1]);
    }
    return operands;
  }

  // Ranks an anchor's transitive operands in post-order, and then the anchor.
  void rank_from(Id anchor) {
    for (Values path{anchor}; !path.empty();) {
      const Values operands = ordered_operands(path.back());
      const auto next = std::ranges::find_if(operands, [&](Id operand) {
        return is_movable(definition(operand)) && rank_[definition(operand)] == kNoId;
      });
      if (next != operands.end()) {
        path.push_back(definition(*next));
      } else {
        rank_[path.back()] = static_cast<Id>(ranked_.size());
        ranked_.push_back(path.back());
        path.pop_back();
      }
    }
  }

  // Renumbers the fields in order of first access. Other buffers keep their ids.
  void number_fields() {
    const auto is_field = [&](BufferId id) { return in.buffer(id).kind == BufferKind::Field; };
    buffer_.resize(in.signature.buffers.size());
    std::iota(buffer_.begin(), buffer_.end(), 0);
    std::vector<Id> first_access(buffer_.size(), kNoId);
    for (const Id id : ranked_) {
      if (is_access(in.op(id)))
        first_access[in[id].ref] = std::min(first_access[in[id].ref], rank_[id]);
    }
    std::vector<BufferId> slots;
    std::ranges::copy_if(buffer_, std::back_inserter(slots), is_field);
    std::vector<BufferId> fields = slots;
    std::ranges::stable_sort(fields, {}, [&](BufferId id) { return first_access[id]; });
    for (std::size_t k = 0; k < slots.size(); ++k) {
      buffer_[fields[k]] = slots[k];
      out.signature().buffers[slots[k]] = in.buffer(fields[k]);
    }
  }

  void rewrite_range(Range range) override {
    Values waiting;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      if (is_movable(id)) waiting.push_back(id);
      if (!is_anchor(id)) continue;
      release(waiting, rank_[is_region(in.op(id)) ? in[id].ref : id]);
      visit(id);
    }
    release(waiting, kNoId);
  }

  // Emits the values needed up to rank `limit`, and all reads, which must not cross an anchor.
  void release(Values& waiting, Id limit) {
    for (auto id = waiting.rbegin(); id != waiting.rend(); ++id) {
      if (!is_due_[*id] && !is_read(*id) && rank_[*id] > limit) continue;
      is_due_[*id] = true;
      for (const Id operand : in.operands(*id)) is_due_[definition(operand)] = true;
    }
    Values due;
    std::ranges::copy_if(waiting, std::back_inserter(due), [&](Id id) { return is_due_[id]; });
    std::erase_if(waiting, [&](Id id) { return is_due_[id]; });
    std::ranges::stable_sort(due, {}, [&](Id id) { return rank_[id]; });
    for (const Id id : due) visit(id);
  }

  void rewrite(Id id) override {
    if (is_access(in.op(id))) return copy_access(id, buffer_[in[id].ref], in[id].strategy);
    if (!is_commutative(in.op(id))) return copy(id);
    const Values operands = map(ordered_operands(id));
    bind(id, out.binary(in.op(id), operands[0], operands[1]));
  }

  std::vector<std::uint64_t> role_;
  std::vector<Id> rank_;
  Values ranked_;
  std::vector<BufferId> buffer_;
  std::vector<bool> is_due_;
};

}  // namespace

Module order_canonically(const Module& module) { return OrderCanonically(module).run(); }

}  // namespace taichi_like::codegen
