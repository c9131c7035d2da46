// Loads an iteration's own element once, where inner loops or many ifs would each load it (and, in
// SIMD code, transpose it). The load stays inside any `if` that encloses all the original loads.
#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::uint32_t kMaxScalars = 16;
// A few ifs may all be rarely taken, as at a grid's edges, and hoisting would then add traffic.
constexpr std::size_t kManyLoads = 4;

class HoistLoads : public Rewriter {
 public:
  HoistLoads(const Module& module, const Capabilities& capabilities) : Rewriter(module) {
    for (const Id task : in.tasks()) {
      const Id loop = in.loop_of(task);
      if (loop != kNoId && (capabilities.warps || in.plan(task).lanes > 1))
        plan(loop, written_buffers(in, task));
    }
  }

  bool has_work() const { return !hoisted_.empty(); }

 private:
  void plan(Id loop, const std::vector<bool>& written) {
    std::map<std::tuple<BufferId, Values, Id, std::uint32_t>, Values> alike;
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Load || written[in[id].ref] || in.buffer(in[id].ref).may_alias) continue;
      const Access load = in.access(id);
      if (load.count <= kMaxScalars && in.constant(load.component) &&
          is_always_valid(in, loop, load)) {
        const Values indices(load.indices.begin(), load.indices.end());
        alike[{load.buffer, indices, load.component, load.count}].push_back(id);
      }
    }
    for (const auto& [form, loads] : alike) {
      const Id before = insertion_point(in.first_region(loop), loads);
      const bool are_many = loads.size() >= kManyLoads && in[loads.front()].count > 1;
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
      const Values values =
          out.load(load.buffer, map(load.indices), map(load.component), load.count);
      for (const Id replaced : entry->second) bind_results(replaced, values);
    }
    if (!is_replaced_[id]) copy(id);
  }

  std::map<Id, Values> members_;       // of each region, by its start
  std::multimap<Id, Values> hoisted_;  // identical loads, by their insertion point
  std::vector<bool> is_replaced_ = std::vector<bool>(in.size());
};

}  // namespace

Module hoist_loads(const Module& module, const Target& target) {
  HoistLoads pass(module, target.capabilities());
  return pass.has_work() ? pass.run() : module;
}

}  // namespace taichi_like::codegen
