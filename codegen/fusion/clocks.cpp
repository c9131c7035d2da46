#include "codegen/fusion/clocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;
using Flags = std::vector<bool>;

// By buffer: whether it is written, and whether it is a clock, which only serial code writes and
// only constants index.
std::pair<Flags, Flags> classify(const Sequence& sequence) {
  Flags is_written(sequence.buffers.size());
  Flags is_clock(sequence.buffers.size(), true);
  for (const Member& member : sequence.members) {
    const Module& m = member.outline->module;
    Id loop_end = 0;
    for (Id id = 0; id < m.size(); ++id) {
      if (m.op(id) == Op::Parallel) loop_end = m[id].ref;
      if (!is_access(m.op(id))) continue;
      const BufferId buffer = member.buffers[m[id].ref];
      const Ids place = m.operands(id).first(m.access(id).indices.size() + 1);
      const bool is_store = m.op(id) == Op::Store;
      if (is_store) is_written[buffer] = true;
      if ((is_store && id < loop_end) ||
          !std::ranges::all_of(place, [&](Id index) { return m.constant(index).has_value(); }))
        is_clock[buffer] = false;
    }
  }
  for (std::size_t buffer = 0; buffer < is_clock.size(); ++buffer)
    is_clock[buffer] = is_clock[buffer] && is_written[buffer];
  return {is_written, is_clock};
}

// The prelude runs before the grid has its values.
void require_no_grid_in_clocks(const Module& m, const Flags& is_clock, const Flags& is_written) {
  Flags from_grid(m.size());
  Id tainted_end = 0;  // of an `if` whose condition is from the grid
  for (Id id = 0; id < m.size(); ++id) {
    const Op op = m.op(id);
    from_grid[id] = std::ranges::any_of(m.operands(id), [&](Id used) { return from_grid[used]; }) ||
                    (op == Op::Load && is_written[m[id].ref] && !is_clock[m[id].ref]);
    if (op == Op::Yield && from_grid[id]) from_grid[m[id].ref] = true;
    if (op == Op::Result) from_grid[id] = from_grid[m[id].ref];
    if (op == Op::If && from_grid[id]) tainted_end = std::max(tainted_end, m[id].ref);
    if (op == Op::Store && is_clock[m[id].ref] && (from_grid[id] || id < tainted_end)) {
      throw Obstacle(at_place(fmt::format("{} writes `{}` between the sweeps, from their results",
                                          m.signature.name, m.buffer(m[id].ref).name),
                              m, m[id]));
    }
  }
}

// A member's code in two parts. Both have its params and buffers, and then its entries of the log.
class Split : public Rewriter {
 public:
  enum class Part : std::uint8_t { kPrelude, kSweeps };

  Split(const Module& module, const Flags& is_clock, Part part)
      : Rewriter(module), is_clock_(is_clock), part_(part) {
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) != Op::Load || !is_clock_[in[id].ref]) continue;
      Buffer entry = dense_field(in.buffer(in[id].ref).type, {}, in[id].count);
      entry.padded = false;
      entries_[id] = out.add_buffer(std::move(entry));
    }
  }

 private:
  void rewrite(Id id) override {
    const Op op = in.op(id);
    const bool is_prelude = part_ == Part::kPrelude;
    if (op == Op::Store) {
      if (is_clock_[in[id].ref] == is_prelude) copy(id);
    } else if (is_prelude && (op == Op::Parallel || (op == Op::If && !writes_clock(id)))) {
      log_loads_in(id);
      if (op == Op::If) copy(id);
    } else if (!entries_.contains(id)) {
      copy(id);
    } else if (is_prelude) {
      log(id);
    } else {
      bind_results(id, out.load(entries_.at(id), {}, out.integer(Type::I32, 0), in[id].count));
    }
  }

  bool writes_clock(Id region) const {
    const Flags written = written_buffers(in, region);
    for (std::size_t buffer = 0; buffer < written.size(); ++buffer) {
      if (written[buffer] && is_clock_[buffer]) return true;
    }
    return false;
  }

  // Even those under a condition, which the prelude may not be able to evaluate.
  void log_loads_in(Id region) {
    for (auto load = entries_.upper_bound(region); load != entries_.lower_bound(in[region].ref);
         ++load)
      log(load->first);
  }

  void log(Id load) {
    copy(load);
    if (!logged_.insert(load).second) return;
    Values values;
    for (std::size_t k = 0; k < in[load].count; ++k) values.push_back(map(in.result(load, k)));
    out.store(entries_.at(load), {}, out.integer(Type::I32, 0), values);
  }

  const Flags& is_clock_;
  Part part_;
  std::map<Id, BufferId> entries_;
  std::set<Id> logged_;
};

}  // namespace

void take_out_clocks(Sequence& sequence) {
  const auto [is_written, is_clock] = classify(sequence);
  // Members that shared an outline go on sharing one, and with it their code.
  std::map<std::pair<const Outline*, Flags>, std::pair<Member, Member>> parts;
  for (Member& member : sequence.members) {
    Flags own_clocks;
    Flags own_written;
    for (const BufferId buffer : member.buffers) {
      own_clocks.push_back(is_clock[buffer]);
      own_written.push_back(is_written[buffer]);
    }
    if (std::ranges::count(own_clocks, true) == 0) continue;
    const Module& m = member.outline->module;
    require_no_grid_in_clocks(m, own_clocks, own_written);
    const auto part_of = [&](Split::Part part) {
      return std::make_shared<const Outline>(drop_dead_code(Split(m, own_clocks, part).run()));
    };
    auto& [original, split] = parts[{member.outline.get(), own_clocks}];
    if (!original.outline) {
      original = member;
      split = {part_of(Split::Part::kSweeps), {}, part_of(Split::Part::kPrelude)};
    }
    member.outline = split.outline;
    member.prelude = split.prelude;
    for (const Buffer& entry :
         std::span(member.outline->module.signature.buffers).subspan(member.buffers.size())) {
      member.buffers.push_back(static_cast<BufferId>(sequence.buffers.size()));
      sequence.buffers.push_back(entry);
    }
  }
}

void write_prelude(const Sequence& sequence, Builder& out) {
  for (std::size_t k = 0; k < sequence.members.size(); ++k) {
    if (const auto& prelude = sequence.members[k].prelude)
      append_code(sequence, k, prelude->module, out);
  }
}

}  // namespace taichi_like::codegen::fusion
