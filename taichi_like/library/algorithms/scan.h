// Parallel prefix sums: each chunk is scanned on its own, and then the chunks' totals are.
#pragma once

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

// The size of a GPU block in scans and sorts.
inline constexpr int kThreads = 256;

// Whether the CPU scans so many items faster in parallel.
bool is_worth_threads(const Library& library, std::int64_t length);

// The sum of `value` over the threads before this one, in a block of kThreads.
Expr sum_of_earlier_threads(const Expr& value, const Expr& thread);

// Replaces each number by the sum of those up to and including it.
void prefix_sum(Library& library, const Items& values);

}  // namespace taichi_like::detail::library
