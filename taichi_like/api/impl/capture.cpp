#include "taichi_like/api/capture.h"

#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/recording.h"

namespace taichi_like {

void Capture::record(const Context& context, detail::api::Callback body, Where where) {
  detail::api::require_host("a capture", where);
  const std::string place = detail::api::describe(where);
  try {
    recording_ = detail::Recording::begin(context.state_, place);
  } catch (...) {
    detail::api::rethrow_at(place);
  }
  body();  // if it throws, the recording dies with this object, which ends the capture
  recording_->end();
}

void Capture::replay(std::int64_t rounds, Where where) const {
  detail::api::require_host("a replay", where);
  try {
    recording_->replay(rounds);
  } catch (...) {
    detail::api::rethrow_at(detail::api::describe(where));
  }
}

}  // namespace taichi_like
