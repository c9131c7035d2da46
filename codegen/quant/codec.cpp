#include "codegen/quant/codec.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace taichi_like::codegen::quant {
namespace {

using namespace ir;

// With more digits, the roundings of f32 arithmetic could change a value that is stored again.
constexpr std::uint32_t kMostDigitsScaledInF32 = 21;

std::int64_t ones(std::uint32_t bits) {
  return bits >= 64 ? -1 : static_cast<std::int64_t>((std::uint64_t{1} << bits) - 1);
}

std::uint32_t magnitude_bits(const Member& member) {
  return member.bits - (member.is_signed ? 1 : 0);
}

// The IEEE format in which a quantised float is taken apart.
struct Carrier {
  Type real;
  Type bits;
  std::uint32_t mantissa_bits;
  std::int64_t bias;
};
constexpr Carrier kSingle{Type::F32, Type::U32, 23, 127};
constexpr Carrier kDouble{Type::F64, Type::U64, 52, 1023};

class Codec {
 public:
  Codec(Builder& b, std::span<const Member> members) : b_(b), members_(members) {}

  Id decode(std::size_t k, Id word) {
    const Member& member = members_[k];
    if (member.kind == Kind::kInteger) return b_.cast(member.compute, digits_of(member, word));
    if (member.kind == Kind::kFloat) return b_.cast(member.compute, decode_float(k, word));
    const Type real = scaling_type(member);
    const Id steps = b_.cast(real, digits_of(member, word));
    return b_.cast(member.compute, times(steps, member.scale));
  }

  Id encode(const std::map<std::size_t, Id>& values, Id word) {
    for (const auto& [k, value] : values) {
      const Member& member = members_[k];
      if (member.kind == Kind::kInteger) {
        word = insert(word, member.start, member.bits, value);
      } else if (member.kind == Kind::kFixed) {
        word = insert_saturated(member, steps_of(member, value), word);
      } else if (const auto group = group_of(k); group.size() == 1) {
        word = encode_alone(member, value, word);
      } else if (k == *std::ranges::find_if(group, [&](auto j) { return values.contains(j); })) {
        word = encode_group(group, values, word);
      }
    }
    return word;
  }

  Id combine(std::size_t k, Op op, Id operand, Id word) {
    const Member& member = members_[k];
    if (member.kind != Kind::kFixed || op != Op::Add)
      return encode({{k, b_.binary(op, decode(k, word), operand)}}, word);
    // A sum of whole steps is exact, so it does not depend on the order.
    const Id steps = steps_of(member, operand);
    const Id old = b_.cast(b_.type(steps), digits_of(member, word));
    return insert_saturated(member, b_.binary(Op::Add, old, steps), word);
  }

 private:
  Id apply(Op op, Id value, std::int64_t number) {
    return b_.binary(op, value, b_.integer(b_.type(value), number));
  }
  Id times(Id value, double factor) {
    return b_.binary(Op::Mul, value, b_.real(b_.type(value), factor));
  }
  Id unless(Id condition, Id value) {
    return b_.select(condition, b_.integer(b_.type(value), 0), value);
  }
  Id extract(Id word, std::uint32_t start, std::uint32_t bits) {
    return apply(Op::And, apply(Op::Shr, word, start), ones(bits));
  }
  Id insert(Id word, std::uint32_t start, std::uint32_t bits, Id value) {
    const Id own = apply(Op::Shl, apply(Op::And, b_.cast(b_.type(word), value), ones(bits)), start);
    const auto mask = static_cast<std::uint64_t>(ones(bits)) << start;
    return b_.binary(Op::Or, apply(Op::And, word, static_cast<std::int64_t>(~mask)), own);
  }

  // ---- Integers and fixed-point numbers.

  Id digits_of(const Member& member, Id word) {
    if (!member.is_signed) return extract(word, member.start, member.bits);
    const int width = bit_width(b_.type(word));
    const Id top = apply(Op::Shl, word, width - member.start - member.bits);
    return apply(Op::Shr, b_.cast(width == 64 ? Type::I64 : Type::I32, top), width - member.bits);
  }

