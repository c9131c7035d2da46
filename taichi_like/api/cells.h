// Layouts that are built from nested dense and sparse nodes.
#pragma once

#include <cstdint>
#include <memory>

#include "taichi_like/api/control.h"
#include "taichi_like/api/storage.h"

namespace taichi_like {
namespace detail::api {

enum class NodeKind : std::uint8_t { kDense, kBitmasked, kPointer };
enum class CellAction : std::uint8_t { kTest, kActivate, kDeactivate, kLength };

// An untyped node of a layout. It is a handle that is never null.
class TAICHI_LIKE_API LayoutNode {
 public:
  LayoutNode(const taichi_like::Context& context, Where where);
  LayoutNode(const LayoutNode&) = default;
  LayoutNode& operator=(const LayoutNode&) = default;

  LayoutNode add(NodeKind kind, Extents sizes, Where where) const;
  LayoutNode add_dynamic(int axis, int limit, int chunk, Where where) const;
  Storage place(Kind element, Where where) const;
  void deactivate_all(Where where) const;

  // These four record into the current kernel.
  Node act(CellAction action, std::initializer_list<Node> index) const;
  // `slot` is set before `fill` is called.
  void append(std::initializer_list<Node> index, Node& slot, Callback fill) const;
  void loop(Node& index, Callback body) const;
  void forbid_activation() const;

 private:
  struct State;
  explicit LayoutNode(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace detail::api

template <int Rank>
class Lists;

// The cells of one node. `Field<T, Rank>(cells)` puts an element in each, and `parallel_for(cells,
// ...)` visits the active ones. Add all nodes and fields before a kernel or the host uses any.
template <int Rank>
class Cells {
  using Where = detail::api::Where;
  using Sizes = detail::api::PerAxis<Rank>;
  using Index = detail::api::Index<Rank>;
  using Kind = detail::api::NodeKind;
  using Action = detail::api::CellAction;

 public:
  // The root of a new layout: one cell, which is always active.
  explicit Cells(const Context& context, Where where = Where::current()) : node_(context, where) {
    std::array<std::int64_t, Rank> ones;
    ones.fill(1);
    node_ = node_.add(Kind::kDense, ones, where);
  }

  // Each adds a child node, with `sizes` cells in every cell of this one. Dense cells are active
  // whenever their parent is. Bitmasked cells are activated one by one. So are pointer cells, which
  // also take memory only while they are active.
  Cells dense(Sizes sizes, Where where = Where::current()) const {
    return Cells(node_.add(Kind::kDense, sizes.values, where));
  }
  Cells bitmasked(Sizes sizes, Where where = Where::current()) const {
    return Cells(node_.add(Kind::kBitmasked, sizes.values, where));
  }
  Cells pointer(Sizes sizes, Where where = Where::current()) const {
    return Cells(node_.add(Kind::kPointer, sizes.values, where));
  }
  // Adds a list of up to `limit` cells, along one more axis, to every cell of this node.
  Lists<Rank> dynamic(int limit, int chunk = 0, Where where = Where::current()) const {
    return Lists<Rank>(node_.add_dynamic(Rank, limit, chunk, where));
  }

  // Deactivates every sparse cell of this node and below it, from the host or a kernel's top level.
  void deactivate_all(Where where = Where::current()) const { node_.deactivate_all(where); }

  // In a kernel. An index counts this node's own cells.
  Expr<bool> is_active(Index index) const {
    using namespace detail::api;
    return wrap<bool>(convert(node_.act(Action::kTest, {index.node}), kKindOf<bool>));
  }
  void activate(Index index) const { node_.act(Action::kActivate, {index.node}); }
  void deactivate(Index index) const { node_.act(Action::kDeactivate, {index.node}); }
  // Stops this kernel from activating the node's cells: a write to an inactive one is dropped.
  void no_activate(Where where = Where::current()) const {
    detail::api::locate(where);
    node_.forbid_activation();
  }

 private:
  friend struct detail::api::Access;
  friend class Lists<Rank - 1>;
  explicit Cells(const detail::api::LayoutNode& node) : node_(node) {}

  detail::api::LayoutNode node_;
};

// One list in each cell of a node with `Rank` axes. Fields that are placed in it have one more
// axis.
template <int Rank>
class Lists : public Cells<Rank + 1> {
  using Action = detail::api::CellAction;

 public:
  // In a kernel. Each takes the index of a list: nothing if Rank is 0.
  template <detail::api::Operand... I>
  Expr<int> length(const I&... index) const {
    return detail::api::wrap<int>(
        this->node_.act(Action::kLength, {detail::api::node_of(index)...}));
  }
  template <detail::api::Operand... I>
  void clear(const I&... index) const {
    this->node_.act(Action::kDeactivate, {detail::api::node_of(index)...});
  }
  // A list's cells cannot be deactivated one by one: call clear.
  template <class... I>
  void deactivate(const I&...) const = delete;
  // Adds a cell, and calls `fill` with its slot to write the fields. A full list is a fault.
  template <class Fill, detail::api::Operand... I>
  Expr<int> append(Fill fill, const I&... index) const {
    using namespace detail::api;
    Node slot;
    const auto run = [&] { run_statements(fill, wrap<int>(slot)); };
    this->node_.append({node_of(index)...}, slot, Callback(run));
    return wrap<int>(slot);
  }

 private:
  friend class Cells<Rank>;
  explicit Lists(const detail::api::LayoutNode& node) : Cells<Rank + 1>(node) {}
};

// Runs `body` in parallel over the active cells of a node.
template <int Rank, class Body>
void parallel_for(const Cells<Rank>& cells, Body body,
                  detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  locate(where);
  Node index;
  const auto run = [&] {
    run_iteration<int, Rank>(body, index, std::make_integer_sequence<int, Rank>());
  };
  Access::node(cells).loop(index, Callback(run));
}

template <int Rank, class Body>
void parallel_for(const Lists<Rank>& lists, Body body,
                  detail::api::Where where = detail::api::Where::current()) {
  parallel_for(static_cast<const Cells<Rank + 1>&>(lists), body, where);
}

}  // namespace taichi_like
