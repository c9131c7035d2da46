// The contract between generated code and the runtime that launches it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace taichi_like::abi {

// Every task of a kernel gets the same argument block: 8-byte words, each value in the low bytes.
using Word = std::uint64_t;

inline constexpr std::uint32_t kRandomKeyWord = 0;  // a hash of the seed and the launch number
inline constexpr std::uint32_t kScratchWord = 1;    // memory for values that outlive a task
inline constexpr std::uint32_t kMessagesWord = 2;   // CPU: MessageSink*; CUDA: MessageLog*
// Null except in a CUDA graph, where the key is random_key(*counter + the first word).
inline constexpr std::uint32_t kRandomCounterWord = 3;
// CUDA: a multiple of kReporterUnit that tells the log whose messages these are.
inline constexpr std::uint32_t kReporterWord = 4;
inline constexpr std::uint32_t kHeaderWords = 5;  // scalar parameters follow, then buffers

// The SplitMix64 generator's step and finaliser: a bijection in which every bit affects every
// other.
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
// On the CPU it may read this far on both sides, so that dead lanes load along with live ones.
inline constexpr std::size_t kLaneSlackBytes = 1024;

// Runs units [begin, end) of a task. `private_copies` is the calling worker's scatter memory.
// Returns the number of units in the whole task, so an empty range asks for just that.
using CpuTask = std::int64_t (*)(const Word* arguments, std::int64_t begin, std::int64_t end,
                                 std::byte* private_copies);

// How CPU code reaches its launch.
struct MessageSink {
  // Takes a print or a failed check from any worker. `position` counts up with the iterations.
  void (*post)(MessageSink* self, std::uint32_t message, const Word* values, std::int64_t position);
  // Serial code asks now and then, on the launching thread, and ends if the answer is yes.
  bool (*is_interrupted)(MessageSink* self);
};

// Collects the messages of any number of GPU launches. A record is the reporter's word plus the
// message's number plus one, then the message's values.
inline constexpr Word kReporterUnit = Word{1} << 32;
inline constexpr std::size_t kMaxMessageValues = 1023;
inline constexpr std::size_t kLogWords = std::size_t{1} << 20;
struct MessageLog {
  Word doorbell;  // the address of a word in the host's memory, which each record sets
  Word prints;    // the address of kLogWords words for their records
  Word used;      // words claimed by prints; a record that would not fit is dropped
  Word failures;  // only the first is recorded
  std::array<Word, kMaxMessageValues + 1> first_failure;
};

// A private scatter copy is marked dirty, and merged, in tiles of 2^kScatterTileShift cells.
inline constexpr int kScatterTileShift = 6;

}  // namespace taichi_like::abi
