#include "taichi_like/lang/sparse.h"

#include <fmt/format.h>

#include <array>
#include <mutex>

#include "taichi_like/core/context.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::detail {
namespace {

using ir::Op;
using ir::Type;
using sparse::Kind;
using sparse::Role;

constexpr std::int64_t kShortestRow = 16;  // loops flatten smaller blocks, to keep SIMD lanes busy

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

// Traces a value back through integer casts, and through variables that were assigned only once.
ir::Id source_of(const ir::Module& m, ir::Id value) {
  if (m.op(value) == Op::Cast && ir::is_integer(m.type(m.operand(value, 0))))
    return source_of(m, m.operand(value, 0));
  if (m.op(value) != Op::Get) return value;
  const ir::Id local = m.operand(value, 0);
  ir::Values sources;
  for (ir::Id id = local; id < value; ++id) {
    if ((m.op(id) != Op::Set && m.op(id) != Op::Update) || m.operand(id, 0) != local) continue;
    if (m.constant(m.operand(id, 1)) && m.operand(id, 1) != m.operand(value, 1)) continue;
    const bool is_copy = m.op(id) == Op::Set && m.operand(id, 1) == m.operand(value, 1);
    sources.push_back(is_copy ? m.operand(id, 2) : ir::kNoId);
  }
  return sources.size() == 1 && sources[0] != ir::kNoId ? source_of(m, sources[0]) : value;
}

}  // namespace

SparseNode node_of(const FieldBinding& field) {
  // A quantised field has no place of its own, so it names the node itself.
  return {field.tree, field.packing ? field.node : field.tree->layout()[field.node].parent};
}

SparseNode holder_of(const SparseNode& lists) {
  const sparse::Tree& tree = lists.tree->layout();
  return {lists.tree, tree[tree[lists.id].parent].parent};
}

Value cell_in_slot(KernelBuilder& kernel, const SparseNode& node, const Value& slot) {
  const Value per_block = kernel.integer(Type::I32, node.tree->layout()[node.id].cells);
  const Value place = generate(Type::I32, Shape::vector(2), [&](std::uint32_t k) {
    return kernel.ir().binary(k == 0 ? Op::FloorDiv : Op::Mod, slot.ids[0], per_block.ids[0]);
  });
  return load(kernel, cell_of(kernel, node, Role::kListing, {&place, 1}));
}

Loop begin_active_cells(KernelBuilder& kernel, const SparseNode& node,
                        const std::vector<std::int64_t>& origin, LoopOptions options) {
  ir::Builder& ir = kernel.ir();
  if (!ir.at_top_level()) {
    syntax_error(
        "a loop over active cells cannot stand inside a run-time branch or loop, or in a real "
        "func: move it to the "
        "top of the kernel");
  }
  const Value zero = kernel.integer(Type::I32, 0);
  const std::int64_t cells = node.tree->layout()[node.id].cells;
  const Value per_block = kernel.integer(Type::I32, cells);
  const Value blocks = load(kernel, cell_of(kernel, node, Role::kBlocks, {}));
  Loop loop;
  Value found;
  if (cells >= kShortestRow) {
    loop = begin_ndrange(kernel, std::array{zero, blocks, zero, per_block}, options);
    found = load(kernel, cell_of(kernel, node, Role::kListing, {&loop.index, 1}));
  } else {
    const ir::Id slots = ir.binary(Op::Mul, blocks.ids[0], per_block.ids[0]);
    loop = begin_ndrange(kernel, std::array{zero, Value::scalar(Type::I32, slots)}, options);
    found = cell_in_slot(kernel, node, loop.index);
  }
  ir.begin_if(ir.unary(Op::Not, ir.cast(Type::U1, found.ids[0])));
  ir.continue_in(loop.id);
  ir.end_if();
  loop.index = generate(Type::I32, Shape::vector(found.ids.size() - 1), [&](std::uint32_t axis) {
    return ir.binary(Op::Add, found.ids[axis + 1],
                     ir.integer(Type::I32, origin.empty() ? 0 : origin[axis]));
  });
  note_origin(kernel, loop, origin);
  return loop;
}

void note_origin(KernelBuilder& kernel, const Loop& loop, std::span<const std::int64_t> origin) {
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    if (origin[axis] != 0) kernel.index_origins()[loop.index.ids[axis]] = origin[axis];
  }
}

Value cell_index(KernelBuilder& kernel, const Value& index, std::int64_t origin,
                 std::int64_t cell) {
  if (!index.shape.is_scalar() || kernel.index_origins().empty()) return index;
  ir::Builder& ir = kernel.ir();
  const ir::Module& m = ir.module();
  ir::Id source = source_of(m, index.ids[0]);
  if (cell != 1) {
    if (m.op(source) != Op::FloorDiv || m.integer(source_of(m, m.operand(source, 1))) != cell)
      return index;
    source = source_of(m, m.operand(source, 0));
  }
  const auto found = kernel.index_origins().find(source);
  if (found == kernel.index_origins().end() || found->second != origin) return index;
  const Type type = m.type(source);
  const ir::Id from_zero = ir.binary(Op::Sub, source, ir.integer(type, origin));
  return Value::scalar(type, ir.binary(Op::FloorDiv, from_zero, ir.integer(type, cell)));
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

void truncate_list(KernelBuilder& kernel, const SparseNode& node, std::span<const Value> index,
                   const Value& length) {
  store(kernel, list_of(kernel, node, index), length);
}

void deactivate_all(KernelBuilder& kernel, const SparseNode& node) {
  const sparse::Tree& tree = node.tree->layout();
  const sparse::Node& at = tree[node.id];
  const bool is_list = tree.is_list(node.id);
  if (is_list || (at.limit == 0 && (at.kind == Kind::kPointer || at.kind == Kind::kBitmasked))) {
    const Loop loop = begin_active_cells(kernel, is_list ? holder_of(node) : node, {}, {});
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
  const ir::Id fits = ir.binary(Op::Lt, slot.ids[0], ir.integer(Type::I32, limit));
  ir.check(fits,
           {.texts = {fmt::format(
                "this list is full: its dynamic node holds {} cells, so give it more", limit)}});
  begin_if(kernel, Value::scalar(Type::U1, fits));
  fill(slot);
  end_if(kernel);
  return slot;
}

}  // namespace taichi_like::detail
