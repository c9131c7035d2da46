// Where it is safe, a loop that may allocate blocks is emitted twice. The first copy, the
// activation pre-pass, only allocates, so the host can grow a pool and rerun it. The second copy
// does the work; it needs no locks, and so can be vectorised.
#include "codegen/sparse/lower_sparse.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "codegen/analysis/assumptions.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/atomics.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"
#include "codegen/sparse/blocks.h"
#include "codegen/sparse/loop_usage.h"
#include "codegen/sparse/stencils.h"
#include "codegen/sparse/walker.h"

namespace taichi_like::codegen::sparse {
namespace {

using namespace ir;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

class LowerSparse : public Rewriter {
 public:
  LowerSparse(const Module& module, const Uses& uses, Needs& needs)
      : Rewriter(module), uses_(uses), needs_(needs) {
    for (const auto& [buffer, use] : uses) {
      if (!walkers_.contains(use.tree)) trees_.push_back(use.tree);
      Walker& walker = walkers_.try_emplace(use.tree, out, *use.tree, needs).first->second;
      if (use.role == Role::kInert)
        walker.make_inert(use.tree->is_list(use.node) ? (*use.tree)[use.node].parent : use.node);
    }
    for (Id id = 0; id < in.size(); ++id) needs.deactivates |= is_deactivation(in, uses, id);
  }

 private:
  // What is being emitted: code with no pre-pass, the pre-pass, or the loop that follows one.
  enum class Phase : std::uint8_t { kTogether, kActivating, kActivated };
  using Memo = std::map<std::tuple<const Tree*, NodeId, Sizes, Values>, Id>;

  void rewrite_range(Range range) override {
    Memo outer = taken_;
    Rewriter::rewrite_range(range);
    taken_ = std::move(outer);
    if (range.end == in.size()) collect();
  }

  void collect() {
    for (const Tree* tree : trees_) {
      Walker& walker = walkers_.at(tree);
      for (NodeId id = 1; id < tree->size(); ++id) {
        const auto is_above = [&](NodeId dropped) { return tree->is_within(id, dropped); };
        if ((*tree)[id].kind == Kind::kPointer && std::ranges::any_of(walker.dropped(), is_above)) {
          collect_blocks(walker.columns(), id);
        }
      }
    }
  }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (repeats(op)) {
      const auto trips = op == Op::Function ? std::nullopt : constant_trips(in, id);
      const double outer = runs_;
      runs_ *= trips ? static_cast<double>(std::max<std::int64_t>(*trips, 1)) : kUnbounded;
      if (out.at_top_level() && (op == Op::Parallel || op == Op::For)) freeze_listing(id);
      op == Op::Parallel ? rewrite_loop(id) : copy(id);
      runs_ = outer;
    } else if (phase_ == Phase::kActivating &&
               (op == Op::Store || op == Op::Atomic || op == Op::Report || op == Op::Check)) {
      only_activate(id);
    } else if (is_access(op) && uses_.contains(in[id].ref)) {
      rewrite_access(id, uses_.at(in[id].ref));
    } else if (op == Op::Atomic && usage_ && usage_->owns_writes(in[id].ref)) {
      write(id, in[id].ref, map(in.access(id).indices), map(in.access(id).component));
    } else {
      copy(id);
    }
  }

  // A loop must visit the cells that were active when it began, so snapshot them if it changes
  // that.
  void freeze_listing(Id loop) {
    const LoopUsage usage(in, uses_, loop);
    if (!usage.changes_listing()) return;
    frozen_listing_ = usage.listing();
    const Use& visited = uses_.at(in[frozen_listing_].ref);
    walkers_.at(visited.tree).freeze(visited.node);
  }

  void rewrite_loop(Id loop) {
    const LoopUsage& usage = usage_.emplace(in, uses_, loop);
    activations_.clear();
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (is_activation(in, uses_, id) && may_need_blocks(id)) activations_.push_back(id);
    }
    if (!activations_.empty() && usage.can_activate_first(activations_)) {
      phase_ = Phase::kActivating;
      copy(loop);
      phase_ = Phase::kActivated;
    }
    if (!usage.deactivates() && (activations_.empty() || phase_ == Phase::kActivated))
      stencils_.emplace(in, uses_, loop);
    copy(loop);
    stencils_.reset();
    phase_ = Phase::kTogether;
    usage_.reset();
  }

  // The node whose cell an access indexes.
  static NodeId node_of(const Use& use) {
    const Tree& tree = *use.tree;
    if (use.role == Role::kLength) return tree[tree[use.node].parent].parent;
    return tree[use.node].kind == Kind::kPlace ? tree[use.node].parent : use.node;
  }

