// Forwards loads and stores to later loads, and merges accesses to one element's components. LLVM
// cannot do this, since in SIMD code it sees only transpositions. There is no alias analysis: any
// write to a buffer invalidates all other known elements of that buffer.
#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::uint32_t kMaxComponents = 32;

class ForwardMemory : public Rewriter {
 public:
  ForwardMemory(const Module& module, bool reloads_updates)
      : Rewriter(module),
        reloads_updates_(reloads_updates),
        uses_(module),
        written_at_(module.signature.buffers.size()) {}

 private:
  using Element = std::pair<BufferId, Values>;
  struct Known {
    Values components;  // kNoId where unknown
    std::size_t time = 0;
    std::size_t region = 0;
  };
  struct PendingStore {
    Element element;
    Values components;
    Location location;
  };

  void rewrite_range(Range range) override {
    const std::size_t outer = std::exchange(region_, is_open_.size());
    is_open_.push_back(true);
    find_partial_stores(range);
    Rewriter::rewrite_range(range);
    flush();
    is_open_[std::exchange(region_, outer)] = false;
  }

  // A store is partial if the next store to its buffer in the region is to the same element.
  void find_partial_stores(Range range) {
    std::map<BufferId, Id> last;
    for (Id id = range.begin; id < range.end; id = in.next(id)) {
      if (in.op(id) != Op::Store) continue;
      const auto [entry, is_first] = last.try_emplace(in[id].ref, id);
      if (is_first) continue;
      const Id before = std::exchange(entry->second, id);
      if (std::ranges::equal(in.access(before).indices, in.access(id).indices))
        partial_.insert(before);
    }
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (is_pure(op) || op == Op::Check) return copy(id);
    if (op == Op::Load && is_tracked(id)) return rewrite_load(id);
    if (op == Op::Store && is_tracked(id)) return rewrite_store(id);
    op == Op::Load ? flush(in[id].ref) : flush();
    // A loop's writes reach the start of its later iterations, so invalidate them up front.
    for (Id at = id; at <= (repeats(op) ? in[id].ref : id); ++at) forget_effect_of(at);
    copy(id);
  }

  bool is_tracked(Id id) const {
    const Access access = in.access(id);
    const Buffer& buffer = in.buffer(access.buffer);
    const std::int64_t first = in.integer(access.component).value_or(-1);
    return !buffer.may_alias && buffer.components <= kMaxComponents && first >= 0 &&
           first + access.count <= buffer.components;
  }

  void forget_effect_of(Id id) {
    if (in.op(id) == Op::Store || in.op(id) == Op::Atomic) written_at_[in[id].ref] = ++time_;
    // An atomic whose result is used may acquire a lock, which makes other threads' writes visible.
    const bool may_lock = in.op(id) == Op::Atomic && uses_.any_result_used(id);
    if (may_lock || in.op(id) == Op::Call || in.op(id) == Op::Simt) {
      std::ranges::fill(written_at_, ++time_);
    }
  }

  // The components of an element that are still available here.
  Values recall(const Element& element) const {
    const auto found = known_.find(element);
    const bool valid = found != known_.end() && is_open_[found->second.region] &&
                       found->second.time >= written_at_[element.first];
    return valid ? found->second.components : Values(in.buffer(element.first).components, kNoId);
  }

  void rewrite_load(Id id) {
    const Access access = in.access(id);
    const Element element{access.buffer, map(access.indices)};
    Values components = recall(element);
    const Ids wanted = Ids(components).subspan(*in.integer(access.component), access.count);
    if (std::ranges::count(wanted, kNoId) != 0) {
      flush(access.buffer);
      // Load the whole element. Unused components are dropped later.
      const Values loaded = out.load(access.buffer, element.second, out.integer(Type::I32, 0),
                                     static_cast<std::uint32_t>(components.size()));
      for (std::size_t k = 0; k < loaded.size(); ++k) {
        if (components[k] == kNoId) components[k] = loaded[k];
      }
      known_[element] = {components, time_, region_};
    }
    bind_results(id, wanted);
  }

  void rewrite_store(Id id) {
    const Access access = in.access(id);
    const Element element{access.buffer, map(access.indices)};
    Values components = recall(element);
    PendingStore& pending =
        pending_
            .try_emplace(access.buffer, element, Values(components.size(), kNoId), out.location())
            .first->second;
    const Values values = map(access.values);
    const std::int64_t first = *in.integer(access.component);
    const auto replaced = std::span(components).subspan(first, values.size());
    if (reloads_updates_ && depend_on_loaded(values, replaced)) {
      std::ranges::fill(replaced, kNoId);
    } else {
      std::ranges::copy(values, replaced.begin());
    }
    std::ranges::copy(values, pending.components.begin() + first);
    forget_effect_of(id);
    known_[element] = {std::move(components), time_, region_};
    if (!partial_.contains(id)) flush(access.buffer);
  }

  // Whether any of `values` depends on a loaded value in `old`.
  bool depend_on_loaded(Ids values, Ids old) const {
    const Module& m = out.module();
    std::set<Id> dependents;
    for (const Id id : old) {
      if (id != kNoId && m.op(id) == Op::Result && m.op(m[id].ref) == Op::Load)
        dependents.insert(id);
    }
    if (dependents.empty()) return false;
    const auto depends = [&](Id id) { return dependents.contains(id); };
    for (Id id = *dependents.begin(); id <= std::ranges::max(values); ++id) {
      const bool leaves_region = m.op(id) == Op::Result && is_region(m.op(m[id].ref));
      if (std::ranges::any_of(m.operands(id), depends) ||
          (leaves_region && dependents.lower_bound(m[id].ref) != dependents.lower_bound(id))) {
        dependents.insert(id);
      }
    }
    return std::ranges::any_of(values, depends);
  }

  void flush() {
    while (!pending_.empty()) flush(pending_.begin()->first);
  }

  void flush(BufferId buffer) {
    const auto entry = pending_.extract(buffer);
    if (entry.empty()) return;
    const PendingStore& pending = entry.mapped();
    const Location here = out.location();
    out.set_location(pending.location);
    const Values& values = pending.components;
    for (auto run = values.begin(); run != values.end();) {
      const auto end = std::find(run, values.end(), kNoId);
      if (end != run) {
        out.store(buffer, pending.element.second, out.integer(Type::I32, run - values.begin()),
                  {run, end});
      }
      run = end == run ? run + 1 : end;
    }
    out.set_location(here);
  }

  bool reloads_updates_;
  Uses uses_;
  std::map<Element, Known> known_;
  std::set<Id> partial_;
  std::map<BufferId, PendingStore> pending_;
  std::vector<std::size_t> written_at_;  // by buffer
  std::size_t time_ = 0;
  std::vector<bool> is_open_;  // by region, in the order in which they were entered
  std::size_t region_ = 0;
};

}  // namespace

Module forward_memory(const Module& module) { return ForwardMemory(module, false).run(); }

Module forward_memory_but_updates(const Module& module) {
  return ForwardMemory(module, true).run();
}

}  // namespace taichi_like::codegen
