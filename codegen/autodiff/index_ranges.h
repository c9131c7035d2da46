// Bounds a kernel's indices for the arguments of one launch. The host evaluates the bounds, so that
// the tape knows which part of a field a launch touches.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "codegen/analysis/intervals.h"

namespace taichi_like::codegen {

// The values of one launch that the bounds may depend on.
struct RangeInputs {
  std::span<const std::uint64_t> params;
  std::function<std::int64_t(ir::BufferId, std::uint32_t axis)> extent;
  // Reads the bits of a field's scalar at a constant index. Empty if it cannot be read now.
  std::function<std::optional<std::uint64_t>(ir::BufferId, const std::vector<std::int64_t>& index,
                                             std::uint32_t component)>
      load;
};

class IndexRanges {
 public:
  // An index lies within `offsets` of the interval of `term`, or of zero if `term` is -1.
  struct Range {
    int term = -1;
    Interval offsets;
  };

  // Adds terms to an IndexRanges, which keeps no reference to the module.
  class Builder {
   public:
    Builder(const ir::Module& module, IndexRanges& ranges);
    Range range_of(ir::Id index);

   private:
    bool is_known_at_launch(ir::Id id, const ir::Values& first_writes) const;
    ir::Values inputs_of(ir::Id id) const;
    int term_of(ir::Id id);

    const ir::Module& m_;
    IndexRanges& ranges_;
    Intervals intervals_;
    // Whether a value's bounds depend on the launch, in a way that the host can evaluate.
    std::vector<bool> varies_;
    std::vector<int> terms_;
  };

  // Computes the interval of every term for one launch.
  void evaluate(const RangeInputs& inputs, std::vector<Interval>& values) const;

 private:
  struct Term {
    // Const for any value within `known`; Argument for an induction variable between two terms.
    ir::Op op;
    ir::Type type;
    std::vector<int> operands;
    Interval known;
    std::uint32_t ref = 0;            // a param or a buffer
    std::uint32_t part = 0;           // an axis or a component
    std::vector<std::int64_t> index;  // of a load
  };

  Interval evaluate(const Term& term, const RangeInputs& inputs,
                    const std::vector<Interval>& values) const;

  std::vector<Term> terms_;
};

}  // namespace taichi_like::codegen
