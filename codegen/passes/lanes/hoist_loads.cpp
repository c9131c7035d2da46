// Loads an iteration's own element once, where inner loops or many ifs would each load it (and, in
// SIMD code, transpose it). The load stays inside any `if` that encloses all the original loads.
#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::uint32_t kMaxScalars = 32;
// A few ifs may all be rarely taken, as at a grid's edges, and hoisting would then add traffic.
constexpr std::size_t kManyLoads = 4;

class HoistLoads : public Rewriter {
 public:
  HoistLoads(const Module& module, const Capabilities& capabilities) : Rewriter(module) {
    for (const Id task : in.tasks()) {
      const Id loop = in.loop_of(task);
      if (loop != kNoId && (capabilities.warps || has_lanes(task)))
        plan(loop, written_buffers(in, task));
    }
  }

  bool has_work() const { return !hoisted_.empty(); }

 private:
  bool has_lanes(Id task) const {
    for (Id id = task; id < in[task].ref; ++id) {
      if (in.lanes(id).width > 1) return true;
    }
    return in.plan(task).lanes > 1;
  }

  void plan(Id loop, const std::vector<bool>& written) {
    std::map<std::pair<BufferId, Values>, Values> alike;
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Load || written[in[id].ref] || in.buffer(in[id].ref).may_alias) continue;
      const Access load = in.access(id);
      if (in.buffer(load.buffer).components <= kMaxScalars && in.constant(load.component) &&
          is_always_valid(in, loop, load)) {
        const Values indices(load.indices.begin(), load.indices.end());
        alike[{load.buffer, indices}].push_back(id);
      }
    }
    for (const auto& [form, loads] : alike) {
      const Id before = insertion_point(in.first_region(loop), loads);
      const bool are_many = loads.size() >= kManyLoads && in.buffer(form.first).components > 1;
      if (!are_many && !is_loop(in.op(before))) continue;
      hoisted_.emplace(before, loads);
      for (const Id load : loads) is_replaced_[load] = true;
    }
  }

  // The insertion point: the instruction that contains the first load, in the innermost region that
  // encloses all the loads and is not inside an inner loop.
  Id insertion_point(Range range, Ids loads) {
    const Id holder = *std::prev(std::ranges::upper_bound(members_of(range), loads.front()));
    if (in.op(holder) != Op::If) return holder;
    for (const Range side : {in.first_region(holder), in.second_region(holder)}) {
      if (side.begin <= loads.front() && loads.back() < side.end)
        return insertion_point(side, loads);
    }
    return holder;
  }

  // Cached, since a walk for each load of an unrolled loop would be quadratic.
  const Values& members_of(Range range) {
    Values& members = members_[range.begin];
    if (members.empty()) {
      for (Id id = range.begin; id < range.end; id = in.next(id)) members.push_back(id);
    }
    return members;
  }

  void rewrite(Id id) override {
    for (auto [entry, end] = hoisted_.equal_range(id); entry != end; ++entry) {
      const Access load = in.access(entry->second.front());
      const Values values = out.load(load.buffer, map(load.indices), out.integer(Type::I32, 0),
                                     in.buffer(load.buffer).components);
      for (const Id replaced : entry->second) {
        const Access part = in.access(replaced);
        bind_results(replaced,
                     Ids(values).subspan(in.integer(part.component).value_or(0), part.count));
      }
    }
    if (!is_replaced_[id]) copy(id);
  }

  std::map<Id, Values> members_;       // of each region, by its start
  std::multimap<Id, Values> hoisted_;  // loads of one element, by their insertion point
  std::vector<bool> is_replaced_ = std::vector<bool>(in.size());
};

}  // namespace

Module hoist_loads(const Module& module, const Target& target) {
  HoistLoads pass(module, target.capabilities());
  return pass.has_work() ? drop_dead_code(pass.run()) : module;
}

}  // namespace taichi_like::codegen
