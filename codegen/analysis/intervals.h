// Interval analysis: constant bounds on each integer value, which hold wherever it is used.
#pragma once

#include <vector>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

using Wide = __int128;  // holds any i64 or u64, with room for small sums and products

struct Interval {
  Wide low = 0;
  Wide high = 0;

  bool contains(Interval other) const { return low <= other.low && other.high <= high; }
  bool operator==(const Interval&) const = default;
};

// All values of an integer type.
Interval interval_of(ir::Type type);
Wide value_of(ir::Constant integer);

class Intervals {
 public:
  explicit Intervals(const ir::Module& module);

  Interval of(ir::Id value) const { return intervals_[value]; }
  // Whether an operation is known not to overflow its type.
  bool never_wraps(ir::Id value) const { return never_wraps_[value]; }

 private:
  Interval infer(ir::Id id) const;
  Interval infer_marker(ir::Id id) const;
  Interval infer_arithmetic(ir::Id id) const;

  const ir::Module& m_;
  std::vector<Interval> intervals_;
  std::vector<bool> never_wraps_;
};

}  // namespace taichi_like::codegen
