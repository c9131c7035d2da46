// The contract between generated code and the runtime that launches it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace taichi_like::abi {

// Every task of a kernel gets the same argument block of 8-byte words. A narrower value occupies
// the low bytes of its word.
using Word = std::uint64_t;

inline constexpr std::uint32_t kRandomKeyWord = 0;  // a hash of the seed and the launch number
inline constexpr std::uint32_t kScratchWord = 1;    // memory for values that outlive a task
inline constexpr std::uint32_t kMessagesWord = 2;   // CPU: MessageSink*; CUDA: MessageLog*
// Null except in a CUDA graph, whose random key is random_key(*counter + word kRandomKeyWord).
inline constexpr std::uint32_t kRandomCounterWord = 3;
// CUDA: a multiple of kReporterUnit that identifies the kernel in the message log.
inline constexpr std::uint32_t kReporterWord = 4;
inline constexpr std::uint32_t kHeaderWords = 5;  // scalar parameters follow, then buffers

// SplitMix64's increment and finaliser: a bijection in which every bit affects every other.
struct KeyRound {
  int shift;
  Word factor;
};
inline constexpr Word kKeyIncrement = 0x9e3779b97f4a7c15;
inline constexpr std::array<KeyRound, 3> kKeyRounds{
    {{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}, {31, 1}}};
constexpr Word random_key(Word count) {
  count += kKeyIncrement;
  for (const auto [shift, factor] : kKeyRounds) count = (count ^ (count >> shift)) * factor;
  return count;
}

// Generated code may read, never write, this far past the end of memory that a Device allocated.
inline constexpr std::size_t kReadSlackBytes = 64;
// On the CPU it may read this far on both sides, so that vector loads need no mask.
inline constexpr std::size_t kLaneSlackBytes = 2048;

// Runs work units [begin, end) of a task. `private_copies` is the calling worker's memory for
// scatters. Returns the task's total number of units, so an empty range serves to query that.
using CpuTask = std::int64_t (*)(const Word* arguments, std::int64_t begin, std::int64_t end,
                                 std::byte* private_copies);

// The callbacks through which generated CPU code talks to its launch.
struct MessageSink {
  // Receives a print or a failed check from any worker. `position` orders them by iteration.
  void (*post)(MessageSink* self, std::uint32_t message, const Word* values, std::int64_t position);
  // Polled by serial code on the launching thread, which stops if it returns true.
  bool (*is_interrupted)(MessageSink* self);
};

// The log collects the messages of any number of GPU launches. A record is one word that holds the
// reporter word + the message's number + 1, followed by the message's values.
inline constexpr Word kReporterUnit = Word{1} << 32;
inline constexpr std::size_t kMaxMessageValues = 1023;
inline constexpr std::size_t kLogWords = std::size_t{1} << 20;
struct MessageLog {
  Word doorbell;  // the address of a word in host memory, which every record sets
  Word prints;    // the address of kLogWords words for the records of prints
  Word used;      // words claimed by prints; a record that would not fit is dropped
  Word failures;  // counts failures; only the first is recorded
  std::array<Word, kMaxMessageValues + 1> first_failure;
};

// The threads of a CUDA warp.
inline constexpr int kWarpSize = 32;

// A private scatter copy is marked dirty, and merged, in tiles of 2^kScatterTileShift cells.
inline constexpr int kScatterTileShift = 6;

}  // namespace taichi_like::abi
