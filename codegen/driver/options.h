// What a compile takes besides the module and the target.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/analysis/assumptions.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {

// These decide the code.
struct CompileOptions {
  std::vector<ArrayTraits> arrays;  // one for each array, or none to leave the buffers as they are
  Threading threading;
  bool check_bounds = false;  // any index out of range fails the launch, as in debug mode
  bool check_finite = false;  // making a NaN or an infinity is a fault
  std::vector<LoopTuning> tuning;
  Assumptions assumptions;   // with the sample launch, if the code may be specialised for one
  bool for_hashing = false;  // renumbers the fields, so that the result cannot run
};

// What a compile reports about itself.
struct Trace {
  std::function<void(std::string_view)> write;  // takes whole lines
  bool times = false;                           // of each step
  std::string ir_after;                         // the name of a pass or a stage, or "all"
};

}  // namespace taichi_like::codegen
