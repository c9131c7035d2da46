// A PTX module, decoded for the emulator. Its functions do not recurse, so each register and
// variable has one fixed place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fake_cuda::ptx {

using Word = std::uint64_t;
using Wide = unsigned __int128;

inline constexpr int kWarpSize = 32;
using Lanes = std::array<Word, kWarpSize>;

// What a real driver would report, with the reason that it would keep to itself.
struct Fault : std::runtime_error {
  enum Code { kInvalidPtx = 218, kIllegalAddress = 700, kMisaligned = 716, kLaunchFailed = 719 };

  Fault(Code result, const std::string& reason) : std::runtime_error(reason), code(result) {}

  Code code;
};

struct Type {
  enum Kind : std::uint8_t { kUnsigned, kSigned, kFloat };

  // Cuts a word to this type, and extends it again.
  Word extend(Word word) const {
    word <<= 64 - bits;
    return kind == kSigned ? static_cast<std::int64_t>(word) >> (64 - bits) : word >> (64 - bits);
  }

  Kind kind = kUnsigned;
  int bits = 64;
};

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal, kParameter };

struct Operand {
  bool is_constant = false;
  std::uint32_t index = 0;
};

// The first registers.
enum Special : std::uint32_t {
  kThread,
  kBlockSize,
  kBlock,
  kGridSize,
  kLane,
  kLowerLanes,
  kCarry,
  kSpecials
};

struct Inputs;

// What one lane computes. Exactly one of the two is set.
struct Operation {
  Wide (*bits)(const Inputs&) = nullptr;
  double (*real)(const Inputs&) = nullptr;
};

struct Instruction {
  enum Kind : std::uint8_t {
    kCompute,
    kLoad,
    kStore,
    kAtomic,
    kActiveMask,
    kBranch,  // the first input picks one of the targets
    kCall,    // the output takes the place to return to
    kReturn,
    kExit,
    kWarpSync,   // shuffles and votes too; the last input is the mask of members
    kBlockSync,  // and votes
    kFence,
  };

  Kind kind = kCompute;
  std::string name;  // without types, spaces and flags, such as "mul.wide"
  Operation operation;
  Type source, result;
  Type output;  // each output takes this much of the result in turn
  bool is_pair = false;
  bool flushes = false, saturates = false, is_aligned = false;
  bool rounds_to_integer = false;
  std::optional<int> rounding;  // of <cfenv>
  Space space = Space::kGeneric;
  Operand address;
  Word displacement = 0;
  std::optional<Operand> guard;
  bool guard_value = true;
  std::vector<Operand> outputs, inputs;
  std::vector<std::uint32_t> targets;
  int line = 0;
};

// An address in a variable holds the variable's number, so that each has bounds of its own.
struct Variable {
  static constexpr Word kTag = Word{1} << 61;
  static constexpr int kOffsetBits = 32;

  Space space;  // a function's parameters are local
  std::size_t offset = 0;
  std::size_t bytes = 0;  // 0 for shared memory that the launch sizes
};

struct Kernel {
  std::uint32_t start = 0;
  std::uint32_t max_threads = std::numeric_limits<std::uint32_t>::max();
  std::vector<Variable> parameters;
};

struct Program {
  std::vector<Instruction> code;
  std::map<std::string, Kernel> kernels;
  std::vector<Variable> variables;
  std::vector<Lanes> constants;
  std::vector<std::byte> data;  // global variables and kernels' parameters
  std::uint32_t registers = kSpecials;
  std::size_t shared_bytes = 0, local_bytes = 0;
};

// Throws Fault for whatever the emulator does not know.
Program parse(std::string_view text);

}  // namespace fake_cuda::ptx
