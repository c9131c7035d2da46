#include "codegen/autodiff/checkpoints.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kDigitBits = 4;
constexpr int kRadix = 1 << kDigitBits;
// The levels cover 16^8 iterations. Beyond each such span, recomputing restarts at the loop's
// start.
constexpr int kLevels = 8;
constexpr int kSlots = (kLevels * kRadix) + 1;
// promote_locals would turn a shorter tape into chains of selects.
constexpr int kFewestSlots = 17;

}  // namespace

Values arguments_of(Id loop, std::size_t first, std::size_t count) {
  Values arguments(count);
  std::iota(arguments.begin(), arguments.end(), Module::argument(loop, first));
  return arguments;
}

Checkpoints::Checkpoints(Builder& out, Id begin, Values inits, std::optional<std::int64_t> trips)
    : out_(out),
      begin_(begin),
      inits_(std::move(inits)),
      holds_all_(inits_.empty() || trips.value_or(kSlots + 1) <= kSlots) {
  const std::int64_t slots = std::clamp<std::int64_t>(trips.value_or(kSlots), kFewestSlots, kSlots);
  for (const Id init : inits_) {
    tapes_.push_back(out_.unset_local(out_.type(init), static_cast<std::uint32_t>(slots)));
  }
}

Id Checkpoints::add(Id value, std::int64_t constant) {
  return out_.binary(Op::Add, value, out_.integer(out_.type(value), constant));
}

Id Checkpoints::position_of(Id index) {
  static_assert(kLevels * kDigitBits == 32, "a position wraps where the levels end");
  return out_.cast(Type::I32, out_.binary(Op::Sub, index, begin_));
}

// The number of trailing zero hexadecimal digits of a position.
Id Checkpoints::level_of(Id position) {
  const Id lowest_bit = out_.binary(Op::And, position, out_.unary(Op::Neg, position));
  const Id zero_bits = out_.unary(Op::PopCount, add(lowest_bit, -1));
  return out_.binary(Op::Div, zero_bits, out_.integer(Type::I32, kDigitBits));
}

// An iteration's slot is determined by the level and the value of its lowest non-zero digit.
Id Checkpoints::slot_of(Id index) {
  const Id position = position_of(index);
  if (holds_all_) return position;
  const Id level = level_of(position);
  const Id shift = out_.binary(Op::Mul, level, out_.integer(Type::I32, kDigitBits));
  const Id digit = out_.binary(Op::And, out_.binary(Op::Shr, position, shift),
                               out_.integer(Type::I32, kRadix - 1));
  return out_.binary(Op::Add, out_.binary(Op::Mul, level, out_.integer(Type::I32, kRadix)), digit);
}

void Checkpoints::save(Id index, Ids carried) {
  const Id slot = slot_of(index);
  for (std::size_t k = 0; k < tapes_.size(); ++k) out_.set(tapes_[k], slot, carried[k]);
}

Values Checkpoints::load(Id index) {
  const Id slot = slot_of(index);
  Values carried;
  for (const Id tape : tapes_) carried.push_back(out_.get(tape, slot));
  return carried;
}

// Recomputes the checkpoints of a block of iterations, from the latest one that is still stored.
void Checkpoints::refill(Id block_end, Id is_filled, const Advance& advance) {
  const Id position = position_of(block_end);
  const Id shift = out_.binary(Op::Mul, level_of(position), out_.integer(Type::I32, kDigitBits));
  const Id distance = out_.binary(Op::Shl, out_.integer(Type::I32, 1), shift);
  const Id nearest = out_.binary(Op::Sub, block_end, out_.cast(out_.type(begin_), distance));
  const Id has_nearest = out_.cast(Type::U1, position);
  const Id start = out_.select(is_filled, block_end, out_.select(has_nearest, nearest, begin_));

  Values carried = load(start);
  for (std::size_t k = 0; k < carried.size(); ++k) {
    carried[k] = out_.select(has_nearest, carried[k], inits_[k]);
  }
  const Id loop = out_.begin_for(std::array{start, block_end}, carried);
  carried = arguments_of(loop, 1, carried.size());
  save(Module::argument(loop, 0), carried);
  out_.end_loop(advance(Module::argument(loop, 0), carried));
}

Values Checkpoints::walk_block(Id begin, Id end, Ids adjoints, const Retreat& retreat) {
  const Id mirror = add(out_.binary(Op::Add, begin, end), -1);
  const Id loop = out_.begin_for(std::array{begin, end}, adjoints);
  const Id index = out_.binary(Op::Sub, mirror, Module::argument(loop, 0));
  return out_.end_loop(retreat(index, load(index), arguments_of(loop, 1, adjoints.size())));
}

// Sweeps blocks of 16 iterations, so that lanes with different trip counts refill together.
Values Checkpoints::walk_back(Id end, Ids adjoints, const Advance& advance,
                              const Retreat& retreat) {
  if (holds_all_) return walk_block(begin_, end, adjoints, retreat);
  const Type type = out_.type(end);
  const Id zero = out_.integer(type, 0);
  const Id radix = out_.integer(type, kRadix);
  // A trip count may exceed the signed range.
  const Type wide = type == Type::I64 ? Type::U64 : Type::U32;
  const Id last_position = out_.cast(wide, add(out_.binary(Op::Sub, end, begin_), -1));
  const Id last_block =
      out_.cast(type, out_.binary(Op::Shr, last_position, out_.integer(wide, kDigitBits)));
  const Id blocks = out_.select(out_.binary(Op::Lt, begin_, end), add(last_block, 1), zero);

  const Id loop = out_.begin_for(std::array{zero, blocks}, adjoints);
  const Id done = Module::argument(loop, 0);
  const Id block = out_.binary(Op::Sub, last_block, done);
  const Id block_begin = out_.binary(Op::Add, begin_, out_.binary(Op::Mul, block, radix));
  const Id is_last = out_.binary(Op::Eq, done, zero);
  const Id block_end = out_.select(is_last, end, add(block_begin, kRadix));
  refill(block_end, is_last, advance);
  return out_.end_loop(
      walk_block(block_begin, block_end, arguments_of(loop, 1, adjoints.size()), retreat));
}

}  // namespace taichi_like::codegen
