// Times a fused kernel against its plain launches on the CPU, where estimates are least sure. Both
// give the same bits, so the program's own replays can take turns.
#pragma once

#include <algorithm>
#include <limits>

namespace taichi_like::detail {

class Contest {
 public:
  bool is_open() const { return turns_ < kMostTurns; }
  bool is_lost() const { return !is_open() && fused_ > plain_; }
  bool is_fused_next() const { return is_open() ? turns_ % 2 == 0 : !is_lost(); }

  void add(bool was_fused, double seconds) {
    double& best = was_fused ? fused_ : plain_;
    best = std::min(best, seconds);
    const bool is_clear = ++turns_ >= 2 && fused_ < kClearWin * plain_;
    if (is_clear) turns_ = kMostTurns;
  }

 private:
  // Only a doubtful kernel gets more than one turn each. Its best times count, since noise only
  // adds.
  static constexpr int kMostTurns = 8;
  static constexpr double kClearWin = 0.8;

  int turns_ = 0;
  double fused_ = std::numeric_limits<double>::infinity();
  double plain_ = std::numeric_limits<double>::infinity();
};

}  // namespace taichi_like::detail
