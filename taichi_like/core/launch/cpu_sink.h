// Receives the messages of one launch's CPU code, and sorts them by iteration.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "taichi_like/core/interruption.h"
#include "taichi_like/core/launch/messages.h"

namespace taichi_like::detail {

class CpuSink : public abi::MessageSink {
 public:
  CpuSink(const ir::Signature& signature, bool is_interruptible)
      : abi::MessageSink{receive, look_for_interruption},
        signature_(signature),
        is_interruptible_(is_interruptible) {}

  // Call after each task. Throws Interrupted if Ctrl-C stopped the task.
  void flush(Transcript& transcript) {
    if (!prints_.empty() || failure_ || watch_.has_fired()) flush_slowly(transcript);
  }

 private:
  using PositionedText =
      std::pair<std::int64_t, std::string>;  // a message's iteration number and text

  static void receive(abi::MessageSink* self, std::uint32_t message, const abi::Word* values,
                      std::int64_t position) noexcept;
  static bool look_for_interruption(abi::MessageSink* self) noexcept;
  void flush_slowly(Transcript& transcript);

  const ir::Signature& signature_;
  bool is_interruptible_;
  bool is_watching_ = false;
  InterruptionWatch watch_;
  std::mutex mutex_;
  std::vector<PositionedText> prints_;
  std::optional<PositionedText> failure_;
  bool stopped_ = false;
};

}  // namespace taichi_like::detail
