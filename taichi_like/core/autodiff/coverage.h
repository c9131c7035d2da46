// A conservative approximation of a union of boxes, with logarithmic-time overlap tests.
#pragma once

#include <iterator>
#include <map>

#include "taichi_like/core/box.h"

namespace taichi_like::detail {

// Stores a set of intervals for each axis, and stands for their Cartesian product. That is exact
// for boxes that differ along only one axis, such as the rows of a field.
class Coverage {
 public:
  bool empty() const { return is_empty_; }
  void clear() { *this = {}; }

  void add(BoxView box) {
    is_empty_ = false;
    axes_.resize(box.size());
    for (std::size_t axis = 0; axis < box.size(); ++axis) add(axes_[axis], box[axis]);
  }

  bool overlaps(BoxView box) const {
    return !is_empty_ && std::ranges::equal(axes_, box, [](const Runs& runs, Span span) {
      const auto after = runs.lower_bound(span.end);
      return after != runs.begin() && std::prev(after)->second > span.begin;
    });
  }

  bool lies_within(BoxView box) const {
    return is_empty_ || std::ranges::equal(axes_, box, [](const Runs& runs, Span span) {
             return span.begin <= runs.begin()->first && runs.rbegin()->second <= span.end;
           });
  }

 private:
  using Runs = std::map<std::int64_t, std::int64_t>;  // maps each interval's begin to its end

  static void add(Runs& runs, Span span) {
    auto run = runs.upper_bound(span.begin);
    if (run != runs.begin() && std::prev(run)->second >= span.begin) {
      --run;
    } else {
      run = runs.emplace_hint(run, span.begin, span.end);
    }
    run->second = std::max(run->second, span.end);
    for (auto next = std::next(run); next != runs.end() && next->first <= run->second;) {
      run->second = std::max(run->second, next->second);
      next = runs.erase(next);
    }
  }

  bool is_empty_ = true;
  std::vector<Runs> axes_;
};

}  // namespace taichi_like::detail
