// Chooses a Tree's nodes. Split i lies between items i and i + 1 in Morton order, and is a node of
// a binary radix tree. Every other level of those that span more than a leaf becomes a wide node.
#include <fmt/format.h>

#include "taichi_like/library/algorithms/scan.h"
#include "taichi_like/library/algorithms/sort.h"
#include "taichi_like/library/geometry/tree.h"
#include "taichi_like/library/geometry/tree_layout.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kAxisBits = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Puts two zeros after each bit.
Expr spread(const Expr& cell) {
  constexpr std::array<std::int64_t, 4> kMasks{0xFF0000FF, 0xF00F00F00F, 0xC30C30C30C3,
                                               0x249249249249};
  Expr bits = cell.to(Type::U64);
  for (int step = 0; step < 4; ++step) bits = (bits | bits << (16 >> step)) & kMasks[step];
  return bits;
}

void find_codes(const Array& centres, const Array& box, const Array& codes, const Array& order) {
  box[0] = kInfinity;
  box[1] = -kInfinity;
  parallel_for(centres.extent(), [&](const Expr& i) {
    box[0].atomic(ir::Op::Min, centres[i]);
    box[1].atomic(ir::Op::Max, centres[i]);
  });
  parallel_for(centres.extent(), [&](const Expr& i) {
    // Cells are cubes, so that a flat mesh is not split along its thickness.
    constexpr int kLast = (1 << kAxisBits) - 1;
    const Expr share = quotient(centres[i] - box[0], fold(ir::Op::Max, box[1] - box[0]));
    const Expr bits = spread(min(max(share * kLast, 0), kLast).to(Type::I32));
    codes[i] = bits[0] << 2 | bits[1] << 1 | bits[2];
    order[i] = i;
  });
}

// The highest bit in which two items differ. Equal codes are told apart by their places.
Expr height(const Array& codes, const Expr& a, const Expr& b) {
  const Expr differing = codes[a] ^ codes[b];
  return select(equal(differing, 0), 32 - apply(ir::Op::Clz, a ^ b),
                96 - apply(ir::Op::Clz, differing).to(Type::I32));
}

// The furthest item from `start`, in a direction, that differs from it only below a height.
Expr furthest_below(const Array& codes, const Expr& start, int direction, const Expr& limit) {
  const auto is_inside = [&](const Expr& distance) {
    const Expr other = start + distance * direction;
    const Expr clamped = min(max(other, 0), codes.extent() - 1);
    return equal(other, clamped) & (height(codes, start, clamped) < limit);
  };
  const Ref step = var(1);
  while_([&] { return is_inside(step); }, [&] { step = step * 2; });
  const Ref distance = var(step >> 1);
  step = step >> 2;
  while_([&] { return step > 0; },
         [&] {
           distance += select(is_inside(distance + step), step, 0);
           step = step >> 1;
         });
  return start + distance * direction;
}

void find_spans(const Array& codes, const Array& spans, const Array& parents, const Array& kids) {
  const Expr last_item = codes.extent() - 1;
  parallel_for(last_item, [&](const Expr& split) {
    const Expr own = height(codes, split, split + 1);
    const Expr first = furthest_below(codes, split, -1, own);
    const Expr last = furthest_below(codes, split + 1, 1, own);
    spans[split] = join({first, last});
    // The parent is the lower of the two splits that bound the span.
    const Expr is_left =
        equal(first, 0) | ((last < last_item) & (height(codes, last, min(last + 1, last_item)) <
                                                 height(codes, max(first - 1, 0), first)));
    const Expr is_root = equal(first, 0) & equal(last, last_item);
    const Expr parent = select(is_root, -1, select(is_left, last, first - 1));
    parents[split] = parent;
    if_(~is_root, [&] { kids[parent][select(is_left, 0, 1)] = split; });
  });
}

// Also counts each one's wide ancestors whose splits come before its own.
void mark_wide_nodes(const Array& spans, const Array& parents, const Array& marks,
                     const Array& earlier) {
  parallel_for(spans.extent(), [&](const Expr& split) {
    const Expr span = spans[split];
    const Ref mark = var((span[1] - span[0] >= kWidth).to(Type::I32));
    const Ref above = var(select(mark, parents[split], -1));
    const Ref count = var(0);
    while_([&] { return above >= 0; },
           [&] {
             mark = mark ^ 1;
             count += mark & (above < split);
             above = parents[above];
           });
    marks[split + 1] = mark;
    earlier[split] = count;
    if_(equal(split, 0), [&] { marks[0] = 0; });
  });
}

