// Recomputes a Tree's boxes. A CPU thread takes a run of nodes in order, children first. A GPU fits
// all leaves at once, and then finds each other box as a range query in a pyramid over the nodes.
#include <algorithm>
#include <bit>

#include "taichi_like/library/geometry/tree.h"
#include "taichi_like/library/geometry/tree_layout.h"

namespace taichi_like::detail::library {
namespace {

constexpr int kFanBits = 3;
constexpr int kFan = 1 << kFanBits;
constexpr int kFewestInChunk = 2048;  // items
constexpr int kChunksPerThread = 4;
constexpr int kBlock = 128;

Expr nothing(Type real, int size) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return vector_of(size, [](int k) { return k < 3          ? kInfinity
                                            : k < kBoxSize ? -kInfinity
                                                           : 0.0; })
      .to(real);
}

Expr merge(const Expr& a, const Expr& b) {
  return vector_of(a.size(), [&](int k) {
    return k < 3 ? lesser(b[k], a[k]) : k < kBoxSize ? greater(b[k], a[k]) : a[k] + b[k];
  });
}

Expr reach_of(const Expr& summary) { return fold(ir::Op::Max, abs(summary.slice(0, kBoxSize))); }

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
  Array summaries;             // one for each node, and then the pyramid's higher levels
  std::function<Expr(const Expr&)> k_th;

  Ref accumulator() const {
    return var(nothing(nodes.type(), kBoxSize + (dipoles.empty() ? 0 : kMomentsSize)));
  }
  Expr integer(const Expr& node, int row, const Expr& slot) const {
    return as_integers(nodes[join({node, row})][slot]);
  }

  void store(const Expr& node, const Expr& slot, const Expr& summary) const {
    for (int row = 0; row < kBoxSize; ++row) nodes[join({node, row})][slot] = summary[row];
    if (dipoles.empty()) return;
    const Expr dipole = dipole_of(summary);
    for (int row = 0; row < kDipoleRows; ++row) dipoles[0][join({node, row})][slot] = dipole[row];
  }

  // Nothing, unless the link is a leaf's.
  Ref leaf(const Expr& link) const {
    const Ref total = accumulator();
    const Expr first = first_of_leaf(link);
    serial_for(first, select((link < 0) & (link > kNoLink), end_of_leaf(link), first),
               [&](const Expr& k) { total = merge(total, k_th(k)); });
    return total;
  }

  // The summaries of its children must be known.
  void fit_node(const Expr& node) const {
    const Ref own = accumulator();
    serial_for(0, kWidth, [&](const Expr& slot) {
      const Expr link = integer(node, kLinkRow, slot);
      const Ref summary = leaf(link);
      if_(link >= 0, [&] { summary = summaries[link]; });
      store(node, slot, summary);
      own = merge(own, summary);
    });
    summaries[node] = own;
  }

  // A node whose subtree begins in an earlier chunk is noted in `waiting`, and fitted afterwards.
  Expr in_chunks(const Array& waiting) const {
    const Expr count = header[kNodeCount];
    const Expr size = (count - 1) / waiting.extent() + 1;
    parallel_for(waiting.extent(), [&](const Expr& chunk) {
      const Ref noted = var(0);
      serial_for(chunk * size, min((chunk + 1) * size, count), [&](const Expr& node) {
        const Expr starts = as_integers(nodes[join({node, kStartRow})]);
        const auto note = [&] {
          noted += 1;
          waiting[join({chunk, noted})] = node;
        };
        if_(fold(ir::Op::Min, starts.to(Type::U32)) < (chunk * size).to(Type::U32), note,
            [&] { fit_node(node); });
      });
      waiting[join({chunk, 0})] = noted;
    });
    serial_for(0, waiting.extent(), [&](const Expr& chunk) {
      serial_for(0, waiting[join({chunk, 0})],
                 [&](const Expr& k) { fit_node(waiting[join({chunk, k + 1})]); });
    });
    return summaries[count - 1];
  }

