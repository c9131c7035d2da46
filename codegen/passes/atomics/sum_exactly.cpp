// Integer sums do not depend on their order. So each float is added as a fixed-point number that
// spans its type's whole range, 32 bits to a limb, and the limbs are rounded once, after the loop.
// The upper half of a limb takes the carries of 2^31 additions.
#include "codegen/passes/atomics/sum_exactly.h"

#include <limits>
#include <set>

#include "codegen/analysis/contention.h"
#include "codegen/analysis/index_tests.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kLimbBits = 32;
constexpr std::int64_t kLimbMask = (std::int64_t{1} << kLimbBits) - 1;
constexpr std::int64_t kMaxFieldLimbs = 2048;  // so that they fit a GPU block's table of sums

// A finite number is significand * 2^(max(exponent, 1) + lift - bias).
struct Format {
  Type real;
  Type word;
  std::int64_t fraction_bits;
  std::int64_t top_exponent;
  std::int64_t lift;  // makes the bias even
  std::int64_t bias;
  std::int64_t pieces;  // the most limbs that one significand spans

  // The last limb counts +inf in its lower half and -inf in its upper. A NaN counts as both.
  std::int64_t last_limb() const { return ((top_exponent - 1 + lift) / kLimbBits) + pieces; }
};

Format format_of(Type type) {
  return type == Type::F64 ? Format{Type::F64, Type::I64, 52, 2047, 1, 1076, 3}
                           : Format{Type::F32, Type::I32, 23, 255, 0, 150, 2};
}

class SumExactly : public Rewriter {
 public:
  SumExactly(const Module& module, const SumFilter& is_wanted,
             std::map<BufferId, BufferId>& accumulators)
      : Rewriter(module), uses_(module), is_wanted_(is_wanted), accumulators_(accumulators) {}

 private:
  void rewrite(Id id) override {
    if (sums_.contains(id)) return add_to_limbs(id);
    if (in.op(id) != Op::Parallel) return copy(id);
    std::set<BufferId> targets;
    for (const auto& [atomic, kind] : find_contention(in, uses_, id)) {
      if (kind != Contention::Kind::UnobservedSum || !is_wanted_(id, in.buffer(in[atomic].ref)))
        continue;
      sums_.insert(atomic);
      targets.insert(in[atomic].ref);
    }
    for (const BufferId target : targets) clear_limbs(target);
    copy(id);
    out.set_location(in[id].location);
    for (const BufferId target : targets) apply_limbs(target);
  }

  Id number(std::int64_t value) { return out.integer(Type::I64, value); }
  Id with(Op op, Id left, std::int64_t right) { return out.binary(op, left, number(right)); }
  Id first_component() { return out.integer(Type::I32, 0); }

  BufferId limbs_of(BufferId target) {
    if (const auto known = accumulators_.find(target); known != accumulators_.end())
      return known->second;
    const Buffer& of = in.buffer(target);
    std::int64_t count = limbs_for(of.type) * of.components;
    for (const std::int64_t length : of.shape) count *= length;
    const bool is_small = of.kind != BufferKind::Array && count <= kMaxFieldLimbs;
    Buffer limbs = is_small ? dense_field(Type::I64, {count}) : array(Type::I64, 1);
    limbs.index_type = Type::I64;
    limbs.name = of.name;
    limbs.trusted = true;
    return accumulators_[target] = out.add_buffer(limbs);
  }

  Id length(BufferId buffer, std::uint32_t axis) {
    return out.cast(Type::I64, out.extent(buffer, axis));
  }

  std::int64_t origin(BufferId buffer, std::uint32_t axis) const {
    return origin_of(in.buffer(buffer), axis);
  }

  Id first_limb(BufferId target, Ids indices, Id component) {
    Id place = number(0);
    for (std::uint32_t axis = 0; axis < indices.size(); ++axis) {
      const Id index = with(Op::Sub, out.cast(Type::I64, indices[axis]), origin(target, axis));
      place = out.binary(Op::Add, out.binary(Op::Mul, place, length(target, axis)), index);
    }
    place = out.binary(Op::Add, with(Op::Mul, place, in.buffer(target).components), component);
    return with(Op::Mul, place, limbs_for(in.buffer(target).type));
  }

  void clear_limbs(BufferId target) {
    const BufferId limbs = limbs_of(target);
    const Id loop = out.begin_parallel(Values{number(0), length(limbs, 0)});
    out.store(limbs, Values{Builder::argument(loop, 0)}, first_component(), Values{number(0)});
    out.end_loop();
  }

  void add_to_limbs(Id atomic) {
    const Access access = in.access(atomic);
    const BufferId limbs = limbs_of(access.buffer);
    const Format format = format_of(in.buffer(access.buffer).type);
    const Id component = out.cast(Type::I64, map(access.component));
    const Values indices = map(access.indices);
    const Id first = first_limb(access.buffer, indices, component);
    const Id inside = in.buffer(access.buffer).trusted ? out.boolean(true)
                                                       : is_inside(out, access.buffer, indices);
    check_write(out, access.buffer, indices, inside);
    out.begin_if(inside);
    for (std::uint32_t k = 0; k < access.count; ++k) {
      add_scalar(limbs, with(Op::Add, first, k * limbs_for(format.real)), format,
                 out.cast(format.real, map(access.values[k])));
    }
    out.end_if();
  }

