// The hint for a thread that waits by spinning.
#pragma once

#include <immintrin.h>

namespace taichi_like::runtime {

inline void pause_spinning() { _mm_pause(); }

}  // namespace taichi_like::runtime