  // The nodes on an access's path whose cell is already known, because the loop is visiting it.
  std::vector<NodeId> shared_levels(Id id) const {
    if (!usage_ || usage_->deactivates() || !usage_->is_at_own_cell(id)) return {};
    const Use& use = uses_.at(in[id].ref);
    const Use& visited = uses_.at(in[usage_->listing()].ref);
    const NodeId node = node_of(use);
    if (use.tree != visited.tree || use.tree->extents(node) != use.tree->extents(visited.node))
      return {};
    std::vector<NodeId> levels = use.tree->path(node);
    std::erase_if(levels, [&](NodeId level) { return !use.tree->is_within(visited.node, level); });
    return levels;
  }

  bool is_retry(Id id) const { return usage_ && usage_->retries_atomic(id); }

  bool may_need_blocks(Id id) const {
    if (is_retry(id)) return false;
    const Use& use = uses_.at(in[id].ref);
    Target target{node_of(use)};
    for (const NodeId level : shared_levels(id)) target.known[level] = kNoId;
    return !walkers_.at(use.tree).pointers_to_take(target).empty();
  }

  Target target_of(Id id) {
    const Access access = in.access(id);
    const std::vector<std::int64_t>& origin = in.buffer(access.buffer).origin;
    Target target{node_of(uses_.at(access.buffer))};
    for (std::size_t axis = 0; axis < access.indices.size(); ++axis) {
      const Id index = out.cast(Type::I32, map(access.indices[axis]));
      target.index.push_back(
          out.binary(Op::Sub, index, out.integer(Type::I32, origin.empty() ? 0 : origin[axis])));
    }
    for (const NodeId level : shared_levels(id)) target.known[level] = visited_.at(level);
    target.inside = is_surely_inside(id) ? out.boolean(true)
                                         : is_inside(out, access.buffer, map(access.indices));
    return target;
  }

  bool is_surely_inside(Id id) const {
    if (!usage_ || !usage_->is_at_own_cell(id)) return false;
    const Use& visited = uses_.at(in[usage_->listing()].ref);
    return in.buffer(in[id].ref).shape == visited.tree->shape(visited.node);
  }

  Id find_block(Id id, const Target& target) {
    Walker& walker = walkers_.at(uses_.at(in[id].ref).tree);
    return stencils_ ? stencils_->find_block(walker, id, target) : walker.find_block(target);
  }

  // Allocates the blocks for a write. Writes to one block's fields at the same index share the
  // result.
  Id take_blocks(Id id, const Target& target) {
    const Tree* tree = uses_.at(in[id].ref).tree;
    Walker& walker = walkers_.at(tree);
    const NodeId pool = (*tree)[target.node].pool;
    if (pool == kRoot || target.known.contains(pool)) return kNoId;
    const std::vector<NodeId> pointers = walker.pointers_to_take(target);
    if (phase_ == Phase::kActivated || pointers.empty() || is_retry(id)) {
      return walker.columns().apply(Op::Max, find_block(id, target), kDiscardBlock);
    }
    const auto [memo, is_new] =
        taken_.try_emplace({tree, pool, tree->extents(target.node), target.index});
    if (!is_new && !needs_.deactivates) return memo->second;
    for (const NodeId pointer : pointers) {
      const Node& node = (*tree)[pointer];
      if (phase_ == Phase::kTogether)
        needs_.blocks[{tree, pointer}] +=
            runs_ * static_cast<double>(node.limit == 0 ? 1 : node.size);
    }
    return memo->second = walker.take_blocks(
               target, phase_ == Phase::kActivating ? Counter::kRetry : Counter::kFailed);
  }

  void only_activate(Id id) {
    // A swap succeeds here, so that a loop which retries it ends.
    if (is_swap(in[id])) {
      bind(in.result(id, 0), map(in.access(id).values.back()));
    } else if (in.op(id) == Op::Atomic) {
      bind_results(id, Values(in[id].count, out.integer(in.type(id), 0)));
    }
    if (std::ranges::binary_search(activations_, id) &&
        !usage_->is_between_others(id, activations_)) {
      take_blocks(id, target_of(id));
    }
  }

  void write(Id id, BufferId buffer, Ids indices, Id component) {
    const Values values = map(in.access(id).values);
    if (in.op(id) == Op::Store) return out.store(buffer, indices, component, values);
    if (!usage_ || !usage_->owns_writes(in[id].ref)) {
      return bind_results(id, out.atomic(in[id].combine, buffer, indices, component, values));
    }
    const Values old = out.load(buffer, indices, component, in[id].count);
    out.store(buffer, indices, component, combined(out, in[id].combine, old, values));
    bind_results(id, old);
  }

  Id component_of(Id id, const Node& place) {
    const Id component = out.cast(Type::I32, map(in.access(id).component));
    return out.binary(Op::Add, component, out.integer(Type::I32, place.first_component));
  }

