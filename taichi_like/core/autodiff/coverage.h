// A superset of some boxes, in which a search takes logarithmic time.
#pragma once

#include <iterator>
#include <map>

#include "taichi_like/core/box.h"

namespace taichi_like::detail {

// It keeps the indices of each axis apart, which is exact for the rows of any one axis.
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
  using Runs = std::map<std::int64_t, std::int64_t>;  // the end of each, by its beginning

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
