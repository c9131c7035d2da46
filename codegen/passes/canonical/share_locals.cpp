// Moves to scratch memory the top-level locals that threads must share: those that a parallel loop
// writes, and those that live in memory anyway and so must outlast their task.
#include "codegen/analysis/values.h"
#include "codegen/passes/canonical/locals_to_buffers.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {

using namespace ir;

Module share_locals(const Module& module) {
  const std::vector<bool> in_memory = locals_in_memory(module);
  Values tables;
  Values shared;
  for (Id id = 0; id < module.size(); id = module.next(id)) {
    if (in_memory[id]) tables.push_back(id);
    if (module.op(id) != Op::Parallel) continue;
    shared.insert(shared.end(), tables.begin(), tables.end());
    tables.clear();
    for (Id inner = id; inner < module[id].ref; ++inner) {
      const bool writes = module.op(inner) == Op::Set || module.op(inner) == Op::Update;
      if (writes && module.operand(inner, 0) < id) shared.push_back(module.operand(inner, 0));
    }
  }
  return locals_to_buffers(module, shared, add_scratch);
}

}  // namespace taichi_like::codegen
