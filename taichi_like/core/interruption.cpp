#include "taichi_like/core/interruption.h"

namespace taichi_like::detail {
namespace {

// The check may wait for the GIL, so a short loop never runs it.
constexpr std::chrono::milliseconds kInterval{200};

std::atomic<InterruptionCheck> the_check = nullptr;

}  // namespace

void set_interruption_check(InterruptionCheck check) { the_check = check; }

void InterruptionWatch::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < kInterval) return;
  last_ = now;
  if (const InterruptionCheck check = the_check; check != nullptr && check()) fired_ = true;
}

}  // namespace taichi_like::detail
