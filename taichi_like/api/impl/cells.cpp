#include "taichi_like/api/cells.h"

#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/layout/layout_node.h"
#include "taichi_like/lang/sparse.h"

namespace taichi_like::detail::api {

using Tree = detail::LayoutNode;

struct LayoutNode::State : SparseNode {
  explicit State(Tree::Pointer own)
      : SparseNode{own->pooled().tree, own->pooled().id}, node(std::move(own)) {}

  LayoutSite site(Where where) const { return {tree->context(), describe(where)}; }

  Tree::Pointer node;
};

namespace {

Tree::Kind kind_of(NodeKind kind) {
  if (kind == NodeKind::kDense) return Tree::Kind::kDense;
  return kind == NodeKind::kPointer ? Tree::Kind::kPointer : Tree::Kind::kBitmasked;
}

}  // namespace

LayoutNode::LayoutNode(const taichi_like::Context& context, Where where) {
  on_host("making a layout", where, [&] {
    state_ = std::make_shared<State>(Tree::pooled_root({context.state_, describe(where)}));
  });
}

LayoutNode LayoutNode::add(NodeKind kind, Extents sizes, Where where) const {
  sparse::Sizes by_axis;
  for (std::uint32_t axis = 0; axis < sizes.size(); ++axis) by_axis[axis] = sizes[axis];
  return on_host("adding a node", where, [&] {
    return LayoutNode(
        std::make_shared<State>(state_->node->add(kind_of(kind), by_axis, 0, state_->site(where))));
  });
}

LayoutNode LayoutNode::add_dynamic(int axis, int limit, int chunk, Where where) const {
  return on_host("adding a node", where, [&] {
    return LayoutNode(std::make_shared<State>(
        state_->node->add(Tree::Kind::kDynamic, {{axis, limit}}, chunk, state_->site(where))));
  });
}

Storage LayoutNode::place(Kind element, Where where) const {
  return on_host("making a field", where, [&] {
    const FieldForm form{to_ir(element.type), shape_of(element), {}, "made at " + describe(where)};
    return Storage(state_->node->place(form, state_->site(where))());
  });
}

void LayoutNode::deactivate_all(Where where) const {
  if (!is_tracing())
    return on_host("deactivate_all()", where, [&] { state_->deactivate_all_now(); });
  locate(where);
  record([&](Recorder& r, KernelBuilder& kernel) {
    r.settle();
    detail::deactivate_all(kernel, *state_);
  });
}

Node LayoutNode::act(CellAction action, std::initializer_list<Node> index) const {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const std::vector<Value> at = r.values(index);
    if (action == CellAction::kTest) return r.add(is_active(kernel, *state_, at));
    if (action == CellAction::kLength) return r.add(list_length(kernel, *state_, at));
    r.settle();
    (action == CellAction::kActivate ? activate : deactivate)(kernel, *state_, at);
    return Node{};
  });
}

void LayoutNode::append(std::initializer_list<Node> index, Node& slot, Callback fill) const {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const std::vector<Value> at = r.values(index);
    const Where where = r.where();
    r.settle();
    slot = r.add(detail::append(kernel, *state_, at, [&](const Value& claimed) {
      slot = r.add(claimed);
      r.run_region(fill, where);
    }));
  });
}

void LayoutNode::loop(Node& index, Callback body) const {
  record([&](Recorder& r, KernelBuilder& kernel) {
    r.settle();
    r.run_counted_loop(begin_active_cells(kernel, *state_, {},
                                          {.block_size = std::exchange(r.next_block_size(), 0)}),
                       index, body);
  });
}

void LayoutNode::forbid_activation() const {
  record([&](Recorder&, KernelBuilder& kernel) { detail::forbid_activation(kernel, *state_); });
}

}  // namespace taichi_like::detail::api