  static Type scaling_type(const Member& member) {
    int exponent = 0;
    const bool is_exact = std::frexp(member.scale, &exponent) == 0.5;
    const bool fits =
        std::abs(exponent) < 64 && (is_exact || magnitude_bits(member) <= kMostDigitsScaledInF32);
    return fits && member.compute != Type::F64 ? Type::F32 : Type::F64;
  }

  // The nearest number of steps, in a type that also holds its sum with the member's digits.
  Id steps_of(const Member& member, Id value) {
    const Type real = scaling_type(member);
    const double limit = std::ldexp(1, static_cast<int>(member.bits));
    Id steps = b_.unary(Op::Round, times(b_.cast(real, value), 1 / member.scale));
    steps = b_.binary(Op::Min, steps, b_.real(real, limit));
    steps = b_.binary(Op::Max, steps, b_.real(real, -limit));
    return b_.cast(member.bits <= 30 ? Type::I32 : Type::I64, steps);
  }

  Id insert_saturated(const Member& member, Id steps, Id word) {
    const std::int64_t highest = ones(magnitude_bits(member));
    steps = apply(Op::Max, apply(Op::Min, steps, highest), member.is_signed ? -highest - 1 : 0);
    return insert(word, member.start, member.bits, steps);
  }

  // ---- Floats. An exponent of 0 means zero. A float alone has a hidden leading digit, as in IEEE.

  std::vector<std::size_t> group_of(std::size_t k) const {
    std::vector<std::size_t> group;
    for (std::size_t j = 0; j < members_.size(); ++j) {
      if (members_[j].kind == Kind::kFloat &&
          members_[j].exponent_start == members_[k].exponent_start)
        group.push_back(j);
    }
    return group;
  }

  // The members of a group have one compute type.
  static Carrier carrier_of(const Member& member) {
    return member.compute == Type::F64 ? kDouble : kSingle;
  }
  // The carrier's exponent field minus the member's, for the same power of two.
  static std::int64_t rebias(const Member& member) {
    return carrier_of(member).bias - ones(member.exponent_bits - 1);
  }

  struct Split {
    Id is_negative;
    Id magnitude;  // the carrier's bits; zero for a negative value in an unsigned member
  };

  Split split(const Member& member, Id value) {
    const Carrier carrier = carrier_of(member);
    const Id bits = b_.bit_cast(carrier.bits, b_.cast(carrier.real, value));
    const int sign = bit_width(carrier.bits) - 1;
    const Id is_negative = b_.cast(Type::U1, apply(Op::Shr, bits, sign));
    const Id magnitude = apply(Op::And, bits, ones(sign));
    return {is_negative, member.is_signed ? magnitude : unless(is_negative, magnitude)};
  }

  Id insert_signed(const Member& member, Id is_negative, Id digits, Id word) {
    const std::uint32_t bits = magnitude_bits(member);
    word = insert(word, member.start, bits, digits);
    if (!member.is_signed) return word;
    // Zero has no sign, so that it leaves a word of zeros.
    const Id sign = b_.binary(Op::And, is_negative, b_.cast(Type::U1, digits));
    return insert(word, member.start + bits, 1, sign);
  }

  Id decode_float(std::size_t k, Id word) {
    const Member& member = members_[k];
    const Carrier carrier = carrier_of(member);
    const std::uint32_t bits = magnitude_bits(member);
    const Id digits = b_.cast(carrier.bits, extract(word, member.start, bits));
    const Id exponent =
        b_.cast(carrier.bits, extract(word, member.exponent_start, member.exponent_bits));
    const Id power =
        apply(Op::Shl, apply(Op::Add, exponent, rebias(member)), carrier.mantissa_bits);
    Id magnitude = kNoId;
    if (group_of(k).size() == 1) {
      magnitude = b_.binary(Op::Or, power, apply(Op::Shl, digits, carrier.mantissa_bits - bits));
      magnitude = unless(apply(Op::Eq, exponent, 0), magnitude);
    } else {
      const Id fraction =
          times(b_.cast(carrier.real, digits), std::ldexp(1, 1 - static_cast<int>(bits)));
      magnitude =
          b_.bit_cast(carrier.bits, b_.binary(Op::Mul, fraction, b_.bit_cast(carrier.real, power)));
    }
    if (!member.is_signed) return b_.bit_cast(carrier.real, magnitude);
    const Id sign = b_.cast(carrier.bits, extract(word, member.start + bits, 1));
    const Id top = apply(Op::Shl, sign, bit_width(carrier.bits) - 1);
    return b_.bit_cast(carrier.real, b_.binary(Op::Or, magnitude, top));
  }

