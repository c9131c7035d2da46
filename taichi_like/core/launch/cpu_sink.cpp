#include "taichi_like/core/launch/cpu_sink.h"

#include <algorithm>
#include <new>

namespace taichi_like::detail {

// Generated code cannot unwind, so prints are dropped if memory runs out.
void CpuSink::receive(abi::MessageSink* self, std::uint32_t message, const abi::Word* values,
                      std::int64_t position) noexcept {
  CpuSink& sink = *static_cast<CpuSink*>(self);
  const std::scoped_lock lock(sink.mutex_);
  const ir::Message::Kind kind = sink.signature_.messages[message].kind;
  sink.stopped_ |= kind == ir::Message::Kind::Failure;
  try {
    if (kind == ir::Message::Kind::Print) {
      sink.prints_.emplace_back(position, text_of(sink.signature_, message, values));
    } else if (!sink.failure_ || position < sink.failure_->first) {
      sink.failure_.emplace(position, text_of(sink.signature_, message, values));
    }
  } catch (const std::bad_alloc&) {
    sink.prints_.clear();
  }
}

bool CpuSink::look_for_interruption(abi::MessageSink* self) noexcept {
  CpuSink& sink = *static_cast<CpuSink*>(self);
  if (!sink.is_interruptible_ || sink.watch_.has_fired()) return sink.watch_.has_fired();
  std::exchange(sink.is_watching_, true) ? sink.watch_.poll() : sink.watch_.start();
  return sink.watch_.has_fired();
}

void CpuSink::flush_slowly(Transcript& transcript) {
  if (watch_.has_fired()) throw Interrupted();
  std::ranges::stable_sort(prints_, {}, &PositionedText::first);
  for (const PositionedText& print : prints_) transcript.output += print.second;
  transcript.append({.failure = failure_ ? failure_->second : "", .stopped = stopped_});
  prints_.clear();
  failure_.reset();
}

}  // namespace taichi_like::detail
