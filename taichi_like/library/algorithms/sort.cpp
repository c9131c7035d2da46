#include "taichi_like/library/algorithms/sort.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "taichi_like/library/algorithms/scan.h"

namespace taichi_like::detail::library {
namespace {

using ir::SimtKind;

constexpr int kCpuDigitBits = 11;
constexpr int kItems = kSortTile / kThreads;
// Up to so many, each tile adds up the counts sooner than three more launches would.
constexpr int kMostUnsummedTiles = 64;
constexpr int kWarp = 32;
constexpr int kWarps = kThreads / kWarp;

// An unsigned integer that sorts as the key does.
Expr in_order(const Expr& key) {
  const int width = ir::bit_width(key.type());
  const Type wide = width == 64 ? Type::U64 : Type::U32;
  if (!ir::is_float(key.type()) && !ir::is_signed(key.type())) return key.to(wide);
  const Expr bits = key.bits(width == 8 ? Type::U8 : width == 16 ? Type::U16 : wide).to(wide);
  const Expr sign = Expr(1).to(wide) << (width - 1);
  if (!ir::is_float(key.type())) return bits ^ sign;
  const Expr last = sign * 2 - 1;
  const auto infinity = ir::Constant::of_float(key.type(), std::numeric_limits<double>::infinity());
  const Expr is_nan = (bits & (sign - 1)) > static_cast<std::int64_t>(infinity.bits);
  return select(is_nan, last, select(bits > sign, bits ^ last, bits | sign));
}

Expr digit_of(const DigitPass& pass, const Expr& key) {
  return ((in_order(key) >> pass.shift) & ((1 << pass.bits) - 1)).to(Type::I32);
}

void for_items_of(const DigitPass& pass, const Expr& chunk, const IndexedBody& body) {
  const Expr size = (pass.length - 1) / pass.chunks + 1;
  serial_for(chunk * size, min((chunk + 1) * size, pass.length), body);
}

void count_chunk(const DigitPass& pass, const Expr& chunk) {
  const Ref counts = zeroed(Type::I32, 1 << pass.bits);
  for_items_of(pass, chunk, [&](const Expr& i) { counts[digit_of(pass, pass.key(i))] += 1; });
  serial_for(0, 1 << pass.bits, [&](const Expr& digit) {
    pass.starts[digit * pass.chunks + chunk + 1] = counts[digit];
  });
}

void move_chunk(const DigitPass& pass, const Expr& chunk, const DigitPass::Put& put) {
  const Ref places = zeroed(Type::I32, 1 << pass.bits);
  serial_for(0, 1 << pass.bits,
             [&](const Expr& digit) { places[digit] = pass.starts[digit * pass.chunks + chunk]; });
  for_items_of(pass, chunk, [&](const Expr& i) {
    const Expr key = pass.key(i);
    const Ref next = places[digit_of(pass, key)];
    const Expr place = next;
    next = place + 1;
    put(place, key, i);
  });
}

// Loads all of a thread's keys at once, so that their latencies overlap.
Expr keys_from(const DigitPass& pass, const Expr& first, int step) {
  return vector_of(kItems, [&](int k) { return pass.key(min(first + k * step, pass.length - 1)); });
}

void count_tile(const DigitPass& pass, const Expr& tile, const Expr& thread) {
  const Expr first = tile * kSortTile + thread;
  const Expr held = keys_from(pass, first, kThreads);
  const Array counts = shared(Type::I32, {kThreads});
  counts[thread] = 0;
  simt(SimtKind::BlockSync);
  for (int k = 0; k < kItems; ++k) {
    if_(first + k * kThreads < pass.length,
        [&] { counts[digit_of(pass, held[k])].atomic(ir::Op::Add, 1); });
  }
  simt(SimtKind::BlockSync);
  pass.starts[thread * pass.chunks + tile + 1] = counts[thread];
}

// Counts the warp's items with this digit so far: in earlier calls, and in lower lanes.
Expr rank_in_warp(const Expr& digit, const Array& seen, const Expr& thread) {
  Expr peers = Expr(-1).to(Type::I32);
  for (int bit = 0; bit < kGpuDigitBits; ++bit) {
    const Expr is_set = (digit >> bit) & 1;
    const Expr voters = simt(SimtKind::Ballot, {-1, is_set});
    peers = peers & select(is_set, voters, ~voters);
  }
  const Expr ahead = count_bits(peers & ((1 << (thread % kWarp)) - 1));
  const Ref total = seen[join({thread / kWarp, digit})];
  const Expr rank = total + ahead;
  simt(SimtKind::WarpSync, {-1});
  if_(equal(ahead, 0), [&] { total = rank + count_bits(peers); });
  simt(SimtKind::WarpSync, {-1});
  return rank;
}

// The place of the tile's first item with the digit `thread`.
Expr first_place(const DigitPass& pass, const Expr& tile, const Expr& thread) {
  if (pass.is_summed) return pass.starts[thread * pass.chunks + tile].get().to(Type::I32);
  const Ref earlier = var(0);
  const Ref total = var(0);
  serial_for(0, pass.chunks, [&](const Expr& other) {
    const Expr count = pass.starts[thread * pass.chunks + other + 1];
    earlier += select(other < tile, count, 0);
    total += count;
  });
  return sum_of_earlier_threads(total, thread) + earlier;
}

// A tile is sorted in shared memory first, so that equal digits are written side by side.
void move_tile(const DigitPass& pass, const Expr& tile, const Expr& thread,
               const DigitPass::Put& put) {
  const Expr begin = tile * kSortTile;
  const Expr first = thread / kWarp * (kWarp * kItems) + thread % kWarp;
  const Expr held = keys_from(pass, begin + first, kWarp);
  // What lies past the end takes the highest digit, and so stays at the end.
  const Expr digits = vector_of(kItems, [&](int k) {
    return select(begin + first + kWarp * k < pass.length, digit_of(pass, held[k]), kThreads - 1);
  });
  const Array seen = shared(Type::I32, {kWarps, kThreads});
  for (int w = 0; w < kWarps; ++w) seen[join({w, thread})] = 0;
  simt(SimtKind::BlockSync);
  const Expr ranks =
      vector_of(kItems, [&](int k) { return rank_in_warp(digits[k], seen, thread); });
  simt(SimtKind::BlockSync);

  // Here each thread looks after one digit.
  const Expr counts = vector_of(kWarps, [&](int w) { return seen[join({w, thread})].get(); });
  Expr start = sum_of_earlier_threads(fold(ir::Op::Add, counts), thread);
  const Array distances = shared(Type::I32, {kThreads});
  distances[thread] = first_place(pass, tile, thread) - start;
  for (int w = 0; w < kWarps; ++w) {
    seen[join({w, thread})] = start;
    start = start + counts[w];
  }
  simt(SimtKind::BlockSync);

  const Array staged = shared(held.type(), {kSortTile});
  const Array sources = shared(Type::U16, {kSortTile});
  for (int k = 0; k < kItems; ++k) {
    const Expr at = seen[join({thread / kWarp, digits[k]})] + ranks[k];
    staged[at] = held[k];
    sources[at] = first + kWarp * k;
  }
  simt(SimtKind::BlockSync);
  for (int k = 0; k < kItems; ++k) {
    const Expr at = thread + k * kThreads;
    if_(begin + at < pass.length, [&] {
      const Expr key = staged[at];
      put(at + distances[digit_of(pass, key)], key, begin + sources[at].get().to(Type::I32));
    });
  }
}

DigitPass pass_over(const Array& keys, const Array& starts, const Expr& shift, int bits) {
  const auto key = [=](const Expr& i) { return keys[i].get(); };
  return {key, starts, keys.extent(), (starts.extent() - 1) >> bits, shift, bits};
}

// The addresses of a list's lowest and highest bytes.
std::pair<std::intptr_t, std::intptr_t> reach_of(const Items& list) {
  const auto size = static_cast<std::intptr_t>(ir::byte_size(list.type));
  auto low = reinterpret_cast<std::intptr_t>(list.view.data);
  auto high = low + size - 1;
  for (const std::int64_t step :
       {list.view.strides[0] * (list.length() - 1), list.view.row_stride * (list.element.rows - 1),
        list.view.column_stride * (list.element.columns - 1)})
    (step < 0 ? low : high) += step * size;
  return {low, high};
}

bool are_apart(const Items& a, const Items& b) {
  return reach_of(a).second < reach_of(b).first || reach_of(b).second < reach_of(a).first;
}

}  // namespace

void DigitPass::count() const {
  const auto body = [&](const Expr& t) {
    on_gpu() ? count_tile(*this, t / kThreads, t % kThreads) : count_chunk(*this, t);
    if_(equal(t, 0), [&] { starts[0] = 0; });
  };
  on_gpu() ? parallel_for(chunks * kThreads, body, kThreads) : parallel_for(chunks, body);
}

void DigitPass::move(const Put& put) const {
  if (!on_gpu()) return parallel_for(chunks, [&](const Expr& c) { move_chunk(*this, c, put); });
  const auto body = [&](const Expr& t) { move_tile(*this, t / kThreads, t % kThreads, put); };
  parallel_for(chunks * kThreads, body, kThreads);
}

void sort_by_low_bits(Library& library, const Items& keys, const std::vector<Items>& values,
                      int bits) {
  const std::int64_t length = keys.length();
  if (length < 2) return;
  const int step = library.on_gpu() ? kGpuDigitBits : kCpuDigitBits;
  const std::int64_t chunks =
      library.on_gpu()
          ? chunks_of(length, kSortTile)
          : std::min<std::int64_t>(chunks_of(length, kFewestInCpuChunk), library.cpu_threads());
  const Items starts = library.temporary(Type::I32, (chunks << step) + 1);

  std::vector own{keys};
  own.insert(own.end(), values.begin(), values.end());
  const auto spare = [&] {
    std::vector<Items> lists;
    lists.reserve(own.size());
    for (const Items& list : own) lists.push_back(library.temporary_like(list.first(length)));
    return lists;
  };
  const auto count = [](const Array& items, const Array& counts, const Expr& shift, int width) {
    pass_over(items, counts, shift, width).count();
  };
  const auto move = [](const std::vector<Array>& from, const std::vector<Array>& to,
                       const Array& sums, const Expr& shift, int width, int is_summed) {
    DigitPass pass = pass_over(from[0], sums, shift, width);
    pass.is_summed = is_summed != 0;
    pass.move([&](const Expr& place, const Expr& key, const Expr& source) {
      to[0][place] = key;
      if (from.size() > 1) to[1][place] = from[1][source];
    });
  };
  // The last pass writes the caller's lists, so an odd number of passes needs a second spare.
  const int passes = std::max<int>(static_cast<int>(chunks_of(bits, step)), 2);
  const std::vector<Items> other = spare();
  const bool sums = !library.on_gpu() || chunks > kMostUnsummedTiles;
  std::vector<Items> source = own;
  for (int pass = 0; pass < passes; ++pass) {
    const bool writes_own = (passes - pass) % 2 == 1;
    const std::vector<Items> target = !writes_own ? other : pass == 0 ? spare() : own;
    library.run("count_digits", count, source[0], starts, pass * step, Static(step));
    if (sums) prefix_sum(library, starts);
    library.run("move_by_digit", move, source, target, starts, pass * step, Static(step),
                Static(sums));
    source = target;
  }
}

void sort(Library& library, const Items& keys, const std::vector<Items>& values) {
  for (const Items& list : values) {
    if (list.length() == keys.length()) continue;
    throw BadArgument(fmt::format("there are {} keys and {} values: give one value for each key",
                                  keys.length(), list.length()));
  }
  if (keys.length() < 2) return;
  const int bits = ir::bit_width(keys.type);
  if (values.empty() || (values.size() == 1 && values[0].rank == 1 && are_apart(keys, values[0])))
    return sort_by_low_bits(library, keys, values, bits);
  const Items sorted = library.temporary_like(keys);
  const Items order = library.temporary(Type::I32, keys.length());
  const auto number = [](const Array& given, const Array& copy, const Array& indices) {
    parallel_for(given.extent(), [&](const Expr& i) {
      copy[i] = given[i];
      indices[i] = i;
    });
  };
  library.run("number_keys", number, keys, sorted, order);
  sort_by_low_bits(library, sorted, {order}, bits);
  reorder(library, order, values);
  library.copy(sorted, keys);
}

void reorder(Library& library, const Items& order, const std::vector<Items>& lists) {
  const auto gather = [](const Array& source, const Array& indices, const Array& copy, int rank) {
    copy.for_each([&](const Expr& at) {
      copy[at] = source[vector_of(
          rank, [&](int axis) { return axis == 0 ? indices[at[0]].get() : at[axis]; })];
    });
  };
  std::vector<Items> copies;
  for (const Items& list : lists) {
    copies.push_back(library.temporary_like(list.first(order.length())));
    library.run("gather", gather, list, order, copies.back(), Static(list.rank));
  }
  for (std::size_t k = 0; k < lists.size(); ++k)
    library.copy(copies[k], lists[k].first(order.length()));
}

}  // namespace taichi_like::detail::library
