// What one variant of a kernel assumes about the arguments of a launch, such as that one array is
// no shorter than another. The host tests this before each launch, so the code needs no checks for
// it.
#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "codegen/analysis/host_value.h"
#include "codegen/analysis/linear.h"

namespace taichi_like::codegen {

// The inputs of a launch are a word for each param, then one for each extent of each array.
class Assumptions {
 public:
  // Assumes nothing.
  Assumptions() = default;
  // Assumes what holds for these inputs. The first `unknown` are taken to be whatever suits.
  Assumptions(std::span<const abi::Word> sample, std::uint32_t unknown)
      : sample_(sample.begin(), sample.end()), unknown_(unknown), is_open_(true) {}

  // Whether code may rely on a claim about values that are known before the launch.
  bool assume(const ir::Module& module, const Claim& claim);

  bool empty() const { return clauses_.empty(); }
  bool hold(std::span<const abi::Word> inputs) const;

  // Whether some inputs were unknown, so that the code is for showing and not for running.
  bool is_partial() const { return unknown_ != 0; }
  // Whether `fresh`, asked the same questions, would have given the same answers.
  bool answer_alike(const Assumptions& fresh) const;
  // For driver/encoding.h. The sample is left out, so a copy can assume nothing more.
  friend auto members(Assumptions& made) {
    return std::tie(made.is_open_, made.values_, made.clauses_, made.refuted_);
  }

 private:
  bool holds(const Clause& clause, std::span<const abi::Word> inputs) const;

  std::vector<abi::Word> sample_;
  std::uint32_t unknown_ = 0;
  bool is_open_ = false;
  std::vector<HostValue> values_;
  Clauses clauses_;  // whose terms are positions in values_
  Clauses refuted_;  // those that the passes asked for, and that fail for the sample
};

}  // namespace taichi_like::codegen
