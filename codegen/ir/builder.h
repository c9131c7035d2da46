// The only way to make IR. It folds constants, simplifies and value-numbers as it goes.
// Operand types must match exactly (else InternalError): promotion belongs to the front end.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/ir/module.h"
#include "codegen/ir/simt.h"

namespace taichi_like::ir {

class Builder {
 public:
  explicit Builder(Signature signature = {});

  // Returns the module. Every region must be closed.
  Module finish();
  const Module& module() const { return module_; }
  Signature& signature() { return module_.signature; }
  Type type(Id value) const { return module_.type(value); }

  // ---- Locations: each new instruction gets the location that was set last.
  std::uint32_t add_frame(Frame frame);
  void set_location(Location location) { location_ = location; }
  Location location() const { return location_; }

  // ---- Inputs and outputs.
  Id add_param(Type type);
  BufferId add_buffer(Buffer buffer);
  // Returns `values` from the kernel. Call it once, outside run-time control flow.
  void set_results(Ids values);

  // ---- Ambient values, valid in every region.
  Id constant(Constant value);
  Id integer(Type type, std::int64_t value) { return constant(Constant::of_int(type, value)); }
  Id real(Type type, double value) { return constant(Constant::of_float(type, value)); }
  Id boolean(bool value) { return integer(Type::U1, value ? 1 : 0); }
  Id param(std::uint32_t index);
  // An axis' length: a constant for a field; of the buffer's index_type for an array.
  Id extent(BufferId buffer, std::uint32_t axis);
  // A strided array's stride, an i64; axes `rank` and `rank + 1` are the element's rows and
  // columns.
  Id stride(BufferId buffer, std::uint32_t axis);
  // The launch's random key, a u64.
  Id entropy();

  // ---- Arithmetic. Div and Rem truncate, FloorDiv and Mod round down; an integer divided by zero
  // is 0. Shr is arithmetic for signed types, and shift counts are taken modulo 32 or 64. Not is
  // logical on u1. Round rounds ties away from zero. Min and Max prefer a number to a NaN.
  Id unary(Op op, Id value);
  Id binary(Op op, Id left, Id right);
  Id select(Id condition, Id if_true, Id if_false);
  // left * right + addend, rounded once. Nothing else is ever fused.
  Id fma(Id left, Id right, Id addend);
  // Converts the value; to u1 it tests against zero, from a float to an integer it truncates.
  Id cast(Type type, Id value);
  Id bit_cast(Type type, Id value);
  // Evaluates to `value`. Where autodiff needs its derivative, it evaluates to `point` instead, and
  // has the derivative of `change`.
  Id tangent(Id value, Id point, Id change);
  // The value, with no derivative.
  Id detach(Id value) { return tangent(value, value, real(type(value), 0)); }
  // Floats are uniform in [0, 1), integers over their whole range.
  Id random(Type type);
  // True only if every lane of a CPU vector is live and has a true condition.
  Id every(Id condition);
  // True only if the condition holds in every live lane. The else-part of an `if` on it is cold:
  // CPU lanes run it one at a time.
  Id likely(Id condition);
  // True only if no two live lanes of a CPU vector have one of these i32 values in common.
  Id distinct(Ids keys);
  // A GPU warp or block operation. The returned id is not a value if the kind has no result.
  Id simt(SimtKind kind, Ids operands);

  // ---- Mutable locals of `count` scalars, zeroed each time their definition runs. An index is any
  // integer value, constant or not. Iterations of a parallel loop share the locals defined outside
  // it. With `block`, the local is hoisted above that open Block, so it can carry a result out.
  Id local(Type type, std::uint32_t count = 1, Id block = kNoId);
  // A local that is never read before it is set, so need not be zeroed.
  Id unset_local(Type type, std::uint32_t count);
  Id get(Id local, Id index);
  void set(Id local, Id index, Id value);
  // Combines `value` into the local, atomically if it is shared, and returns the old value.
  Id update(Op combine, Id local, Id index, Id value);

  // ---- Memory. Indices and the component have any integer type. One access should cover as many
  // components as possible, since wide loads and vector atomics depend on that.
  Values load(BufferId buffer, Ids indices, Id component, std::uint32_t count);
  void store(BufferId buffer, Ids indices, Id component, Ids values);
  // Returns the old values. codegen/ir/atomics.h says what `combine` and `values` are.
  Values atomic(Op combine, BufferId buffer, Ids indices, Id component, Ids values,
                Strategy strategy = Strategy::Shared);

