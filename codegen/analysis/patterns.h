// Finds integers whose SIMD lanes differ by constants that need not form a stride, such as `j // 2`
// or the offsets of neighbours in a blocked layout. Accesses at such offsets need no gather.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/variance.h"

namespace taichi_like::codegen {

// Each lane's value minus the first lane's. Empty if that is unknown.
using Pattern = std::vector<std::int64_t>;

class Patterns {
 public:
  // Analyses groups of `length` lanes, all of them live. `length` must be a power of two.
  Patterns(const ir::Module& module, ir::Id loop, const Variance& variance, int length);

  Pattern of(ir::Id id) const { return fact(id).pattern; }

 private:
  // A pattern, and a congruence: the first lane equals `residue` modulo `modulus`, a power of two.
  struct Fact {
    Pattern pattern;
    std::int64_t modulus = 1;
    std::int64_t residue = 0;
  };

  Fact fact(ir::Id id) const;
  Fact infer(ir::Id id) const;
  Fact infer_index() const;
  Fact infer_arithmetic(ir::Id id) const;
  static Fact divide(const Fact& whole, std::int64_t divisor, bool wants_quotient);
  bool are_even(ir::Ids ids) const;

  const ir::Module& m_;
  ir::Id loop_;
  const Variance& variance_;
  Pattern even_;  // the pattern of a uniform value: all zeros
  std::vector<bool> written_;
  std::vector<Fact> facts_;  // of the instructions inside the loop
};

}  // namespace taichi_like::codegen
