// A kernel in the form that fusion works on: parallel loops with constant bounds, whose bodies only
// load, compute and store, on buffers of constant shapes.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/analysis/host_value.h"
#include "codegen/driver/options.h"

namespace taichi_like::codegen::fusion {

// Says why launches cannot be fused, in words for the user.
class Obstacle : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The text, followed by " (file:line)" if the instruction's place is known.
std::string at_place(std::string_view text, const ir::Module& module, const ir::Instruction& at);

// An index that depends on the parameters alone, as `t + 1` does in `u[t + 1, i, j]`.
struct Selector {
  HostValue index;  // of the params' words
  std::int64_t origin = 0;
  std::int64_t extent = 0;
  std::int64_t stride = 0;
};

// The part of one of the kernel's buffers that is left when its selectors are applied.
struct View {
  ir::BufferId source = 0;
  std::vector<Selector> selectors;
  bool is_written = false;
};

struct Outline {
  ir::Module module;  // with the kernel's params, and a Field buffer for each view
  std::vector<View> views;
  // The params that decide bounds or indices, with the values that the module assumes.
  std::vector<std::pair<std::uint32_t, abi::Word>> fixed_params;

  ir::Values loops() const;
};

// The kernel must be known to raise no fault for these arguments. `arrays` describes each array
// argument as a field. Throws Obstacle.
Outline outline_of(const ir::Module& kernel, const Target& target, const CompileOptions& options,
                   std::span<const abi::Word> params, std::span<const ir::Buffer> arrays);

}  // namespace taichi_like::codegen::fusion