  // ---- Prints, or fails the launch.
  void report(Message message, Ids values);
  void report(std::uint32_t message, Ids values);
  // Reports a fault unless `holds`. Execution continues either way.
  void check(Id holds, Message message, Ids values = {});
  void check(Id holds, std::uint32_t message, Ids values = {});
  // Evaluates to `value`. Using it is a fault unless `holds`, but a select may discard it.
  Id poison(Id holds, Id value, Message message);
  Id poison(Id holds, Id value, std::uint32_t message);

  // ---- Control flow. A value or local made in a region is not visible after it.
  Id begin_if(Id condition);
  void begin_else();
  // Both lists are passed here, so either may use constants made later. begin_else is optional.
  Values end_if(Ids then_values = {}, Ids else_values = {});

  // The head runs first and computes the condition; the body sees the head's values. `exits`, one
  // for each carried value, become the results when the condition is false.
  Id begin_while(Ids inits = {});
  void begin_while_body(Id condition, Ids exits = {});

  // `bounds` has a begin and an end for each axis, the last axis fastest, all i32 or all i64.
  Id begin_for(Ids bounds, Ids inits = {}, LoopLanes lanes = {});
  // Requires at_top_level(). A `break` out of the loop, or of an enclosing Block, makes it serial.
  Id begin_parallel(Ids bounds, std::uint32_t block_size = 0);
  // Closes any of the three loops.
  Values end_loop(Ids nexts = {});
  // A loop's indices, then its carried values.
  static Id argument(Id loop, std::size_t k) { return Module::argument(loop, k); }

  // A region to break out of, such as an inlined func. A Block with no break is elided: its values
  // stay visible, and loops in it can be parallel. Code that follows a break is conditional.
  Id begin_block();
  void end_block();
  // `break` out of an open loop or Block, and `continue` in an open loop.
  void break_from(Id region);
  void continue_in(Id loop);

  // Defines a function and calls it here with these arguments. It may call itself, and sees the
  // enclosing values and locals. Its parameters are argument(function, k); its loops are serial.
  Id begin_function(Ids arguments);
  // A recursive call of an open function. If the stack is full, the launch fails with `overflow`.
  Values call(Id function, Ids arguments, std::span<const Type> results, Message overflow);
  // A front end may also call a function that has ended, if that is self-contained: see inliner.h.
  Values call(Id function, Ids arguments, std::span<const Type> results, CallTraits traits);
  Values end_function(Ids results);

  Id begin_task(Plan plan = {});
  void end_task();

  // Whether code added now runs exactly once in a launch.
  bool at_top_level() const;
  // Whether code added now lies in the untaken branch of an open `if` with a constant condition.
  bool is_unreachable() const;
  // Whether an open region has been the target of a break.
  bool was_left(Id region) const;

 private:
  struct Key {
    Op op;
    Type type;
    Id a, b, c;
    std::uint64_t imm;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept;
  };
  struct OpenRegion {
    Id id;
    std::size_t trail_size;
    bool left = false;
  };

  Id append(Instruction instruction, Ids operands = {});
  void set_operands(Id id, Ids operands);
  Id ambient(Op op, Type type, std::uint32_t ref, std::uint64_t imm);
  Id pure(Op op, Type type, Ids operands);
  Id append_access(Instruction instruction, Ids indices, Id component, Ids values);
  Values append_markers(Op marker, Id owner, Ids like);
  Values append_results(Id access);
  std::uint32_t add_message(Message message, Ids values);
  Id append_checked(Instruction instruction, Ids operands);
  Id begin_counted(Op op, Ids bounds, Ids inits, std::uint64_t imm);
  Id open(Instruction instruction, Ids operands, Ids arguments_like = {});
  Id innermost(Op expected) const;
  Id yield(Ids values);
  Id close(Ids values);
  void forget_region_values();
  void exit(Op op, Id region);

  Module module_;
  Location location_;
  std::vector<OpenRegion> open_;
  std::unordered_map<Key, Id, KeyHash> numbered_;
  std::vector<Key> trail_;  // undo log: the keys that open regions have added to numbered_
};

}  // namespace taichi_like::ir
