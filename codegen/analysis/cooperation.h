// Loops whose GPU threads work together. Such a loop runs as it is written: one iteration to a
// thread, in blocks of a fixed size, and with no update put off until later.
#pragma once

#include <cstdint>
#include <map>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Whether the code inside `owner` has a Simt instruction or touches a shared array.
bool is_cooperative(const ir::Module& module, ir::Id owner);

// Where the shared arrays that a task touches lie in its block's memory.
struct SharedLayout {
  SharedLayout(const ir::Module& module, ir::Id task);

  std::map<ir::BufferId, std::int64_t> offsets;
  std::int64_t bytes = 0;
};

}  // namespace taichi_like::codegen
