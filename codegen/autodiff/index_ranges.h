// The ranges of a kernel's indices for the arguments of one launch, worked out on the host.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "codegen/analysis/intervals.h"

namespace taichi_like::codegen {

// What a launch's ranges depend on.
struct RangeInputs {
  std::span<const std::uint64_t> params;
  std::function<std::int64_t(ir::BufferId, std::uint32_t axis)> extent;
  // The bits of a scalar of a field at a constant index, or nothing if it cannot be read now.
  std::function<std::optional<std::uint64_t>(ir::BufferId, const std::vector<std::int64_t>& index,
                                             std::uint32_t component)>
      load;
};

class IndexRanges {
 public:
  // An index lies in `offsets` from the value of a term, or from zero if there is none.
  struct Range {
    int term = -1;
    Interval offsets;
  };

  // Keeps nothing of the module.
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
    std::vector<bool> varies_;  // with the launch, and is bounded by what the host knows
    std::vector<int> terms_;
  };

  // Gives the interval of each term.
  void evaluate(const RangeInputs& inputs, std::vector<Interval>& values) const;

 private:
  struct Term {
    ir::Op op;  // Const for any value in `known`; Argument for a loop's index between two terms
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