  void add_scalar(BufferId limbs, Id first, const Format& format, Id value) {
    const std::int64_t hidden_bit = std::int64_t{1} << format.fraction_bits;
    const Id bits = out.cast(Type::I64, out.bit_cast(format.word, value));
    const Id negative = with(Op::Lt, bits, 0);
    const Id fraction = with(Op::And, bits, hidden_bit - 1);
    const Id exponent =
        with(Op::And, with(Op::Shr, bits, format.fraction_bits), format.top_exponent);
    const Id significand =
        out.select(with(Op::Eq, exponent, 0), fraction, with(Op::Or, fraction, hidden_bit));
    const Id position = with(Op::Add, with(Op::Max, exponent, 1), format.lift);
    const Id shift = with(Op::And, position, kLimbBits - 1);
    const Id above =
        out.binary(Op::Shr, significand, out.binary(Op::Sub, number(kLimbBits), shift));
    const Values pieces{out.binary(Op::Shl, significand, shift), above,
                        with(Op::Shr, above, kLimbBits)};

    const Id is_special = with(Op::Eq, exponent, format.top_exponent);
    const Id counts = out.select(with(Op::Ne, fraction, 0), number(kLimbMask + 2),
                                 out.select(negative, number(kLimbMask + 1), number(1)));
    for (std::int64_t k = 0; k < format.pieces; ++k) {
      const Id piece = with(Op::And, pieces[k], kLimbMask);
      const Id amount = out.select(is_special, k == 0 ? counts : number(0),
                                   out.select(negative, out.unary(Op::Neg, piece), piece));
      const Id limb = out.select(is_special, number(format.last_limb()),
                                 with(Op::Add, with(Op::Shr, position, 5), k));
      out.atomic(Op::Add, limbs, Values{out.binary(Op::Add, first, limb)}, first_component(),
                 Values{amount});
    }
  }

  Id total_of(BufferId limbs, Id first, const Format& format) {
    const auto limb = [&](Id k) {
      return out.load(limbs, Values{out.binary(Op::Add, first, k)}, first_component(), 1).front();
    };
    const auto real = [&](double value) { return out.real(Type::F64, value); };
    const Id last = number(format.last_limb());
    const Id loop = out.begin_for(Values{number(0), last}, Values{real(0)});
    const Id k = Builder::argument(loop, 0);
    // Scale in two steps, since the weight of the lowest limb is not a normal f64.
    const Id power = with(Op::Add, with(Op::Mul, k, kLimbBits / 2), 1023 - (format.bias / 2));
    const Id half = out.bit_cast(Type::F64, with(Op::Shl, power, 52));
    const Id part =
        out.binary(Op::Mul, out.binary(Op::Mul, out.cast(Type::F64, limb(k)), half), half);
    const Id finite =
        out.end_loop(Values{out.binary(Op::Add, Builder::argument(loop, 1), part)}).front();

    using Limits = std::numeric_limits<double>;
    const Id counts = limb(last);
    const Id rises = with(Op::Ne, with(Op::And, counts, kLimbMask), 0);
    const Id falls = with(Op::Ne, with(Op::Shr, counts, kLimbBits), 0);
    return out.select(rises, out.select(falls, real(Limits::quiet_NaN()), real(Limits::infinity())),
                      out.select(falls, real(-Limits::infinity()), finite));
  }

  void apply_limbs(BufferId target) {
    const Buffer& buffer = in.buffer(target);
    Values bounds;
    for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
      bounds.push_back(number(origin(target, axis)));
      bounds.push_back(with(Op::Add, length(target, axis), origin(target, axis)));
    }
    const Id loop = out.begin_parallel(bounds.empty() ? Values{number(0), number(1)} : bounds);
    Values indices;
    for (std::uint32_t axis = 0; axis < buffer.rank; ++axis)
      indices.push_back(Builder::argument(loop, axis));
    const Id component =
        Builder::argument(out.begin_for(Values{number(0), number(buffer.components)}), 0);
    const Id total =
        total_of(limbs_of(target), first_limb(target, indices, component), format_of(buffer.type));
    out.begin_if(with(Op::Ne, out.bit_cast(Type::I64, total), 0));
    const Id old = out.cast(Type::F64, out.load(target, indices, component, 1).front());
    out.store(target, indices, component,
              Values{out.cast(buffer.type, out.binary(Op::Add, old, total))});
    out.end_if();
    out.end_loop();
    out.end_loop();
  }

  Uses uses_;
  const SumFilter& is_wanted_;
  std::map<BufferId, BufferId>& accumulators_;
  std::set<Id> sums_;
};

}  // namespace

std::int64_t limbs_for(Type type) { return format_of(type).last_limb() + 1; }

Module sum_exactly(const Module& module, const SumFilter& is_wanted,
                   std::map<BufferId, BufferId>& accumulators) {
  return SumExactly(module, is_wanted, accumulators).run();
}

}  // namespace taichi_like::codegen
