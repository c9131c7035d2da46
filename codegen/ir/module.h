// A kernel as structured, scalar SSA in flat arrays. A value's id is its instruction's position.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/buffer.h"
#include "codegen/ir/op.h"
#include "codegen/ir/type.h"

namespace taichi_like::ir {

enum class SimtKind : std::uint8_t;

using Id = std::uint32_t;
using Ids = std::span<const Id>;
using Values = std::vector<Id>;
inline constexpr Id kNoId = ~Id{0};

// A line of the user's source. Line 0 means unknown.
struct Location {
  std::uint32_t frame = 0;
  std::uint32_t line = 0;
};

// A kernel, or one inlined call of a func.
struct Frame {
  std::string file;
  std::string function;
  Location caller;  // line 0 for the kernel itself
};

// The text of a Report or a Check: texts[0], value 0, texts[1], ... Generated code never holds it.
struct Message {
  enum class Kind : std::uint8_t {
    Print,
    Failure,  // ends the launch, and raises
    Fault,    // lets the launch finish, and raises by the next sync or read
  };
  Kind kind = Kind::Print;
  std::vector<std::string> texts;
  std::vector<std::string> formats;  // one for each value, as in printf without '%'; or empty
  std::vector<Type> types;           // filled in by the builder, like the location
  Location location;
};

// How an Atomic is carried out.
enum class Strategy : std::uint8_t {
  Shared,    // by the hardware
  Register,  // accumulated by each thread, and applied once when its share of the loop ends
  Private,   // no other thread can access the target, but other lanes can
  Block,     // added up in each GPU block's shared memory, and applied once when the block ends
};

// The message of a non-recursive Call, which cannot overflow the stack.
inline constexpr std::uint32_t kNoMessage = ~std::uint32_t{0};

// The attributes of a Call, other than its callee and operands.
struct CallTraits {
  std::uint32_t overflow = kNoMessage;  // the failure that it reports if the stack is full
  bool is_pure = false;                 // it has no effects, so it is dead unless a result is used
  // For non-recursive calls. Calls that are active at the same time have distinct heights, which
  // bounds the depth of the stack.
  std::uint32_t height = 0;
};

struct Instruction {
  Op op = Op::Nop;
  Type type = Type::Void;
  Op combine = Op::Nop;  // Atomic, Update: see codegen/ir/atomics.h
  Strategy strategy = Strategy::Shared;
  std::uint32_t count = 0;  // number of results; for a Store or a Local, of scalars
  std::uint32_t first_operand = 0;
  std::uint32_t operand_count = 0;
  std::uint32_t ref = 0;  // a region's last Yield; a marker's owner; a buffer, param or message
  std::uint64_t imm = 0;  // depends on the opcode: read it through Module's accessors
  Location location;
};

// The instructions [begin, end) of a region; `end` is its Yield, or the module's size.
struct Range {
  Id begin = 0;
  Id end = 0;
};

// The operands of a Load, Store or Atomic, which covers `count` consecutive components.
struct Access {
  BufferId buffer;
  Ids indices;   // one offset once the buffer is flat
  Id component;  // the first; a constant displacement once the buffer is flat
  Ids values;
  std::uint32_t count;
};

// How a For is vectorised, in a task that has one lane.
struct LoopLanes {
  std::uint32_t width = 1;
  std::uint32_t fewest = 1;  // with fewer iterations left, scalar code is faster

  std::uint64_t packed() const { return (width - 1) | (std::uint64_t{fewest - 1} << 32); }
  bool operator==(const LoopLanes&) const = default;
};

// How the parallel loop of a Task is to be run.
struct Plan {
  int lanes = 1;
  bool ordered = false;      // it may have a loop-carried dependence, so threads take long chunks
  bool serial = false;       // one thread runs all iterations, with or without lanes
  bool flatten = false;      // its axes are merged into one, so lanes run across rows
  bool distributed = false;  // only part of its body is vectorised: see analysis/distribution.h
  bool doubted = false;      // a rival plan gives the same results, and may be faster
  std::string reason;        // explains the number of lanes

  bool operator==(const Plan&) const = default;
};

// Everything about a kernel but its code.
struct Signature {
  std::string name;
  std::vector<Type> params;
  std::vector<Buffer> buffers;
  std::vector<Type> results;  // result k ends up in word k of the scratch memory
  std::vector<Message> messages;
  std::vector<Frame> frames;
  std::vector<Plan> plans;
  bool fast_math = true;
  bool one_lane = false;  // its loops are independent chunks, which lanes would only slow down

