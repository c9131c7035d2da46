#include "codegen/autodiff/activity.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/autodiff/rules.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// The data-flow graph of a module's floats, with only the edges that can carry a derivative.
class Flow {
 public:
  explicit Flow(const Module& module) : m_(module) {
    for (Id id = 0; id < m_.size(); ++id) add_edges(id);
  }

  std::vector<bool> reached_from(Values pending, bool backwards) const {
    std::vector<std::pair<Id, Id>> edges = edges_;
    for (auto& [from, to] : edges) {
      if (backwards) std::swap(from, to);
    }
    std::ranges::sort(edges);
    std::vector<bool> reached(m_.size());
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (reached[id]) continue;
      reached[id] = true;
      auto edge = std::ranges::lower_bound(edges, std::pair<Id, Id>{id, 0});
      for (; edge != edges.end() && edge->first == id; ++edge) pending.push_back(edge->second);
    }
    return reached;
  }

 private:
  void connect(Id from, Id to) {
    if (is_float(m_.type(from)) && is_float(m_.type(to))) edges_.emplace_back(from, to);
  }
  void connect_each(Ids from, Id first) {
    for (std::size_t k = 0; k < from.size(); ++k) connect(from[k], first + k);
  }

  void add_edges(Id id) {
    const Op op = m_.op(id);
    const Ids operands = m_.operands(id);
    for (std::size_t k = 0; is_pure(op) && k < operands.size(); ++k) {
      if (has_partial(op, k)) connect(operands[k], id);
    }
    if (op == Op::Get || op == Op::Update) connect(operands[0], id);
    if (op == Op::Set || op == Op::Update) connect(operands[2], operands[0]);
    if (op == Op::Call) {
      connect_each(operands.subspan(1), Module::argument(operands[0], 0));
      connect_each(m_.operands(m_[operands[0]].ref), m_.result(id, 0));
    }
    if (!is_region(op)) return;
    const Ids first = m_.operands(m_.first_region(id).end);
    const Ids last = m_.operands(m_[id].ref);
    const Id carried = Module::argument(id, m_.rank(id));
    const Id results = m_.result(id, 0);
    connect_each(op == Op::While ? first.subspan(1) : first, results);
    if (op == Op::If) connect_each(last, results);
    if (op == Op::Function) connect_each(operands, carried);
    if (!is_loop(op)) return;
    connect_each(m_.inits(id), carried);
    connect_each(last, carried);
    for (Id k = 0; op == Op::For && k < m_[id].count; ++k) connect(carried + k, results + k);
  }

  const Module& m_;
  std::vector<std::pair<Id, Id>> edges_;
};

}  // namespace

Activity::Activity(const Module& module, const BufferPairs& derivatives)
    : m_(module), derivatives_(derivatives) {
  Values sources;
  Values sinks;
  for (Id id = 0; id < m_.size(); ++id) {
    if (!is_access(m_.op(id)) || derivatives_[m_[id].ref] == kNoBuffer) continue;
    if (!is_float(m_.buffer(m_[id].ref).type)) continue;
    for (Id result = m_.result(id, 0); result < m_.next(id); ++result) sources.push_back(result);
    for (const Id value : m_.access(id).values) sinks.push_back(value);
  }
  const Flow flow(m_);
  active_ = flow.reached_from(std::move(sources), false);
  const std::vector<bool> useful = flow.reached_from(std::move(sinks), true);
  for (Id id = 0; id < m_.size(); ++id) active_[id] = active_[id] && useful[id];

  // A function calls only itself and those around it, which come first.
  for (Id id = 0; id < m_.size(); ++id) {
    if (m_.op(id) == Op::Function && has_write({id, m_[id].ref})) writing_functions_.insert(id);
  }
}

std::vector<BufferId> buffers_reached_from(const Module& module, BufferId source) {
  const Flow flow(module);
  // Simt instructions pass floats as integers, which the graph loses, so assume that all flows
  // exist.
  const bool has_gaps = std::ranges::count(module.instructions, Op::Simt, &Instruction::op) != 0;
  std::set<BufferId> reached;
  for (std::size_t known = ~std::size_t{0};
       std::exchange(known, reached.size()) != reached.size();) {
    Values loaded;
    for (Id id = 0; id < module.size(); ++id) {
      if (!is_access(module.op(id)) ||
          (module[id].ref != source && !reached.contains(module[id].ref)))
        continue;
      for (Id result = module.result(id, 0); result < module.next(id); ++result)
        loaded.push_back(result);
    }
    if (loaded.empty()) break;
    const std::vector<bool> varies = flow.reached_from(std::move(loaded), false);
    for (Id id = 0; id < module.size(); ++id) {
      if (!is_access(module.op(id))) continue;
      for (const Id value : module.access(id).values) {
        if (is_float(module.type(value)) && (varies[value] || has_gaps))
          reached.insert(module[id].ref);
      }
    }
  }
  return {reached.begin(), reached.end()};
}

bool Activity::writes_derivative(Id id) const {
  return is_access(m_.op(id)) && m_.op(id) != Op::Load && derivatives_[m_[id].ref] != kNoBuffer;
}

bool Activity::has_write(Range range) const {
  for (Id id = range.begin; id < range.end; ++id) {
    if (writes_derivative(id) ||
        (m_.op(id) == Op::Call && writing_functions_.contains(m_.callee(id))))
      return true;
  }
  return false;
}

bool Activity::needs_adjoint(Id id) const {
  return has_write({id, m_.next(id)}) || !slots(m_.result(id, 0), m_[id].count).empty();
}

std::vector<std::size_t> Activity::parameter_slots(Id function) const {
  return slots(Module::argument(function, 0), m_[function].operand_count);
}

// Some call uses each of these, though not always the first.
std::vector<std::size_t> Activity::result_slots(Id function) const {
  std::vector<std::size_t> found;
  for (std::size_t k = 0; k < m_[function].count; ++k) {
    if (active_[m_.operand(m_[function].ref, k)]) found.push_back(k);
  }
  return found;
}

std::vector<std::size_t> Activity::slots(Id first, std::size_t count) const {
  std::vector<std::size_t> found;
  for (std::size_t k = 0; k < count; ++k) {
    if (active_[first + k]) found.push_back(k);
  }
  return found;
}

}  // namespace taichi_like::codegen
