#include "taichi_like/api/capture.h"

#include "runtime/errors.h"
#include "taichi_like/api/impl/observation.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/recording.h"

namespace taichi_like {
namespace {

// A tape would miss a replay's launches, and would differentiate launches that a capture never ran.
void forbid_differentiation() {
  if (!detail::api::is_differentiated()) return;
  throw CaptureError(
      "a capture is neither made nor replayed inside tape() or forward_mode(): capture the whole "
      "of that call, or use no_grad()");
}

}  // namespace

void Capture::record(const Context& context, detail::api::Callback body, Where where) {
  recording_ = detail::api::on_host("a capture", where, [&] {
    forbid_differentiation();
    return detail::Recording::begin(context.state_, detail::api::describe(where));
  });
  body();  // if it throws, the recording dies with this object, which ends the capture
  detail::api::at_place(where, [&] { recording_->end(); });
}

void Capture::replay(std::int64_t rounds, Where where) const {
  detail::api::on_host("a replay", where, [&] {
    forbid_differentiation();
    recording_->replay(rounds);
  });
}

std::vector<LaunchGroup> Capture::inspect(std::int64_t rounds, Where where) const {
  std::vector<LaunchGroup> groups;
  detail::api::on_host("inspect", where, [&] {
    for (const auto& [kernels, fusion, reason] : recording_->inspect(rounds))
      groups.push_back({kernels, fusion, reason});
  });
  return groups;
}

}  // namespace taichi_like