  // The number of earlier buffers of the same kind.
  std::size_t position_in_kind(BufferId id) const;
};

struct Module {
  Signature signature;
  std::vector<Instruction> instructions;
  std::vector<Id> operand_pool;

  Id size() const { return static_cast<Id>(instructions.size()); }
  const Instruction& operator[](Id id) const { return instructions[id]; }
  Op op(Id id) const { return instructions[id].op; }
  Type type(Id id) const { return instructions[id].type; }
  Ids operands(Id id) const {
    return Ids(operand_pool)
        .subspan(instructions[id].first_operand, instructions[id].operand_count);
  }
  Id operand(Id id, std::size_t k) const { return operands(id)[k]; }
  const Buffer& buffer(BufferId id) const { return signature.buffers[id]; }

  std::optional<Constant> constant(Id id) const;
  // The value of an integer constant.
  std::optional<std::int64_t> integer(Id id) const;
  Access access(Id id) const;

  // A loop's Arguments follow it directly: its indices, then its carried values.
  static Id argument(Id loop, std::size_t k) { return loop + 1 + static_cast<Id>(k); }
  // The rank of a For or a Parallel. Its operands start with a begin and an end for each.
  std::uint32_t rank(Id loop) const;
  // The initial values of a loop's carried values.
  Ids inits(Id loop) const { return operands(loop).last(instructions[loop].count); }
  // The block size that the program requested for a Parallel, or 0.
  std::uint32_t block_size(Id loop) const {
    return static_cast<std::uint32_t>(instructions[loop].imm);
  }
  LoopLanes lanes(Id loop) const {
    const std::uint64_t packed = op(loop) == Op::For ? instructions[loop].imm : 0;
    return {static_cast<std::uint32_t>(packed) + 1, static_cast<std::uint32_t>(packed >> 32) + 1};
  }
  // The axis of an Extent or a Stride.
  std::uint32_t axis(Id id) const { return static_cast<std::uint32_t>(instructions[id].imm); }
  SimtKind simt_kind(Id id) const { return static_cast<SimtKind>(instructions[id].imm); }
  // The Function that a Call calls.
  Id callee(Id call) const { return operand(call, 0); }
  CallTraits call_traits(Id call) const {
    const Instruction& at = instructions[call];
    return {at.ref, (at.imm & 1) != 0, static_cast<std::uint32_t>(at.imm >> 1)};
  }
  // Whether a Call follows the end of its callee. Only a front end's module has such calls.
  bool is_later_call(Id id) const {
    return op(id) == Op::Call && instructions[callee(id)].ref != 0 && !contains(callee(id), id);
  }
  // Whether a Function's own body calls it.
  bool is_recursive(Id function) const;
  bool is_unset(Id local) const { return instructions[local].imm != 0; }
  // The k-th Result. Results directly follow an access, or a region's last Yield.
  Id result(Id id, std::size_t k) const;

  // An If's then-part, a While's head, or the only region of anything else.
  Range first_region(Id id) const;
  // An If's else-part or a While's body.
  Range second_region(Id id) const;
  Range top_level() const { return {0, size()}; }
  // The Tasks of a module after split_tasks; and a task's parallel loop, or kNoId.
  Values tasks() const;
  Id loop_of(Id task) const;
  const Plan& plan(Id task) const { return signature.plans[instructions[task].imm]; }
  Plan& plan(Id task) { return signature.plans[instructions[task].imm]; }
  // Whether `id` lies inside the regions of `owner`. Ambient values lie in none.
  bool contains(Id owner, Id id) const {
    return owner < id && id <= instructions[owner].ref && !is_ambient(op(id));
  }
  // The next instruction of the same region, past any nested regions and Results.
  Id next(Id id) const;
};

// "file:line", or the empty string where it is unknown.
std::string describe(const Signature& signature, Location location);

// Like describe(), but without the directory, for messages that name several lines.
std::string describe_briefly(const Signature& signature, Location location);

// Appends a scratch buffer of `count` scalars, with no axes, after all existing ones.
BufferId add_scratch(Signature& signature, Type type, std::uint32_t count);
std::int64_t scratch_bytes(const Signature& signature);

}  // namespace taichi_like::ir
