#include "codegen/ir/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "codegen/errors.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/simt.h"

namespace taichi_like::ir {
namespace {

void require(bool holds, Op op, std::string_view rule) {
  if (!holds) codegen::internal_error(fmt::format("invalid IR: {} {}", info(op).name, rule));
}

bool is_value(const Module& m, Id id) {
  return id < m.size() && m.type(id) != Type::Void && m.op(id) != Op::Local && !is_access(m.op(id));
}

bool all_of_type(const Module& m, Ids ids, Type type) {
  return std::ranges::all_of(ids, [&](Id id) { return is_value(m, id) && m.type(id) == type; });
}

bool all_integers(const Module& m, Ids ids) {
  return std::ranges::all_of(ids, [&](Id id) { return is_value(m, id) && is_integer(m.type(id)); });
}

bool same_types(const Module& m, Ids a, Ids b) {
  return std::ranges::equal(
      a, b, [&](Id x, Id y) { return is_value(m, x) && is_value(m, y) && m.type(x) == m.type(y); });
}

void verify_combine(const Instruction& at) {
  require(info(at.combine).form == Form::Binary && is_commutative(at.combine) &&
              accepts(info(at.combine).domain, at.type),
          at.op, "cannot combine values of this type that way");
}

void verify_access(const Module& m, Id id) {
  const Instruction& at = m[id];
  require(at.ref < m.signature.buffers.size(), at.op, "needs a declared buffer");
  const Buffer& buffer = m.buffer(at.ref);
  const std::size_t indices = buffer.flat ? 1 : buffer.rank;
  const std::size_t values = at.op == Op::Load ? 0 : is_swap(at) ? 2 : at.count;
  require(at.operand_count == indices + 1 + values, at.op, "needs one index for each axis");
  const Access access = m.access(id);
  require(all_integers(m, m.operands(id).first(indices + 1)), at.op, "needs integer indices");
  require(at.type == buffer.type && all_of_type(m, access.values, buffer.type), at.op,
          "needs values of the buffer's type");
  require(at.count >= 1 && (buffer.flat || at.count <= buffer.components), at.op,
          "must stay within an element");
  require(!buffer.flat || m.integer(access.component), at.op, "needs a constant displacement");
  if (at.op == Op::Atomic && !is_swap(at)) verify_combine(at);
}

void verify_local_access(const Module& m, Id id) {
  const Instruction& at = m[id];
  const Ids operands = m.operands(id);
  require(operands.size() == (at.op == Op::Get ? 2U : 3U) && m.op(operands[0]) == Op::Local &&
              all_integers(m, operands.subspan(1, 1)),
          at.op, "needs a local and an integer index");
  require(all_of_type(m, operands.subspan(2), m.type(operands[0])), at.op,
          "needs a value of the local's type");
  if (at.op == Op::Update) verify_combine(at);
}

void verify_message(const Module& m, Id id, Ids values) {
  const Instruction& at = m[id];
  require(at.ref < m.signature.messages.size() && std::ranges::equal(
                                                      values, m.signature.messages[at.ref].types,
                                                      {}, [&](Id value) { return m.type(value); }),
          at.op, "needs the values that its message takes");
  require((m.signature.messages[at.ref].kind == Message::Kind::Fault) == (at.op != Op::Report),
          at.op, "needs another kind of message");
}

void verify_call(const Module& m, Id call) {
  const Id function = m.callee(call);
  Values results(m[call].count);
  std::iota(results.begin(), results.end(), m.result(call, 0));
  require(same_types(m, m.operands(call).subspan(1), m.operands(function)) &&
              same_types(m, results, m.operands(m[function].ref)),
          Op::Call, "must match its function's arguments and results");
}

void verify_recursions(const Module& m, Id function) {
  for (Id id = function; id < m[function].ref; ++id) {
    if (m.op(id) == Op::Call && m.callee(id) == function) verify_call(m, id);
  }
}

void verify_region(const Module& m, Id id) {
  const Op op = m.op(id);
  const Ids last = m.operands(m[id].ref);
  const Ids first = m.operands(m.first_region(id).end);
  if (op == Op::If) {
    require(all_of_type(m, m.operands(id), Type::U1), op, "needs a u1 condition");
    require(first.size() == m[id].count && same_types(m, first, last), op,
            "must yield the same types from both sides");
    return;
  }
  if (op == Op::Function) return verify_recursions(m, id);
  require(same_types(m, m.inits(id), last), op, "must yield the types that it carries");
  if (op == Op::While) {
    require(!first.empty() && all_of_type(m, first.first(1), Type::U1) &&
                same_types(m, first.subspan(1), last),
            op, "needs a u1 condition and an exit for each carried value");
  } else if (is_loop(op)) {
    const Ids bounds = m.operands(id).first(std::size_t{2} * m.rank(id));
    require(all_of_type(m, bounds, Type::I32) || all_of_type(m, bounds, Type::I64), op,
            "needs bounds that are all i32 or all i64");
    require(op == Op::For || last.empty(), op, "cannot carry values");
  }
}

class ScopeChecker {
 public:
  explicit ScopeChecker(const Module& module) : m_(module), visible_(module.size()) {}

