// Redirects a loop's scattered additions to a private copy of their target in each thread; the
// runtime merges the copies afterwards. Fields updated at the same indices (momentum and mass)
// share one copy, so that a grid node takes one short vector addition. For a history such as
// grid[step, i, j], only the slice that the launch uses is copied.
#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/footprint.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

using Offsets = std::vector<std::int64_t>;

constexpr std::uint32_t kVectorComponents = 4;
constexpr std::uint32_t kMaxSharedComponents = 8;
constexpr std::size_t kMaxSlices = 4;

std::uint32_t padded(std::uint32_t components) {
  return components <= kVectorComponents
             ? std::bit_ceil(components)
             : (components + kVectorComponents - 1) / kVectorComponents * kVectorComponents;
}

class PrivatiseScatters : public Rewriter {
 public:
  PrivatiseScatters(const Module& module, const Threading& threading)
      : Rewriter(module),
        uses_(module),
        max_bytes_(threading.max_private_bytes),
        single_thread_(threading.single_thread) {}

 private:
  struct Copy {
    Offsets targets;
    Offsets slice;  // as in Buffer
    std::uint32_t components = 0;
    std::set<Values> indices;  // of the input's accesses
    BufferId cells = 0;
    // Consecutive additions to one cell are combined here, until another cell is updated.
    Values pending_cell;
    Values pending;
    Location pending_location;
  };
  struct Placement {
    std::size_t copy;
    std::uint32_t first_component;
  };