  // Four neighbouring threads take a node, and keep the summary of its leaves.
  void fit_leaf(const Expr& node, const Expr& slot) const {
    Expr summary = leaf(integer(node, kLinkRow, slot));
    store(node, slot, summary);
    const Expr four = 15 << (simt(ir::SimtKind::ThreadInBlock) & 28);
    for (const int step : {1, 2}) {
      summary = merge(summary, shuffle(ir::SimtKind::ShuffleXor, four, summary, step));
    }
    if_(equal(slot, 0), [&] { summaries[node] = summary; });
  }

  void raise_pyramid(int levels) const {
    Expr below = 0;
    for (int level = 1; level < levels; ++level) {
      const Expr start = below + (nodes.extent() >> (kFanBits * (level - 1)));
      parallel_for(header[kNodeCount] >> (kFanBits * level), [&](const Expr& group) {
        Expr total = summaries[below + group * kFan];
        for (int k = 1; k < kFan; ++k) total = merge(total, summaries[below + group * kFan + k]);
        summaries[start + group] = total;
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
    const auto take = [&](const Expr& k) { total = merge(total, summaries[start + k]); };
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

  void by_pyramid(int levels, const Array& reach) const {
    const Expr count = header[kNodeCount];
    parallel_for(
        count * kWidth, [&](const Expr& child) { fit_leaf(child >> 2, child & 3); }, kBlock);
    raise_pyramid(levels);
    // One more thread takes the whole tree.
    parallel_for(count * kWidth + 1, [&](const Expr& child) {
      const Expr is_root = equal(child, count * kWidth);
      const Expr node = min(child >> 2, count - 1);
      const Expr link = select(is_root, count - 1, integer(node, kLinkRow, child & 3));
      if_(link >= 0, [&] {
        const Expr summary =
            range(select(is_root, 0, integer(node, kStartRow, child & 3)), link + 1);
        if_(
            is_root, [&] { reach[0] = reach_of(summary); },
            [&] { store(node, child & 3, summary); });
      });
    });
  }
};

}  // namespace

void Tree::fit(Summarise k_th, const std::vector<Items>& arrays) const {
  const auto write = [](const Array& header, const Array& nodes, const std::vector<Array>& dipoles,
                        const Array& summaries, const Array& reach, const Array& waiting,
                        const std::vector<Array>& given, Summarise summarise, int levels) {
    code().signature().one_lane = true;  // lanes would gather and scatter every scalar
    const Fit fit{
        header, nodes.trusted(), dipoles.empty() ? dipoles : std::vector{dipoles[0].trusted()},
        summaries.trusted(), [&](const Expr& k) { return summarise(given, k, !dipoles.empty()); }};
    if (levels == 0) {
      reach[0] = reach_of(fit.leaf(header[kRoot]));
    } else if (on_gpu()) {
      fit.by_pyramid(levels, reach);
    } else {
      reach[0] = reach_of(fit.in_chunks(waiting));
    }
  };
  const auto capacity = static_cast<std::uint64_t>(nodes_->layout().shape[0]);
  const std::int64_t levels =
      library_->on_gpu() ? chunks_of(std::bit_width(capacity), kFanBits) : 1;
  const std::int64_t chunks =
      library_->on_gpu() ? 1
                         : std::min<std::int64_t>(chunks_of(count(), kFewestInChunk),
                                                  kChunksPerThread * library_->cpu_threads());
  library_->run("fit_boxes", write, header_, nodes_,
                dipoles_ ? std::vector{Items::of(dipoles_)} : std::vector<Items>{}, summaries_,
                reach_, library_->temporary(Type::I32, {}, {chunks, kMostLevels + 1}), arrays, k_th,
                Static(count() <= kWidth ? 0 : levels));
}

}  // namespace taichi_like::detail::library
