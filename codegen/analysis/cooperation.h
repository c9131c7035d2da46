// Recognises cooperative loops, whose GPU threads use barriers, shuffles or shared arrays. Such a
// loop runs as written: one iteration per thread, a fixed block size, and no deferred atomics.
#pragma once

#include <cstdint>
#include <map>

#include "codegen/ir/module.h"

namespace taichi_like::codegen {

// Whether the code inside `owner` has a Simt instruction or touches a shared array.
bool is_cooperative(const ir::Module& module, ir::Id owner);

// The byte offset in a block's shared memory of each shared array that a task accesses.
struct SharedLayout {
  SharedLayout(const ir::Module& module, ir::Id task);

  std::map<ir::BufferId, std::int64_t> offsets;
  std::int64_t bytes = 0;
};

}  // namespace taichi_like::codegen
