#include "codegen/analysis/carried_reductions.h"

#include <algorithm>
#include <utility>

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Follows each carried value through the body. A value that derives from one is a partial result.
class Partials {
 public:
  Partials(const Module& module, Id loop)
      : m_(module),
        loop_(loop),
        sources_(module[loop].ref - loop, kNoId),
        operators_(module[loop].count, Op::Nop) {}

  std::optional<std::vector<Op>> run() {
    for (Id id = loop_ + 1; id <= m_[loop_].ref; ++id) {
      if (!follow(id)) return std::nullopt;
    }
    return operators_;
  }

 private:
  // The carried value that this is a partial result of, or kNoId.
  Id source(Id id) const { return m_.contains(loop_, id) ? sources_[id - loop_] : kNoId; }
  bool is_partial(Id id) const { return source(id) != kNoId; }
  bool none_partial(Ids ids) const {
    return std::ranges::none_of(ids, [&](Id id) { return is_partial(id); });
  }

  bool follow(Id id) {
    const Op op = m_.op(id);
    const Ids operands = m_.operands(id);
    if (op == Op::Argument) return follow_argument(id);
    if (op == Op::Result) return follow_result(id);
    if (op == Op::Yield) return follow_yield(id);
    if (is_loop(op)) return none_partial(operands.first(std::size_t{2} * m_.rank(id)));
    if (none_partial(operands)) return true;
    if (op == Op::Select) {
      sources_[id - loop_] = source(operands[1]);
      return !is_partial(operands[0]) && source(operands[1]) == source(operands[2]);
    }
    return follow_update(id);
  }

  bool follow_argument(Id id) {
    const Id loop = m_[id].ref;
    if (!is_loop(m_.op(loop))) return false;
    if (id <= loop + m_.rank(loop)) return true;
    const Id k = id - Module::argument(loop, m_.rank(loop));
    sources_[id - loop_] = loop == loop_ ? k : source(m_.inits(loop)[k]);
    return true;
  }

  bool follow_result(Id id) {
    const Id owner = m_[id].ref;
    if (!is_region(m_.op(owner))) return true;
    const Id k = id - m_.result(owner, 0);
    const Id first = m_.operand(m_.first_region(owner).end, m_.op(owner) == Op::While ? k + 1 : k);
    sources_[id - loop_] = source(first);
    return m_.op(owner) != Op::If || source(first) == source(m_.operand(m_[owner].ref, k));
  }

  bool follow_yield(Id id) const {
    const Id owner = m_[id].ref;
    if (m_.op(owner) == Op::If) return true;
    if (id != m_[owner].ref) return !is_partial(m_.operand(id, 0));
    for (Id k = 0; k < m_[owner].count; ++k) {
      if (source(m_.operand(id, k)) != source(Module::argument(owner, m_.rank(owner) + k)))
        return false;
    }
    return true;
  }

  bool follow_update(Id id) {
    const Op op = m_.op(id);
    const Ids operands = m_.operands(id);
    const auto partial = std::ranges::find_if(operands, [&](Id x) { return is_partial(x); });
    const auto position = static_cast<std::size_t>(partial - operands.begin());
    const bool adds = (op == Op::Sub && position == 0) || (op == Op::Fma && position == 2);
    const bool combines = op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max ||
                          op == Op::And || op == Op::Or || op == Op::Xor;
    if ((!adds && !combines) || !none_partial(operands.subspan(position + 1))) return false;
    sources_[id - loop_] = source(*partial);
    const Op combine = adds ? Op::Add : op;
    const Op before = std::exchange(operators_[source(*partial)], combine);
    return before == Op::Nop || before == combine;
  }

  const Module& m_;
  Id loop_;
  Values sources_;
  std::vector<Op> operators_;
};

}  // namespace

std::optional<std::vector<Op>> carried_reductions(const Module& module, Id loop) {
  return Partials(module, loop).run();
}

}  // namespace taichi_like::codegen
