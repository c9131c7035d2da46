// Reports the operation that first makes a NaN or an infinity. Each value gets a culprit, which is
// the number of that operation's message, or -1. It follows arithmetic until the value is sure to
// have an effect, and is checked there, so a select may still discard a division by zero.
#include <fmt/format.h>

#include <limits>
#include <map>
#include <set>

#include "codegen/analysis/discards.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

bool keeps_finite(Op op) {
  static const std::set kOps{Op::Neg, Op::Abs, Op::Floor,  Op::Ceil,    Op::Round,
                             Op::Min, Op::Max, Op::Select, Op::BitCast, Op::Poison};
  return kOps.contains(op);
}

std::string noun_of(Op op) {
  static const std::map<Op, std::string> kNouns{
      {Op::Add, "an addition"},      {Op::Sub, "a subtraction"},
      {Op::Mul, "a multiplication"}, {Op::Div, "a division"},
      {Op::FloorDiv, "a division"},  {Op::Fma, "a multiply-add"},
      {Op::Mod, "a modulo"},         {Op::Fmod, "a modulo"},
      {Op::Pow, "a power"},          {Op::Sqrt, "a square root"},
      {Op::Cast, "a conversion"},    {Op::Rsqrt, "a division by a root"}};
  const auto found = kNouns.find(op);
  return found != kNouns.end() ? found->second : fmt::format("`{}`", info(op).name);
}

class CheckFinite : public Rewriter {
 public:
  explicit CheckFinite(const Module& module)
      : Rewriter(module),
        culprits_(module.size(), kNoId),
        is_always_used_(find_unconditional_uses(module)) {}

 private:
  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    if (range.end != in.size()) check_operands(range.end);
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (!is_pure(op) && op != Op::Poison) {
      check_operands(id);
      copy(id);
      if (op == Op::Atomic) check_atomic(id);
      return;
    }
    copy(id);
    Id culprit = inherited_by(id);
    if (!keeps_finite(op))
      culprit = first_of(culprit, blame(id, op, map(in.operands(id)), map(id)));
    is_always_used_[id] ? check(culprit) : void(culprits_[id] = culprit);
  }

  Id nobody() { return out.integer(Type::I32, -1); }
  Id culprit_of(Id id) { return culprits_[id] == kNoId ? nobody() : culprits_[id]; }
  Id is_nobody(Id culprit) { return out.binary(Op::Eq, culprit, nobody()); }
  Id first_of(Id a, Id b) { return b == nobody() || a == b ? a : out.select(is_nobody(a), b, a); }

  Id inherited_by(Id id) {
    const Ids operands = in.operands(id);
    if (in.op(id) == Op::Select) {
      return first_of(culprit_of(operands[0]), out.select(map(operands[0]), culprit_of(operands[1]),
                                                          culprit_of(operands[2])));
    }
    Id culprit = nobody();
    for (const Id operand : operands) culprit = first_of(culprit, culprit_of(operand));
    if (in.type(id) != Type::U1 || (in.op(id) != Op::And && in.op(id) != Op::Or)) return culprit;
    // A sound operand that decides the result makes the other irrelevant.
    for (const Id operand : operands) {
      const Id decides = in.op(id) == Op::Or ? map(operand) : out.unary(Op::Not, map(operand));
      culprit = out.select(out.binary(Op::And, decides, is_nobody(culprit_of(operand))), nobody(),
                           culprit);
    }
    return culprit;
  }

  // The culprit for an operation that may itself be the first. Its arguments are output values.
  Id blame(Id id, Op op, Ids operands, Id result) {
    // The library's own kernels have no lines, and test their numbers themselves.
    if (!is_float(out.type(result)) || in[id].location.line == 0) return nobody();
    const auto is_number = [&](Id x) { return out.binary(Op::Eq, x, x); };
    const auto is_finite = [&](Id x) {
      const Id infinity = out.real(out.type(x), std::numeric_limits<double>::infinity());
      return out.binary(Op::Lt, out.unary(Op::Abs, x), infinity);
    };
    Id had_numbers = out.boolean(true);
    Id were_finite = had_numbers;
    for (const Id operand : operands) {
      if (!is_float(out.type(operand))) continue;
      had_numbers = out.binary(Op::And, had_numbers, is_number(operand));
      were_finite = out.binary(Op::And, were_finite, is_finite(operand));
    }
    const auto accuse = [&](std::string_view made, std::string_view remedy) {
      std::vector<Message>& messages = out.signature().messages;
      messages.push_back({.kind = Message::Kind::Fault,
                          .texts = {fmt::format("{} made {} in {}: {}", noun_of(op), made,
                                                name(out.type(result)), remedy)},
                          .location = in[id].location});
      return out.integer(Type::I32, std::ssize(messages) - 1);
    };
    const Id nan = accuse("a NaN", "guard or clamp its operands");
    const Id infinity = accuse("an infinity", "guard its operands, or look for an instability");
    return out.select(is_finite(result), nobody(),
                      out.select(is_number(result), out.select(were_finite, infinity, nobody()),
                                 out.select(had_numbers, nan, nobody())));
  }

  void check_atomic(Id id) {
    const Op op = in[id].combine;
    if (keeps_finite(op)) return;
    const Values added = map(in.access(id).values);
    for (std::size_t k = 0; k < added.size(); ++k) {
      const Id old = map(in.result(id, k));
      check(blame(id, op, std::array{old, added[k]}, out.binary(op, old, added[k])));
    }
  }

  void check_operands(Id id) {
    Id culprit = nobody();
    for (const Id operand : in.operands(id)) culprit = first_of(culprit, culprit_of(operand));
    check(culprit);
  }

  void check(Id culprit) {
    out.check(is_nobody(culprit), {.texts = {"", ""}, .formats = {"message"}}, std::array{culprit});
  }

  Values culprits_;  // by input value; kNoId for nobody
  std::vector<bool> is_always_used_;
};

}  // namespace

Module check_finite(const Module& module) { return CheckFinite(module).run(); }

}  // namespace taichi_like::codegen
