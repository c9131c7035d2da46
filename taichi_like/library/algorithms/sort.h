// A stable radix sort from the lowest digit up. Each pass counts the digits in each chunk, sums the
// counts, and moves the items to their places.
#pragma once

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

// The items of one GPU block, and the fewest that a CPU thread takes.
inline constexpr int kSortTile = 3072;
inline constexpr int kFewestInCpuChunk = 1 << 14;
// On a GPU, each thread of a block looks after one digit.
inline constexpr int kGpuDigitBits = 8;

// The two parallel loops of one pass. A chunk is a GPU's tile, or the share of one CPU thread.
struct DigitPass {
  std::function<Expr(const Expr& index)> key;
  Array starts;  // an entry for each digit of each chunk, and one more
  Expr length;
  Expr chunks;
  Expr shift;
  int bits;
  bool is_summed = true;  // otherwise `move` adds up the counts itself, on a GPU

  // Writes the counts to `starts`, from entry 1 on, and zero to entry 0.
  void count() const;
  // Calls `put` once for each item, with the place that the summed `starts` give it.
  using Put = std::function<void(const Expr& place, const Expr& key, const Expr& source)>;
  void move(const Put& put) const;
};

// Sorts scalar keys that differ only in so many of their lowest bits. NaNs come last, and -0 equals
// 0. `values` holds at most one list, which must not overlap the keys.
void sort_by_low_bits(Library& library, const Items& keys, const std::vector<Items>& values,
                      int bits);

// Sorts the keys, and reorders any number of lists with them. The keys may lie in one of those.
void sort(Library& library, const Items& keys, const std::vector<Items>& values);

// Puts item `order[i]` of each list at index i. The lists may overlap, and have further axes.
void reorder(Library& library, const Items& order, const std::vector<Items>& lists);

}  // namespace taichi_like::detail::library
