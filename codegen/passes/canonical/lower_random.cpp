// Turns each random number into a hash of (launch key, loop, iteration, draw). No state is shared,
// so the numbers are the same on every arch and for any width or number of threads.
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;

class LowerRandom : public Rewriter {
 public:
  explicit LowerRandom(const Module& module) : Rewriter(module) {
    stream_ = open_stream(out.integer(Type::U64, 0));
  }

 private:
  // A 64-bit key that is unique to an iteration of the launch, and a counter of its draws.
  struct Stream {
    Id low;
    Id high;
    Id draws;
  };

  Id word(std::uint32_t value) { return out.integer(Type::U32, value); }
  Id shifted_right(Id value, int bits) {
    return out.binary(Op::Shr, value, out.integer(out.type(value), bits));
  }

  // A bijection in which each input bit flips about half of the output bits.
  Id mix(Id x) {
    x = out.binary(Op::Xor, x, shifted_right(x, 16));
    x = out.binary(Op::Mul, x, word(0x85ebca6b));
    x = out.binary(Op::Xor, x, shifted_right(x, 13));
    x = out.binary(Op::Mul, x, word(0xc2b2ae35));
    return out.binary(Op::Xor, x, shifted_right(x, 16));
  }

  // Three Feistel rounds over key + counter. Each stream has its own 2^48 counters.
  Stream open_stream(Id iteration) {
    const Id key = out.binary(Op::Add, out.entropy(), out.integer(Type::U64, streams_++ << 48));
    const Id counter = out.binary(Op::Add, key, iteration);
    Id low = out.cast(Type::U32, counter);
    Id high = out.cast(Type::U32, shifted_right(counter, 32));
    high = out.binary(Op::Xor, high, mix(low));
    low = out.binary(Op::Add, low, mix(high));
    high = out.binary(Op::Xor, high, mix(low));
    return {low, high, out.local(Type::U32)};
  }

  Id draw() {
    const Id step =
        out.update(Op::Add, stream_.draws, out.integer(Type::I32, 0), word(kGoldenRatio));
    const Id first = mix(out.binary(Op::Add, stream_.low, step));
    return mix(out.binary(Op::Xor, first, stream_.high));
  }

  Id draw_bits(int width) {
    if (width <= 32) return shifted_right(draw(), 32 - width);
    const Id high = out.binary(Op::Shl, out.cast(Type::U64, draw()), out.integer(Type::U64, 32));
    const Id low = out.cast(Type::U64, draw());
    return shifted_right(out.binary(Op::Or, high, low), 64 - width);
  }

  Id random(Type type) {
    if (is_integer(type)) return out.cast(type, draw_bits(bit_width(type)));
    const int digits = type == Type::F16 ? 11 : type == Type::F32 ? 24 : 53;
    const Id bits = out.cast(digits > 32 ? Type::I64 : Type::I32, draw_bits(digits));
    const double unit = 1.0 / static_cast<double>(std::uint64_t{1} << digits);
    return out.binary(Op::Mul, out.cast(type, bits), out.real(type, unit));
  }

  Id iteration_number(Id loop) {
    Id number = out.integer(Type::U64, 0);
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) {
      const Id begin = out.cast(Type::U64, map(in.operand(loop, 2 * axis)));
      const Id end = out.cast(Type::U64, map(in.operand(loop, 2 * axis + 1)));
      const Id index = out.cast(Type::U64, map(Module::argument(loop, axis)));
      const Id rows = out.binary(Op::Mul, number, out.binary(Op::Sub, end, begin));
      number = out.binary(Op::Add, rows, out.binary(Op::Sub, index, begin));
    }
    return number;
  }

  // Sparse blocks are listed in activation order, which varies between runs. So hash the cell's
  // index instead of the iteration number.
  Id cell_number(Id listing) {
    constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
    Id number = out.integer(Type::U64, 0);
    for (std::size_t k = 1; k < in[listing].count; ++k) {
      const Id index = out.cast(Type::U64, map(in.result(listing, k)));
      const Id spread = out.binary(Op::Mul, number, out.constant({Type::U64, kOddMultiplier}));
      number = out.binary(Op::Add, spread, index);
    }
    return number;
  }

  void rewrite(Id id) override {
    if (is_in_drawing_loop_ && in.op(id) == Op::Load && in.buffer(in[id].ref).lists_cells) {
      copy(id);
      stream_ = open_stream(cell_number(id));
      return;
    }
    if (in.op(id) == Op::Random) return bind(id, random(in.type(id)));
    if (in.op(id) != Op::Parallel || !has_op(in, id, Op::Random)) return copy(id);
    const Values bounds = map(in.operands(id));
    bind_arguments(id, out.begin_parallel(bounds, in.block_size(id)), in.rank(id));
    const Stream serial = std::exchange(stream_, open_stream(iteration_number(id)));
    is_in_drawing_loop_ = true;
    rewrite_range(in.first_region(id));
    is_in_drawing_loop_ = false;
    stream_ = serial;
    out.end_loop();
  }

  std::int64_t streams_ = 0;
  Stream stream_{};
  bool is_in_drawing_loop_ = false;
};

}  // namespace

Module lower_random(const Module& module) { return LowerRandom(module).run(); }

}  // namespace taichi_like::codegen
