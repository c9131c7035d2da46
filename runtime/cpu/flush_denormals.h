// Flushes denormals to zero while CPU kernels run. A denormal operand costs over a hundred cycles
// on x86, and simulations whose values decay are full of them.
#pragma once

#include <xmmintrin.h>

namespace taichi_like::runtime {

// Turns on flush-to-zero and denormals-are-zero for this thread, and restores its mode at the end.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(_mm_getcsr()) {
    if (changes_mode()) _mm_setcsr(saved_ | kFlushBits);
  }
  ~FlushDenormals() {
    if (changes_mode()) _mm_setcsr(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushBits = 0x8040;

  bool changes_mode() const { return (saved_ & kFlushBits) != kFlushBits; }

  unsigned saved_;
};

}  // namespace taichi_like::runtime
