// Flushes denormals to zero while CPU kernels run. A denormal operand costs over a hundred cycles
// on x86, and simulations whose values decay are full of them. AArch64 follows, for equal results.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace taichi_like::runtime {

// Flushes this thread's denormal operands and results, and restores its mode at the end.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) {
    if (changes_mode()) set_mode(saved_ | kFlushBits);
  }
  ~FlushDenormals() {
    if (changes_mode()) set_mode(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#ifdef __x86_64__
  static constexpr unsigned kFlushBits = 0x8040;
  static unsigned mode() { return _mm_getcsr(); }
  static void set_mode(unsigned bits) { _mm_setcsr(bits); }
#else
  static constexpr unsigned kFlushBits = 1U << 24;
  static unsigned mode() {
    unsigned long bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(unsigned long bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#endif

  bool changes_mode() const { return (saved_ & kFlushBits) != kFlushBits; }

  unsigned saved_;
};

}  // namespace taichi_like::runtime
