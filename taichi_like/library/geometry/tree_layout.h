// How a Tree's nodes are stored.
#pragma once

#include <limits>

#include "taichi_like/library/script.h"

namespace taichi_like::detail::library {

inline constexpr int kWidth = 4;  // children of a node, and items of a leaf
inline constexpr int kLinkRow = 6;
inline constexpr int kStartRow = 7;  // the first node of each child's subtree
inline constexpr int kNodeRows = 8;
inline constexpr int kDipoleRows = 7;
// Codes and places have 76 bits, and a wide node takes two.
inline constexpr int kMostLevels = 38;
inline constexpr int kRoot = 0;  // places in the header
inline constexpr int kNodeCount = 1;

// A link is a node's number, a negative code for a leaf, or this.
inline constexpr int kNoLink = std::numeric_limits<int>::min();

inline Expr leaf_link(const Expr& first, const Expr& count) {
  return ~(first * kWidth + count - 1);
}
inline Expr first_of_leaf(const Expr& link) { return ~link >> 2; }
inline Expr end_of_leaf(const Expr& link) { return first_of_leaf(link) + (~link & 3) + 1; }

// Integers lie among the planes, so that a node of f32 is one cache line of a GPU.
inline Expr as_real(const Expr& integers, Type real) {
  return integers.to(real == Type::F64 ? Type::I64 : Type::I32).bits(real);
}

inline Expr as_integers(const Expr& reals) {
  return reals.bits(reals.type() == Type::F64 ? Type::I64 : Type::I32).to(Type::I32);
}

}  // namespace taichi_like::detail::library
