// Recomputes a Tree's boxes: those of leaves from their items, and the others from a pyramid, whose
// lowest level sums up each node's own leaves.
#include <bit>

#include "taichi_like/library/geometry/tree.h"
#include "taichi_like/library/geometry/tree_layout.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kFanBits = 3;
constexpr int kFan = 1 << kFanBits;

Expr nothing(Type real, int size) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return vector_of(size, [](int k) { return k < 3 ? kInfinity : k < kBoxSize ? -kInfinity : 0.0; })
      .to(real);
}

Expr merge(const Expr& a, const Expr& b) {
  return vector_of(a.size(), [&](int k) {
    return k < 3 ? lesser(b[k], a[k]) : k < kBoxSize ? greater(b[k], a[k]) : a[k] + b[k];
  });
}

// The rows of a child's dipole: its centre, its vector area, and the square of its radius.
Expr dipole_of(const Expr& summary) {
  const Expr weight = summary[kBoxSize + 6];
  const Expr lower = select(weight > 0, summary.slice(0, 3), 0);
  const Expr upper = select(weight > 0, summary.slice(3, 3), 0);
  const Expr mean = summary.slice(kBoxSize + 3, 3) * quotient(1, weight);
  const Expr centre = lesser(greater(mean, lower), upper);
  const Expr arm = greater(centre - lower, upper - centre);
  return join({centre, summary.slice(kBoxSize, 3), dot(arm, arm)});
}

struct Fit {
  Array header;
  Array nodes;
  std::vector<Array> dipoles;  // one or none
  Array pyramid;

  int size() const { return kBoxSize + (dipoles.empty() ? 0 : kMomentsSize); }
  Ref accumulator() const { return var(nothing(nodes.type(), size())); }
  Expr integers(const Expr& node, int row) const { return as_integers(nodes[join({node, row})]); }

  void store(const Expr& node, const Expr& slot, const Expr& summary) const {
    for (int row = 0; row < kBoxSize; ++row) nodes[join({node, row})][slot] = summary[row];
    if (dipoles.empty()) return;
    const Expr dipole = dipole_of(summary);
    for (int row = 0; row < kDipoleRows; ++row) dipoles[0][join({node, row})][slot] = dipole[row];
  }

  Expr leaf(const Expr& link, const std::function<Expr(const Expr&)>& k_th) const {
    const Ref total = accumulator();
    const Expr first = first_of_leaf(link);
    serial_for(first, select((link < 0) & (link > kNoLink), end_of_leaf(link), first),
               [&](const Expr& k) { total = merge(total, k_th(k)); });
    return total;
  }

  void fit_leaves(const std::function<Expr(const Expr&)>& k_th) const {
    parallel_for(max(header[kNodeCount], 1), [&](const Expr& node) {
      const Ref own = accumulator();
      serial_for(0, kWidth, [&](const Expr& slot) {
        // A tree of one leaf has no node, but its items must still be seen.
        const Expr link = select(header[kRoot] < 0, select(equal(slot, 0), header[kRoot], kNoLink),
                                 as_integers(nodes[join({node, kLinkRow})][slot]));
        const Expr summary = leaf(link, k_th);
        store(node, slot, summary);
        own = merge(own, summary);
      });
      pyramid[node] = own;
    });
  }

  void raise_pyramid(int levels) const {
    Expr below = 0;
    for (int level = 1; level < levels; ++level) {
      const Expr start = below + (nodes.extent() >> (kFanBits * (level - 1)));
      parallel_for(header[kNodeCount] >> (kFanBits * level), [&](const Expr& group) {
        Expr total = pyramid[below + group * kFan];
        for (int k = 1; k < kFan; ++k) total = merge(total, pyramid[below + group * kFan + k]);
        pyramid[start + group] = total;
      });
      below = start;
    }
  }

  // The leaves of the nodes in a range. Each level takes the ends that fill no group.
  Expr range(const Expr& first, const Expr& past) const {
    const Ref total = accumulator();
    const Ref begin = var(first);
    const Ref end = var(past);
    const Ref start = var(0);
    const Ref capacity = var(nodes.extent());
    const auto take = [&](const Expr& k) { total = merge(total, pyramid[start + k]); };
    while_([&] { return begin < end; },
           [&] {
             const Expr head = min((begin + (kFan - 1)) & -kFan, end);
             const Expr tail = max(end & -kFan, head);
             serial_for(begin, head, take);
             serial_for(tail, end, take);
             begin = head >> kFanBits;
             end = tail >> kFanBits;
             start += capacity;
             capacity = capacity >> kFanBits;
           });
    return total;
  }

  void fit_inner_children(const Array& reach) const {
    parallel_for(header[kNodeCount] * kWidth, [&](const Expr& child) {
      const Expr node = child >> 2;
      const Expr slot = child & 3;
      if_(as_integers(nodes[join({node, kLinkRow})][slot]) >= 0, [&] {
        // The node itself is numbered between its second and its third child.
        const Expr r = integers(node, kRangeRow);
        const Expr is_first = equal(slot & 1, 0);
        const Expr ends = select(slot < 2, select(is_first, join({r[0], r[1]}), join({r[1], node})),
                                 select(is_first, join({node + 1, r[2]}), join({r[2], r[3]})));
        store(node, slot, range(ends[0], ends[1]));
      });
      if_(equal(child, 0), [&] {
        reach[0] = fold(ir::Op::Max, abs(range(0, header[kNodeCount]).slice(0, kBoxSize)));
      });
    });
  }
};

}  // namespace

void Tree::fit(Summarise k_th, const std::vector<Items>& arrays) const {
  const auto write = [](const Array& header, const Array& nodes, const std::vector<Array>& dipoles,
                        const Array& pyramid, const Array& reach, const std::vector<Array>& given,
                        Summarise summarise, int levels) {
    code().signature().one_lane = true;  // lanes would gather and scatter every scalar
    const Fit fit{header, nodes, dipoles, pyramid};
    fit.fit_leaves([&](const Expr& k) { return summarise(given, k, !dipoles.empty()); });
    fit.raise_pyramid(levels);
    fit.fit_inner_children(reach);
  };
  const auto capacity = static_cast<std::uint64_t>(nodes_->layout().shape[0]);
  library_->run("fit_boxes", write, header_, nodes_,
                dipoles_ ? std::vector{Items::of(dipoles_)} : std::vector<Items>{}, pyramid_, reach_,
                arrays, k_th, Static(chunks_of(std::bit_width(capacity), kFanBits)));
}

}  // namespace taichi_like::detail::library
