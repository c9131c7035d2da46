// Where x86 CPUs differ from cpu/costs.h, and from each other.
#pragma once

#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/x86/x86_target.h"

namespace taichi_like::codegen::x86 {

inline Costs costs_of(const Cpu& processor) {
  Costs costs = cpu::kCosts;
  if (processor.processor.starts_with("znver")) {
    // AMD's gather is slower than scalar loads at a constant stride.
    costs.gathers_strided_lanes = false;
  } else {
    // Larger than any cache. A Xeon gains from non-temporal stores, but on a Zen 5 they double a
    // stencil's time.
    costs.min_nontemporal_bytes = 128 << 20;
  }
  return costs;
}

}  // namespace taichi_like::codegen::x86
