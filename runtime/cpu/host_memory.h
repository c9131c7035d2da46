// The CPU's memory source.
#pragma once

#include <memory>

#include "runtime/memory/memory_source.h"

namespace taichi_like::runtime {

// Small blocks come from the heap; large ones are mapped, on huge pages where the kernel allows.
std::unique_ptr<MemorySource> make_host_memory();

}  // namespace taichi_like::runtime
