// The target-specific parts of the emitter. An object lives for one task. Its methods take the
// Emission as a parameter, since a task's per-lane scalar code has a separate one.
#pragma once

#include <llvm/Support/AtomicOrdering.h>

#include <cstdint>

#include "codegen/ir/module.h"
#include "codegen/llvm/lanes.h"

namespace taichi_like::codegen {

class Atomics;
class Emission;
class Place;

struct MemoryModel {
  unsigned address_space = 0;  // of fields, arrays and scratch memory
  llvm::AtomicOrdering ordering = llvm::AtomicOrdering::SequentiallyConsistent;
  const char* scope = "";            // LLVM's name for the threads that must see an atomic
  bool has_read_only_loads = false;  // a load of memory that the task never writes can be faster
};

class TaskHooks {
 public:
  virtual MemoryModel memory_model() const { return {}; }
  // The base address of a Private or Shared buffer.
  virtual Value* base_of(Emission& e, ir::BufferId buffer) = 0;

  // Called before each impure instruction is emitted. Returns true if the hook has emitted it.
  virtual bool intercept(Emission& e, Atomics& atomics, ir::Id id) = 0;

  // ---- Arithmetic, on scalars or vectors. Results must be bit-identical at every width.
  // Emits a math-library opcode, on f32 or f64.
  virtual Value* call_math(Emission& e, ir::Op op, ir::Type type, const ValueList& operands) = 0;
  // For f32 with fast math. A quotient or root that is representable must be computed exactly.
  virtual Value* fast_quotient(Emission& e, Value* x, Value* y);
  virtual Value* fast_sqrt(Emission& e, Value* x);
  virtual Value* fast_rsqrt(Emission& e, Value* x) = 0;
  // Lets the target adjust the integer result of a bit cast from a float.
  virtual Value* adapt_float_bits(Emission& /*e*/, Value* bits) { return bits; }

  // ---- Atomics.
  // May emit a scalar atomic whose results are unused as a vector atomic. Returns true if it did.
  virtual bool add_as_vectors(Emission& /*e*/, ir::Id /*atomic*/, const Place& /*place*/,
                              const ValueList& /*values*/) {
    return false;
  }
  // May combine the partial results of several threads: one gets the total, the rest the identity.
  virtual Value* reduce_across_threads(Emission& /*e*/, ir::Id /*atomic*/, Value* partial) {
    return partial;
  }

  // ---- The host.
  // Sends one lane's message, whose values are 64-bit words.
  virtual void post(Emission& e, std::uint32_t message, ValueList words, Value* lane) = 0;
  // Called at the end of each loop iteration, and on each entry to a function.
  virtual void poll(Emission& /*e*/, ir::Id /*region*/) {}
  virtual void after_loop(Emission& /*e*/, ir::Id /*loop*/) {}

 protected:
  ~TaskHooks() = default;
};

}  // namespace taichi_like::codegen
