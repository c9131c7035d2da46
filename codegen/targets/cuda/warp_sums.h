// Finds the atomic additions that a GPU warp may sum by shuffles, so that fewer threads add.
#pragma once

#include <map>
#include <set>

#include "codegen/analysis/values.h"

namespace taichi_like::codegen::cuda {

// Additions in a one-axis loop. Nothing in the loop reads their buffer, so any thread may make them
// on behalf of the others.
struct WarpSums {
  std::set<ir::Id> uniform;  // the address is probably the same throughout a warp
  // Data chooses the address, so neighbouring threads may share it. Each maps to the first addition
  // of its region with the same offset, since their threads pair up alike.
  std::map<ir::Id, ir::Id> scattered;
  std::uint32_t longest_run = 0;  // of threads whose terms are added up
  // Not additions, but maxima with a constant, by which threads race to claim a place. Among those
  // with one address, only the first can change it.
  std::set<ir::Id> claims;
};

WarpSums find_warp_sums(const ir::Module& module, ir::Id loop, const Uses& uses);

}  // namespace taichi_like::codegen::cuda
