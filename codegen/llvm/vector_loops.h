// Emits the For loops that have their own lanes, inside scalar code. Each lane keeps a partial
// result of each carried reduction. Those are combined as late as possible: for a sum over the
// particles of 27 cells, once and not 27 times.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

class RegionEmitter;

class VectorLoops {
 public:
  explicit VectorLoops(Emission& e);
  ~VectorLoops();
  VectorLoops(const VectorLoops&) = delete;
  VectorLoops& operator=(const VectorLoops&) = delete;

  // Emits the loop, and defines its results.
  void emit(RegionEmitter& regions, ir::Id loop);
  // Call this after each region. Combines the partial results that its results must include.
  void complete(ir::Id region);
  // Applies the loops' register atomics, at the end of the thread.
  void flush_reductions();

 private:
  struct Inner;
  struct Partials {
    llvm::AllocaInst* slot;  // holds the identity between uses
    ir::Op combine;
    Emission* lanes;
  };

  ir::Id only_user(ir::Id value);
  ir::Id last_heir(ir::Id result);
  llvm::AllocaInst* slot_for(Emission& inner, ir::Id result, ir::Op combine);
  Value* run_vectors(Inner& inner);

  Emission& e_;
  std::vector<std::unique_ptr<Inner>> inner_;
  std::multimap<ir::Id, Partials> partials_;  // by the value that must include them
  ir::Values users_;
};

}  // namespace taichi_like::codegen