  void rewrite(Id id) override {
    if (in.op(id) == Op::Parallel) return rewrite_loop(id);
    const auto placement = placed_.find(id);
    if (placement != placed_.end() && in[id].strategy != Strategy::Register) {
      return redirect(in.access(id), placement->second);
    }
    if (is_region(in.op(id))) flush_all();
    copy(id);
  }

  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    flush_all();
  }

  // The axes on which all these accesses use the same host-known index, as in Buffer::slice. At
  // least one axis is never sliced.
  Offsets slice_of(Ids accesses) const {
    const std::size_t rank = in.access(accesses.front()).indices.size();
    Offsets slice;
    for (std::size_t axis = 0; axis < rank && slice.size() / 3 + 1 < rank; ++axis) {
      const Id index = in.access(accesses.front()).indices[axis];
      const auto [root, offset] = peel(in, index);
      const auto agrees = [&](Id id) { return in.access(id).indices[axis] == index; };
      if ((root != kNoId && in.op(root) != Op::Param) || !std::ranges::all_of(accesses, agrees)) {
        continue;
      }
      slice.insert(slice.end(), {static_cast<std::int64_t>(axis),
                                 root == kNoId ? -1 : std::int64_t{in[root].ref}, offset});
    }
    return slice;
  }

  bool fits(const Buffer& target, const Offsets& slice, std::uint32_t components) const {
    if (target.kind == BufferKind::Array) return !target.uncopyable;
    double scalars = padded(components);
    for (std::size_t axis = 0; axis < target.rank; ++axis) {
      if (!is_left_out(slice, axis)) scalars *= static_cast<double>(target.shape[axis]);
    }
    return scalars < kSmallSpan &&
           scalars * byte_size(target.type) <= static_cast<double>(max_bytes_);
  }

  bool is_scatter(const Buffer& target, Ids accesses) const {
    const bool plain_layout =
        target.kind == BufferKind::Array || target.digits.size() == target.rank;
    if (target.rank == 0 || !plain_layout || target.may_alias || bit_width(target.type) < 32 ||
        !fits(target, slice_of(accesses), target.components)) {
      return false;
    }
    const auto only_adds = [&](Id id) {
      return in[id].combine == Op::Add && !uses_.any_result_used(id) &&
             in.constant(in.access(id).component);
    };
    const auto is_shared = [&](Id id) { return in[id].strategy != Strategy::Register; };
    return std::ranges::all_of(accesses, only_adds) && std::ranges::any_of(accesses, is_shared);
  }

  Values indices_of(Id access) const {
    const Ids indices = in.access(access).indices;
    return {indices.begin(), indices.end()};
  }

  bool can_join(const Copy& copy, const Buffer& target, Ids accesses) const {
    const Buffer& other = in.buffer(static_cast<BufferId>(copy.targets.front()));
    const std::uint32_t components = copy.components + target.components;
    return target.kind == BufferKind::Field && other.kind == BufferKind::Field &&
           target.type == other.type && target.shape == other.shape &&
           target.origin == other.origin && target.forgiving == other.forgiving &&
           target.trusted == other.trusted && components <= kMaxSharedComponents &&
           copy.slice == slice_of(accesses) && fits(target, copy.slice, components) &&
           copy.indices.contains(indices_of(accesses.front()));
  }

  void place(BufferId buffer, Ids accesses) {
    const Buffer& target = in.buffer(buffer);
    auto copy = std::ranges::find_if(
        copies_, [&](const Copy& candidate) { return can_join(candidate, target, accesses); });
    if (copy == copies_.end()) copy = copies_.emplace(copy);
    for (const Id access : accesses) {
      placed_[access] = {static_cast<std::size_t>(copy - copies_.begin()), copy->components};
    }
    copy->slice = slice_of(accesses);
    copy->targets.push_back(buffer);
    copy->components += target.components;
    for (const Id access : accesses) copy->indices.insert(indices_of(access));
  }

  void rewrite_loop(Id loop) {
    const Footprint footprint(in, loop);
    for (const auto& [buffer, accesses] : footprint.accesses()) {
      // An adjoint reads and clears one step's gradients while it scatters to those of another.
      std::vector<Values> groups = footprint.disjoint_groups(accesses);
      const auto is_slice = [&](const Values& group) { return !slice_of(group).empty(); };
      if (groups.size() > kMaxSlices || !std::ranges::all_of(groups, is_slice)) groups = {accesses};
      for (const Values& group : groups) {
        if (is_scatter(in.buffer(buffer), group)) place(buffer, group);
      }
    }
    // One thread needs no copy, except to add to several fields at once.
    const auto is_needless = [&](const Copy& copy) {
      return single_thread_ && copy.targets.size() == 1;
    };
    std::erase_if(placed_,
                  [&](const auto& entry) { return is_needless(copies_[entry.second.copy]); });
    for (Copy& copy : copies_) {
      if (is_needless(copy)) continue;
      const Buffer& target = in.buffer(static_cast<BufferId>(copy.targets.front()));
      copy.cells = out.add_buffer({.kind = BufferKind::Private,
                                   .type = target.type,
                                   .rank = target.rank,
                                   .components = padded(copy.components),
                                   .trusted = target.trusted,
                                   .targets = copy.targets,
                                   .slice = copy.slice});
      out.add_buffer({.kind = BufferKind::Private, .type = Type::U8, .rank = 1});
    }
    Rewriter::copy(loop);
    copies_.clear();
    placed_.clear();
  }

  void redirect(const Access& access, Placement placement) {
    Copy& copy = copies_[placement.copy];
    if (Values cell = map(access.indices); cell != copy.pending_cell) {
      flush(copy);
      copy.pending_cell = std::move(cell);
      copy.pending.assign(padded(copy.components), kNoId);
      copy.pending_location = out.location();
    }
    const std::int64_t first = placement.first_component + *in.integer(access.component);
    for (std::size_t k = 0; k < access.count; ++k) {
      Id& sum = copy.pending.at(first + k);
      const Id value = map(access.values[k]);
      sum = sum == kNoId ? value : out.binary(Op::Add, sum, value);
    }
  }

  void flush(Copy& copy) {
    if (copy.pending_cell.empty()) return;
    const Values& sums = copy.pending;
    const auto is_set = [](Id value) { return value != kNoId; };
    std::size_t begin = std::ranges::find_if(sums, is_set) - sums.begin();
    std::size_t end = sums.rend() - std::find_if(sums.rbegin(), sums.rend(), is_set);
    // Pad with zeros: that is cheaper than an update of an odd size.
    const std::size_t step =
        end - begin == 1 ? 1 : std::min<std::size_t>(sums.size(), kVectorComponents);
    begin = begin / step * step;
    end = (end + step - 1) / step * step;
    Values values(Ids(sums).subspan(begin).begin(), Ids(sums).subspan(end).begin());
    std::ranges::replace(values, kNoId, out.integer(out.module().buffer(copy.cells).type, 0));
    const Id component = out.integer(Type::I32, static_cast<std::int64_t>(begin));
    const Location here = out.location();
    out.set_location(copy.pending_location);
    out.atomic(Op::Add, copy.cells, std::exchange(copy.pending_cell, {}), component, values,
               Strategy::Private);
    out.set_location(here);
  }

  void flush_all() {
    for (Copy& copy : copies_) flush(copy);
  }

  Uses uses_;
  std::int64_t max_bytes_;
  bool single_thread_;
  std::vector<Copy> copies_;
  std::map<Id, Placement> placed_;  // by access
};

}  // namespace

Module privatise_scatters(const Module& module, const Threading& threading) {
  return PrivatiseScatters(module, threading).run();
}

}  // namespace taichi_like::codegen