  void activate_and_write(Id id, const Use& use, const Target& target) {
    Walker& walker = walkers_.at(use.tree);
    const Node& node = (*use.tree)[use.node];
    Id allowed = kNoId;
    Id block = take_blocks(id, target);
    // Redirecting an out-of-range store to the discard block avoids a branch.
    const bool discards = block != kNoId && use.role == Role::kData;
    if (discards) block = out.select(target.inside, block, walker.columns().number(kDiscardBlock));
    const Id cell = walker.open(target, block, allowed);
    if (use.role == Role::kActivity) return;
    if (!discards) allowed = out.binary(Op::And, allowed, target.inside);
    const bool is_guarded = allowed != out.boolean(true);
    if (is_guarded) out.begin_if(allowed);
    if (use.role == Role::kLength) {
      bind(in.result(id, 0), walker.claim_slot(node.parent, cell));
    } else {
      const Id component = component_of(id, node);
      write(id, walker.columns().buffer(node.column), {&cell, 1}, component);
    }
    if (!is_guarded) return;
    Values results;
    for (Id result = id + 1; result < in.next(id); ++result) results.push_back(map(result));
    bind_results(id, out.end_if(results, Values(results.size(), out.integer(in.type(id), 0))));
  }

  void read_listing(Id id, const Use& use) {
    const Access access = in.access(id);
    const Values place = map(access.indices);
    Id is_active = kNoId;
    Target found =
        walkers_.at(use.tree).list(use.node, place[0], place[1], id == frozen_listing_, is_active);
    if (usage_ && usage_->listing() == id) visited_ = std::move(found.known);
    found.index.insert(found.index.begin(), out.cast(Type::I32, is_active));
    bind_results(id,
                 Ids(found.index).subspan(in.integer(access.component).value_or(0), access.count));
  }

  void rewrite_access(Id id, const Use& use) {
    Walker& walker = walkers_.at(use.tree);
    const Node& node = (*use.tree)[use.node];
    const Id result = id + 1;
    if (use.role == Role::kListing) return read_listing(id, use);
    if (use.role == Role::kBlocks) return bind(result, walker.columns().used_blocks(node.pool));
    Target target = target_of(id);
    const bool reads = in.op(id) == Op::Load;
    if (!reads) check_write(out, in[id].ref, map(in.access(id).indices), target.inside);
    if (is_activation(in, uses_, id)) return activate_and_write(id, use, target);
    if (!reads) return walker.columns().when(target.inside, [&] { deactivate(id, use, target); });
    Values values = read(id, use, target);
    for (Id& value : values) value = out.select(target.inside, value, out.integer(in.type(id), 0));
    bind_results(id, values);
  }

  Id find_cell(Id id, const Use& use, Target target) {
    const Id block = find_block(id, target);
    target.known[(*use.tree)[target.node].pool] = block;
    return walkers_.at(use.tree).find(target);
  }

  void deactivate(Id id, const Use& use, const Target& target) {
    Walker& walker = walkers_.at(use.tree);
    if (use.role == Role::kActivity) return walker.deactivate(target);
    walker.truncate_list((*use.tree)[use.node].parent, find_cell(id, use, target),
                         map(in.access(id).values.front()));
  }

  Values read(Id id, const Use& use, const Target& target) {
    Walker& walker = walkers_.at(use.tree);
    const Node& node = (*use.tree)[use.node];
    if (use.role == Role::kActivity) return {out.cast(Type::I32, walker.is_active(target))};
    const Id cell = find_cell(id, use, target);
    if (use.role == Role::kLength) return {walker.length(node.parent, cell)};
    const Id component = component_of(id, node);
    return out.load(walker.columns().buffer(node.column), {&cell, 1}, component, in[id].count);
  }

  const Uses& uses_;
  Needs& needs_;
  // In order of first use, so that the code does not depend on addresses.
  std::vector<const Tree*> trees_;
  std::map<const Tree*, Walker> walkers_;
  Phase phase_ = Phase::kTogether;
  double runs_ = 1;  // an upper bound on how often the current instruction executes
  Memo taken_;
  std::optional<LoopUsage> usage_;    // set inside a parallel loop
  std::optional<Stencils> stencils_;  // set inside a parallel loop that changes no pointer table
  Values activations_;
  Cells visited_;
  Id frozen_listing_ = kNoId;
};

}  // namespace

Module lower_sparse(const Module& module, const Uses& uses, Needs& needs) {
  Module plain = unroll_loops(module, {});
  // Find loop-carried dependences now: lowered indices would hide them.
  Assumptions none;
  plain = order_iterations(plain, none);

  return LowerSparse(plain, uses, needs).run();
}

}  // namespace taichi_like::codegen::sparse