// `before[split]` counts the wide nodes before a split.
void link_nodes(const Array& spans, const Array& kids, const Array& parents, const Array& before,
                const Array& earlier, const Array& nodes, const Array& header) {
  const auto number_of = [&](const Expr& split, const Expr& last) {
    return before[last] - 1 - earlier[split];
  };
  const auto link_node = [&](const Expr& split) {
    const Expr span = spans[split];
    const Ref links = var(vector_of(kWidth, [](int) { return kNoLink; }));
    const Ref starts = var(links);
    const auto leaf_or = [&](int slot, const Expr& first, const Expr& last, const Body& otherwise) {
      if_(
          last - first < kWidth, [&] { links[slot] = leaf_link(first, last - first + 1); },
          otherwise);
    };
    const auto child = [&](int slot, const Expr& first, const Expr& last, const Expr& middle) {
      leaf_or(slot, first, last, [&] {
        links[slot] = number_of(kids[middle][slot % 2], last);
        starts[slot] = links[slot] + 1 - (before[last] - before[first]);
      });
    };
    for (int side = 0; side < 2; ++side) {
      const Expr first = side == 0 ? span[0] : split + 1;
      const Expr last = side == 0 ? split : span[1];
      leaf_or(2 * side, first, last, [&] {
        const Expr middle = kids[split][side];
        child(2 * side, first, middle, middle);
        child(2 * side + 1, middle + 1, last, middle);
      });
    }
    const Expr node = number_of(split, span[1]);
    nodes[join({node, kLinkRow})] = as_real(links, nodes.type());
    nodes[join({node, kStartRow})] = as_real(starts, nodes.type());
    if_(parents[split] < 0, [&] {
      header[kRoot] = node;
      header[kNodeCount] = node + 1;
    });
  };
  parallel_for(spans.extent(), [&](const Expr& split) {
    if_(before[split + 1] > before[split], [&] { link_node(split); });
  });
}

}  // namespace

Tree::Tree(std::shared_ptr<Library> library, const Allocate& allocate, std::int64_t count,
           Type real, bool with_moments, std::string_view what)
    : library_(std::move(library)) {
  if (count < 1 || count > kMostItems) {
    throw BadArgument(
        fmt::format("there must be from 1 to {} {}, not {}", kMostItems, what, count));
  }
  const std::int64_t capacity = count / 2 + 1;  // each level of a chain takes two items
  const Shape row = Shape::vector(kWidth);
  order_ = allocate("order", Type::I32, {}, {count});
  header_ = allocate("header", Type::I32, {}, {2});
  reach_ = allocate("reach", real, {}, {1});
  nodes_ = allocate("nodes", real, row, {capacity, kNodeRows});
  if (with_moments) dipoles_ = allocate("dipoles", real, row, {capacity, kDipoleRows});
  summaries_ = library_->temporary(
      real, Shape::vector(kBoxSize + (with_moments ? kMomentsSize : 0)), {capacity + capacity / 7});
}

void Tree::arrange(const Items& centres) const {
  Library& library = *library_;
  const std::int64_t splits = count() - 1;
  const Items codes = library.temporary(Type::U64, count());
  library.run("morton_codes", kernel_of<find_codes>, centres,
              library.temporary(real(), centres.element, {2}), codes, order_);
  if (count() <= kWidth) {
    const auto write = [](const Array& header, const Expr& n) { header[kRoot] = leaf_link(0, n); };
    library.run("link_root", write, header_, count());
    return;
  }
  sort_by_low_bits(library, codes, {Items::of(order_)}, 3 * kAxisBits);

  const Items spans = library.temporary(Type::I32, Shape::vector(2), {splits});
  const Items kids = library.temporary(Type::I32, Shape::vector(2), {splits});
  const Items parents = library.temporary(Type::I32, splits);
  const Items earlier = library.temporary(Type::I32, splits);
  const Items numbers = library.temporary(Type::I32, splits + 1);
  library.run("find_spans", kernel_of<find_spans>, codes, spans, parents, kids);
  library.run("mark_wide_nodes", kernel_of<mark_wide_nodes>, spans, parents, numbers, earlier);
  prefix_sum(library, numbers);
  library.run("link_nodes", kernel_of<link_nodes>, spans, kids, parents, numbers, earlier, nodes_,
              header_);
}

}  // namespace taichi_like::detail::library
