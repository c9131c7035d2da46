// Constant propagation over the top level of a kernel under construction, including through its
// variables. A front end uses it to fold an `if`, so that the loops inside stay parallel.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "codegen/ir/module.h"

namespace taichi_like::detail {

class KnownValues {
 public:
  // The value's constant, if it has one. The module may grow between calls, but must have no branch
  // or loop open during one.
  std::optional<ir::Constant> of(const ir::Module& module, ir::Id value);

 private:
  struct Variable {
    bool rest_is_zero = false;
    std::unordered_map<std::int64_t, std::optional<ir::Constant>> entries;
  };

  std::optional<ir::Constant> known(const ir::Module& m, ir::Id value) const;
  void follow(const ir::Module& m, ir::Range range);
  void follow_arithmetic(const ir::Module& m, ir::Id id);
  void follow_variable(const ir::Module& m, ir::Id id);
  void follow_region(const ir::Module& m, ir::Id id);
  void forget_assigned(const ir::Module& m, ir::Range range);

  ir::Id followed_ = 0;  // the first instruction that has not been visited yet
  ir::Values open_blocks_;
  std::unordered_map<ir::Id, ir::Constant> values_;
  std::unordered_map<ir::Id, Variable> variables_;
};

}  // namespace taichi_like::detail
