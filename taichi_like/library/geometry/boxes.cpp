#include "taichi_like/library/geometry/boxes.h"

#include <fmt/format.h>

#include <limits>

#include "taichi_like/lang/errors.h"

namespace taichi_like::detail::library {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Type real_of(const Items& lower, const Items& upper) {
  const bool are_corners = lower.element == Shape::vector(2) || lower.element == Shape::vector(3);
  if (lower.rank == 1 && are_corners && (lower.type == Type::F32 || lower.type == Type::F64) &&
      lower.describe() == upper.describe())
    return lower.type;
  throw BadArgument(
      fmt::format("the lower and upper corners must be two equally long lists of f32 or f64 "
                  "vectors of 2 or 3, not {} and {}",
                  lower.describe(), upper.describe()));
}

Expr in_space(const Expr& corner) { return corner.size() == 3 ? corner : join({corner, 0}); }

Expr summarise(const std::vector<Array>& arrays, const Expr& k, bool /*with_moments*/) {
  const Expr index = arrays[2][k];
  const Expr lower = in_space(arrays[0][index]);
  const Expr upper = in_space(arrays[1][index]);
  check(all(equal(lower, lower) & equal(upper, upper)), "box ", index, " of the BVH has a NaN");
  const Expr is_real = all(lower <= upper);
  const Expr box = join({select(is_real, lower, kInfinity), select(is_real, upper, -kInfinity)});
  arrays[3][k] = box;
  return box;
}

}  // namespace

BoxTree::BoxTree(const std::shared_ptr<Library>& library, const Allocate& allocate,
                 const Items& lower, const Items& upper)
    : tree_(library, allocate, lower.length(), real_of(lower, upper), false, "boxes"),
      corner_(lower.element),
      boxes_(allocate("boxes", real(), Shape::vector(kBoxSize), {tree_.count()})) {
  rebuild(lower, upper);
}

void BoxTree::refit(const Items& lower, const Items& upper) const {
  tree_.fit(summarise, {lower, upper, Items::of(tree_.order()), Items::of(boxes_)});
}

void BoxTree::rebuild(const Items& lower, const Items& upper) const {
  const auto find_centres = [](const Array& lows, const Array& highs, const Array& centres) {
    parallel_for(centres.extent(), [&](const Expr& i) {
      // An unbounded side must not stretch the Morton grid.
      const auto bounded = [](const Expr& x) {
        return select(abs(x) <= coordinate_limit(x.type()), x, 0);
      };
      centres[i] = in_space(bounded(lows[i]) + bounded(highs[i])) * 0.5;
    });
  };
  const Items centres = library().temporary(real(), Shape::vector(3), {tree_.count()});
  library().run("box_centres", find_centres, lower, upper, centres);
  tree_.arrange(centres);
  refit(lower, upper);
}

Nest BoxTree::query(const Expr& lower, const Expr& upper, int first_index) const {
  if (lower.value().shape != corner_ || upper.value().shape != corner_) {
    type_error(fmt::format("a query of this BVH takes two corners, each {}, not {} and {}",
                           describe(corner_), describe(lower.value()), describe(upper.value())));
  }
  // An empty box has infinite corners, which an unbounded query must not reach.
  const double largest =
      real() == Type::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Expr low = greater(-largest, detach(in_space(lower.to(real()))));
  const Expr high = lesser(largest, detach(in_space(upper.to(real()))));
  const auto overlaps = [&](const std::function<Expr(int)>& plane) {
    Expr result = Expr(1).to(Type::U1);
    for (int k = 0; k < lower.size(); ++k)
      result = result & (plane(k) <= high[k]) & (plane(k + 3) >= low[k]);
    return result;
  };
  const auto choose = [&](const Children& children) {
    return Choice{overlaps([&](int k) { return children.plane(k); })};
  };
  Nest nest = tree_.open({choose, all(low <= high)});
  const Expr box = use(boxes_, "the BVH").trusted()[nest.index];
  nest.only_if(overlaps([&](int k) { return box[k]; }));
  nest.index = (tree_.item(nest.index) + first_index).value();
  return nest;
}

}  // namespace taichi_like::detail::library
