// What one variant of a kernel takes for granted about a launch, such as that one array is no
// shorter than another. The host tests this before each launch, so the code needs no checks for it.
#pragma once

#include <span>
#include <vector>

#include "codegen/analysis/linear.h"
#include "codegen/host_value.h"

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

 private:
  bool holds(const Clause& clause, std::span<const abi::Word> inputs) const;

  std::vector<abi::Word> sample_;
  std::uint32_t unknown_ = 0;
  bool is_open_ = false;
  std::vector<HostValue> values_;
  Clauses clauses_;  // whose terms are positions in values_
};

}  // namespace taichi_like::codegen
