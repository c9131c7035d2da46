// The hint for a thread that waits by spinning.
#pragma once

namespace taichi_like::runtime {

inline void pause_spinning() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");  // `yield` does not pause a core that has one thread
#endif
}

}  // namespace taichi_like::runtime