  // The exponent and the mantissa are rounded as one integer, so a carry raises the exponent.
  Id encode_alone(const Member& member, Id value, Id word) {
    const std::uint32_t bits = magnitude_bits(member);
    const std::uint32_t dropped = carrier_of(member).mantissa_bits - bits;
    const auto [is_negative, magnitude] = split(member, value);
    const Id rounded =
        apply(Op::Shr, apply(Op::Add, magnitude, (std::int64_t{1} << dropped) / 2), dropped);
    const Id vanishes = apply(Op::Lt, rounded, (rebias(member) + 1) << bits);
    const Id code = unless(vanishes, apply(Op::Min, apply(Op::Sub, rounded, rebias(member) << bits),
                                           ones(member.exponent_bits + bits)));
    word = insert_signed(member, is_negative, code, word);
    return insert(word, member.exponent_start, member.exponent_bits, apply(Op::Shr, code, bits));
  }

  // The largest member sets the exponent.
  Id encode_group(const std::vector<std::size_t>& group, const std::map<std::size_t, Id>& values,
                  Id word) {
    const Member& first = members_[group.front()];
    const Carrier carrier = carrier_of(first);
    std::vector<Split> parts;
    Id largest = b_.integer(carrier.bits, 0);
    for (const std::size_t k : group) {
      parts.push_back(
          split(members_[k], values.contains(k) ? values.at(k) : decode_float(k, word)));
      largest = b_.binary(Op::Max, largest, parts.back().magnitude);
    }
    const std::int64_t lowest = rebias(first);
    const std::int64_t highest = std::min(lowest + ones(first.exponent_bits), 2 * carrier.bias);
    const Id biased = apply(Op::Shr, largest, carrier.mantissa_bits);
    const Id vanishes = apply(Op::Le, biased, lowest);
    const Id exponent = apply(Op::Max, apply(Op::Min, biased, highest), lowest + 1);
    // Twice the reciprocal of the power of two, since the reciprocal itself may be denormal.
    const Id inverse =
        b_.binary(Op::Sub, b_.integer(carrier.bits, (2 * carrier.bias) + 1), exponent);
    const Id factor = b_.bit_cast(carrier.real, apply(Op::Shl, inverse, carrier.mantissa_bits));
    for (std::size_t j = 0; j < group.size(); ++j) {
      const Member& member = members_[group[j]];
      const std::uint32_t bits = magnitude_bits(member);
      Id digits = b_.binary(Op::Mul, b_.bit_cast(carrier.real, parts[j].magnitude), factor);
      digits = b_.unary(Op::Round, times(digits, std::ldexp(1, static_cast<int>(bits) - 2)));
      digits = b_.binary(Op::Min, digits, b_.real(carrier.real, static_cast<double>(ones(bits))));
      word = insert_signed(member, parts[j].is_negative,
                           unless(vanishes, b_.cast(carrier.bits, digits)), word);
    }
    return insert(word, first.exponent_start, first.exponent_bits,
                  unless(vanishes, apply(Op::Sub, exponent, lowest)));
  }

  Builder& b_;
  std::span<const Member> members_;
};

}  // namespace

Id decode(Builder& b, std::span<const Member> members, std::size_t member, Id word) {
  return Codec(b, members).decode(member, word);
}

Id encode(Builder& b, std::span<const Member> members, const std::map<std::size_t, Id>& values,
          Id word) {
  return Codec(b, members).encode(values, word);
}

Id combine(Builder& b, std::span<const Member> members, std::size_t member, Op combine, Id operand,
           Id word) {
  return Codec(b, members).combine(member, combine, operand, word);
}

}  // namespace taichi_like::codegen::quant
