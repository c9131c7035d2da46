// Walks a Tree. One loop descends until it meets a leaf and another tests the leaf's items, so that
// the threads of a warp mostly do the same.
#include <utility>

#include "taichi_like/library/geometry/tree.h"
#include "taichi_like/library/geometry/tree_layout.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kStackSize = 3 * (kMostLevels + 2);      // each level leaves three children waiting
constexpr int kPop = std::numeric_limits<int>::max();  // as a link: take the next from the stack
constexpr int kUnwanted = std::numeric_limits<int>::max();

// Distances compare as these integers do. Their lowest bits are left for a child's slot.
Expr key_of(const Expr& distance) {
  const Expr bounded = distance.type() == Type::F32 ? distance : lesser(distance, 1e38);
  return bounded.to(Type::F32).bits(Type::I32) & -kWidth;
}

class Walk {
 public:
  Walk(const Search& search, Array nodes, std::optional<Array> dipoles, const Expr& root)
      : search_(search),
        nodes_(nodes),
        dipoles_(dipoles),
        link_(var(select(search.is_needed, root, kNoLink))) {}

  // Goes on to the next leaf, and gives its link, or kNoLink at the end.
  Expr next_leaf() const {
    while_([&] { return link_ >= 0; },
           [&] {
             if_(link_ < kPop, [&] { enter(link_); });
             if_(equal(link_, kPop), [&] { pop(); });
           });
    const Expr leaf = link_;
    link_ = kPop;
    return leaf;
  }

 private:
  void enter(const Expr& node) const {
    const Choice choice = search_.choose({nodes_, dipoles_, node});
    const Expr links = as_integers(nodes_[join({node, kLinkRow})]);
    if (!choice.distance) {
      for (int slot = 0; slot < kWidth; ++slot) push(choice.is_wanted[slot], links[slot], 0);
      link_ = kPop;
      return;
    }
    const Expr packed =
        select(choice.is_wanted, key_of(*choice.distance) | join({0, 1, 2, 3}), kUnwanted);
    std::array keys{packed[0], packed[1], packed[2], packed[3]};
    for (const auto& [a, b] : {std::pair{0, 1}, {2, 3}, {0, 2}, {1, 3}, {1, 2}})
      std::tie(keys[a], keys[b]) = std::pair{min(keys[a], keys[b]), max(keys[a], keys[b])};
    const auto link_of = [&](const Expr& key) {
      const Expr pair = select(key & 2, links.slice(2, 2), links.slice(0, 2));
      return select(key & 1, pair[1], pair[0]);
    };
    for (int k = kWidth - 1; k > 0; --k) push(keys[k] < kUnwanted, link_of(keys[k]), keys[k]);
    link_ = select(keys[0] < kUnwanted, link_of(keys[0]), kPop);
  }

  void push(const Expr& is_wanted, const Expr& link, const Expr& key) const {
    const auto store = [&] {
      links_[top_] = link;
      if (search_.furthest) keys_[top_] = key;
    };
    // A CPU would mispredict the branch, and on a GPU the stack is slow memory.
    on_gpu() ? if_(is_wanted, store) : store();
    top_ += is_wanted.to(Type::I32);
  }

  void pop() const {
    const auto take = [&] {
      top_ += -1;
      const Expr is_wanted =
          search_.furthest ? (keys_[top_] & -kWidth) <= key_of(search_.furthest()) : Expr(1);
      link_ = select(is_wanted, links_[top_], kPop);
    };
    if_(top_ > 0, take, [&] { link_ = kNoLink; });
  }

  const Search& search_;
  Array nodes_;
  std::optional<Array> dipoles_;
  Ref link_;
  Ref top_ = var(0);
  Ref links_ = unset(Type::I32, kStackSize);
  Ref keys_ = unset(Type::I32, kStackSize);
};

Array part(const std::shared_ptr<Field>& field) { return use(field, "the BVH").trusted(); }

}  // namespace

Nest Tree::open(const Search& search) const {
  const Walk walk(search, part(nodes_), dipoles_ ? std::optional(part(dipoles_)) : std::nullopt,
                  part(header_)[kRoot]);
  Nest nest{.outermost = begin_while(kernel())};
  const Expr leaf = walk.next_leaf();
  begin_while_body(kernel(), (leaf > kNoLink).value());
  nest.innermost = begin_range(kernel(), first_of_leaf(leaf).value(), end_of_leaf(leaf).value(),
                               Expr(1).value(), {.serial = true});
  nest.index = nest.innermost.index;
  return nest;
}

void Tree::for_each(const Search& search, const IndexedBody& body) const {
  const Nest nest = open(search);
  body(nest.index);
  nest.close(kernel());
}

Expr Tree::item(const Expr& place) const { return part(order_)[place]; }

Expr Tree::reach() const { return detach(part(reach_)[0]); }

}  // namespace taichi_like::detail::library
