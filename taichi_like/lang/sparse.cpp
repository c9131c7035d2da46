#include "taichi_like/lang/sparse.h"

#include <fmt/format.h>

#include <array>
#include <mutex>

#include "taichi_like/core/context.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/messages.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::detail {
namespace {

using ir::Op;
using ir::Type;
using sparse::Kind;
using sparse::Role;

constexpr std::int64_t kShortestRow = 16;  // fewer cells in a block would leave SIMD lanes idle

Place cell_of(KernelBuilder& kernel, const SparseNode& node, Role role,
              std::span<const Value> index) {
  const std::string name = role == Role::kLength ? "a dynamic node's list" : "a sparse node";
  return element(kernel, kernel.use_field(node.tree->handle(node.id, role), name), index);
}

Place list_of(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index) {
  if (!node.tree->layout().is_list(node.id)) {
    type_error("only a dynamic node has lists: pass the node that dynamic() gave, or x.parent()");
  }
  return cell_of(kernel, node, Role::kLength, index);
}

}  // namespace

SparseNode node_of(const FieldBinding& field) {
  return {field.tree, field.tree->layout()[field.node].parent};
}

Loop begin_active_cells(KernelBuilder& kernel, const SparseNode& node,
                        const std::vector<std::int64_t>& origin, LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  if (!ir.at_top_level()) {
    syntax_error(
        "a loop over active cells cannot stand inside a run-time branch or loop: move it to the "
        "top of the kernel");
  }
  const Value zero = kernel.integer(Type::I32, 0);
  const std::int64_t cells = node.tree->layout()[node.id].cells;
  const Value per_block = kernel.integer(Type::I32, cells);
  const Value blocks = load(kernel, cell_of(kernel, node, Role::kBlocks, {}));
  const auto apply = [&](Op op, ir::Id value) {
    return Value::scalar(Type::I32, ir.binary(op, value, per_block.ids[0]));
  };
  Loop loop;
  Value place;
  if (cells >= kShortestRow) {
    loop = begin_ndrange(kernel, std::array{zero, blocks, zero, per_block}, options);
    place = loop.index;
  } else {
    loop = begin_ndrange(kernel, std::array{zero, apply(Op::Mul, blocks.ids[0])}, options);
    const ir::Id cell = loop.index.ids[0];
    place = {Type::I32,
             Shape::vector(2),
             {apply(Op::FloorDiv, cell).ids[0], apply(Op::Mod, cell).ids[0]}};
  }
  const Value found = load(kernel, cell_of(kernel, node, Role::kListing, {&place, 1}));
  ir.begin_if(ir.unary(Op::Not, ir.cast(Type::U1, found.ids[0])));
  ir.continue_in(loop.id);
  ir.end_if();
  loop.index = generate(Type::I32, Shape::vector(found.ids.size() - 1), [&](std::uint32_t axis) {
    return ir.binary(Op::Add, found.ids[axis + 1],
                     ir.integer(Type::I32, origin.empty() ? 0 : origin[axis]));
  });
  return loop;
}

Value is_active(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index) {
  return load(kernel, cell_of(kernel, node, Role::kActivity, index));
}

void activate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index) {
  store(kernel, cell_of(kernel, node, Role::kActivity, index), kernel.integer(Type::I32, 1));
}

void deactivate(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index) {
  const sparse::Tree& tree = node.tree->layout();
  const bool is_list = tree.is_list(node.id);
  if (!is_list && tree[node.id].kind == Kind::kDense) {
    type_error(
        "a dense node's cells cannot be deactivated: pass the pointer, bitmasked or dynamic node "
        "above it");
  }
  store(kernel, cell_of(kernel, node, is_list ? Role::kLength : Role::kActivity, index),
        kernel.integer(Type::I32, 0));
}

void deactivate_all(KernelBuilder& kernel, const SparseNode& node) {
  const sparse::Tree& tree = node.tree->layout();
  const sparse::Node& at = tree[node.id];
  const bool is_list = tree.is_list(node.id);
  if (is_list || (at.limit == 0 && (at.kind == Kind::kPointer || at.kind == Kind::kBitmasked))) {
    const Loop loop =
        begin_active_cells(kernel, {node.tree, is_list ? tree[at.parent].parent : node.id}, {}, {});

    deactivate(kernel, node, {&loop.index, 1});
    return end_loop(kernel);
  }
  for (sparse::NodeId id = node.id + 1; id < tree.size(); ++id) {
    if (tree[id].parent == node.id && tree[id].kind != Kind::kPlace)
      deactivate_all(kernel, {node.tree, id});
  }
}

void SparseNode::deactivate_all_now() {
  std::unique_lock lock(tree->context()->launch_mutex());
  if (!deactivation) {
    KernelBuilder kernel(tree->context(), "deactivate_all");
    deactivate_all(kernel, *this);
    deactivation = kernel.finish();
  }
  lock.unlock();
  deactivation->launch({}, {}, {});
}

void forbid_activation(KernelBuilder& kernel, const SparseNode& node) {
  kernel.use_field(node.tree->handle(node.id, Role::kInert), "");
}

Value list_length(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index) {
  return load(kernel, list_of(kernel, node, index));
}

Value append(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
             const std::function<void(const Value&)>& fill) {
  Value slot =
      atomic(kernel, Binary::kAdd, list_of(kernel, node, index), kernel.integer(Type::I32, 1));
  const std::int64_t limit = node.tree->layout().shape(node.id).back();
  ir::Builder& ir = kernel.ir();
  begin_if(kernel,
           Value::scalar(Type::U1, ir.binary(Op::Lt, slot.ids[0], ir.integer(Type::I32, limit))));
  fill(slot);
  if (kernel.debug()) {
    begin_else(kernel);
    fail(kernel, {fmt::format("this list is full: its dynamic node holds {} cells", limit)});
  }
  end_if(kernel);
  return slot;
}

}  // namespace taichi_like::detail
