#include "codegen/autodiff/overwrites.h"

#include <fmt/format.h>

#include <initializer_list>
#include <map>
#include <set>
#include <tuple>

namespace taichi_like::codegen {
namespace {

using namespace ir;

class Overwrites {
 public:
  Overwrites(const Module& primal, const Module& adjoint) : m_(primal) {
    for (const Instruction& at : adjoint.instructions) {
      if (at.op == Op::Load) repeated_.insert(site_of(at));
    }
    search({m_.top_level()});
  }

  std::vector<std::string> warnings;

 private:
  using Site = std::tuple<BufferId, std::uint32_t, std::uint32_t>;
  using Element = std::pair<BufferId, Values>;

  static Site site_of(const Instruction& at) {
    return {at.ref, at.location.frame, at.location.line};
  }

  bool overlap(const Access& a, const Access& b) const {
    const auto first = m_.integer(a.component);
    const auto second = m_.integer(b.component);
    if (!first || !second) return a.component == b.component;
    return *first < *second + b.count && *second < *first + a.count;
  }

  void search_inside(Id region) {
    const Range first = m_.first_region(region);
    const Op op = m_.op(region);
    if (op == Op::While) return search({first, m_.second_region(region)});
    search({first});
    if (op == Op::If) search({m_.second_region(region)});
  }

  // Searches ranges that execute in sequence, such as a While's head and body.
  void search(std::initializer_list<Range> ranges) {
    Values ids;
    for (const Range range : ranges) {
      for (Id id = range.begin; id < range.end; id = m_.next(id)) ids.push_back(id);
    }
    std::vector<decltype(loads_)::iterator> own;
    for (const Id id : ids) {
      const Op op = m_.op(id);
      if (is_region(op)) search_inside(id);
      if (!is_access(op) || m_.buffer(m_[id].ref).kind == BufferKind::Scratch) continue;
      const Access access = m_.access(id);
      const Element element{access.buffer, {access.indices.begin(), access.indices.end()}};
      if (op == Op::Load) {
        own.push_back(loads_.emplace(element, id));
        continue;
      }
      for (auto [load, end] = loads_.equal_range(element); load != end; ++load) {
        if (overlap(m_.access(load->second), access)) warn(load->second, id);
      }
    }
    for (const auto load : own) loads_.erase(load);
  }

  void warn(Id load, Id write) {
    if (repeated_.erase(site_of(m_[load])) == 0) return;
    warnings.push_back(fmt::format(
        "{}: kernel `{}` overwrites an element of {} that it read at line {} and that its gradient "
        "depends on, so an adjoint that is called by hand may be wrong. Use a Tape, which restores "
        "the old value, or write the new one to another element.",
        describe(m_.signature, m_[write].location), m_.signature.name, m_.buffer(m_[load].ref).name,
        m_[load].location.line));
  }

  const Module& m_;
  std::set<Site> repeated_;
  std::multimap<Element, Id> loads_;  // the earlier loads of the enclosing regions
};

}  // namespace

std::vector<std::string> find_overwrites(const Module& primal, const Module& adjoint) {
  return Overwrites(primal, adjoint).warnings;
}

}  // namespace taichi_like::codegen
