// Integers whose lanes lie at constant, though uneven, distances from each other: the offsets of a
// blocked layout's neighbours, or `j // 2`.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/analysis/variance.h"

namespace taichi_like::codegen {

// Each lane's value less that of the first; empty if that is not known.
using Pattern = std::vector<std::int64_t>;

class Patterns {
 public:
  // Looks at each run of `length` lanes on its own, all live. That is a power of two.
  Patterns(const ir::Module& module, ir::Id loop, const Variance& variance, int length);

  Pattern of(ir::Id id) const { return fact(id).pattern; }

 private:
  // The first lane's value is `residue` modulo a power of two.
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
  Pattern even_;  // all lanes alike
  std::vector<bool> written_;
  std::vector<Fact> facts_;  // of the instructions inside the loop
};

}  // namespace taichi_like::codegen