  void check(Range range) {
    for (Id id = range.begin; id < range.end; id = m_.next(id)) {
      const Op op = m_.op(id);
      if (op == Op::Nop || is_ambient(op)) continue;
      require(info(op).form != Form::Marker, op, "is out of place");
      check_operands(id);
      if (is_pure(op)) verify_pure(m_, op, m_.type(id), m_.operands(id));
      if (is_region(op)) check_regions(id, range);
      if (!is_pure(op)) verify_instruction(m_, id);
      if (m_.is_later_call(id)) verify_call(m_, id);
      if (!is_region(op)) visible_[id] = true;
      for (Id result = m_.result(id, 0); result < m_.next(id); ++result) {
        require(m_.op(result) == Op::Result && m_[result].ref == id, op, "lacks a result");
        visible_[result] = true;
      }
    }
  }

 private:
  void check_operands(Id id) const {
    if (m_.op(id) == Op::Local) return;
    for (const Id operand : m_.operands(id).subspan(m_.is_later_call(id) ? 1 : 0)) {
      require(operand < m_.size() && (visible_[operand] || is_ambient(m_.op(operand))), m_.op(id),
              "uses a value that is not visible here");
    }
  }

  void check_regions(Id id, Range parent) {
    const Op op = m_.op(id);
    const Range first = m_.first_region(id);
    const Id end = m_[id].ref;
    require(first.begin <= first.end && first.end <= end && m_.next(id) <= parent.end &&
                m_.op(first.end) == Op::Yield && m_.op(end) == Op::Yield,
            op, "must be closed by a yield");
    require(conditional_depth_ == 0 || (op != Op::Parallel && op != Op::Task), op,
            "must be at the top level");
    const int depth = op == Op::Task || op == Op::Block ? 0 : 1;
    conditional_depth_ += depth;
    std::fill(visible_.begin() + id, visible_.begin() + first.begin, true);
    check_region(first);
    if (op == Op::If) hide(id + 1, first.end);
    if (first.end != end) check_region(m_.second_region(id));
    hide(id, end);
    conditional_depth_ -= depth;
  }

  void check_region(Range range) {
    check(range);
    check_operands(range.end);
  }

  // A local that is hoisted above a Block outlives the regions inside that Block.
  void hide(Id begin, Id end) {
    for (Id id = begin; id < end; ++id) {
      const bool hoisted = m_.op(id) == Op::Local && !m_.operands(id).empty();
      if (!hoisted || m_.operand(id, 0) > begin) visible_[id] = false;
    }
  }

  const Module& m_;
  std::vector<bool> visible_;
  int conditional_depth_ = 0;
};

}  // namespace

void verify_pure(const Module& m, Op op, Type type, Ids operands) {
  const Form form = info(op).form;
  const bool converts = op == Op::Cast || op == Op::BitCast;
  const std::size_t arity = form == Form::Unary || converts ? 1 : form == Form::Pure ? 3 : 2;
  require(
      is_pure(op) && !is_ambient(op) && operands.size() == arity && is_value(m, operands.back()),
      op, "has the wrong operands");
  const Type input = m.type(operands.back());
  require(accepts(info(op).domain, input) && type != Type::Void, op, "does not take this type");
  if (op == Op::Select) {
    require(all_of_type(m, operands.first(1), Type::U1), op, "needs a u1 condition");
    operands = operands.subspan(1);
  }
  require(all_of_type(m, operands, input), op, "needs operands of one type");
  require(converts || type == (form == Form::Compare ? Type::U1 : input), op, "has the wrong type");
  require(op != Op::BitCast || bit_width(type) == bit_width(input), op, "must keep the width");
}

void verify_instruction(const Module& m, Id id) {
  const Instruction& at = m[id];
  if (is_access(at.op)) return verify_access(m, id);
  if (is_region(at.op)) return verify_region(m, id);
  switch (at.op) {
    case Op::Get:
    case Op::Set:
    case Op::Update:
      return verify_local_access(m, id);
    case Op::Local:
      return require(at.type != Type::Void && at.count > 0, at.op, "needs a type and a size");
    case Op::Every:
    case Op::Likely:
      return require(all_of_type(m, m.operands(id), Type::U1), at.op, "needs a u1 condition");
    case Op::Distinct:
      return require(at.operand_count > 0 && all_of_type(m, m.operands(id), Type::I32), at.op,
                     "needs i32 operands");
    case Op::Simt:
      return require(at.operand_count == info(m.simt_kind(id)).operands &&
                         all_of_type(m, m.operands(id), Type::I32),
                     at.op, "needs the i32 operands of its kind");
    case Op::Random:
      return require(at.type != Type::Void, at.op, "needs a type");
    case Op::Break:
      return require(is_loop(m.op(m.operand(id, 0))) || m.op(m.operand(id, 0)) == Op::Block, at.op,
                     "needs a loop or a block");
    case Op::Continue:
      return require(is_loop(m.op(m.operand(id, 0))), at.op, "needs a loop");
    case Op::Call:
      require(m.op(m.callee(id)) == Op::Function, at.op, "needs a function");
      return require(at.ref == kNoMessage || (at.ref < m.signature.messages.size() &&
                                              m.signature.messages[at.ref].types.empty()),
                     at.op, "needs a message with no values");
    case Op::Report:
      return verify_message(m, id, m.operands(id));
    case Op::Check:
    case Op::Poison:
      require(at.operand_count >= 1 && all_of_type(m, m.operands(id).first(1), Type::U1), at.op,
              "needs a u1 condition");
      require(at.op == Op::Check || (at.operand_count == 2 && is_integer(at.type)), at.op,
              "needs one integer");
      return verify_message(m, id, m.operands(id).subspan(at.op == Op::Check ? 1 : 2));
    default:
      return;
  }
}

void verify(const Module& module) { ScopeChecker(module).check(module.top_level()); }

}  // namespace taichi_like::ir
