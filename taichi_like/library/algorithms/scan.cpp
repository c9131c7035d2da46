#include "taichi_like/library/algorithms/scan.h"

namespace taichi_like::detail::library {
namespace {

// For each GPU thread. It is odd, so that neighbouring threads use different memory banks.
constexpr int kItems = 11;
constexpr int kTile = kThreads * kItems;
constexpr int kCpuChunk = 256;
// The parallel scan passes over memory twice, so it wins only with several threads.
constexpr int kFewestCpuThreads = 4;
constexpr int kFewestCpuItems = 1 << 19;

void sync() { simt(ir::SimtKind::BlockSync); }

void sum_tiles(const Array& values, const Array& totals) {
  const auto body = [&](const Expr& t) {
    const Expr tile = t / kThreads;
    const Expr thread = t % kThreads;
    const Ref own = var(Expr(0).to(values.type()));
    for (int k = 0; k < kItems; ++k) {
      const Expr i = tile * kTile + k * kThreads + thread;
      if_(i < values.extent(), [&] { own += values[i]; });
    }
    const Expr before = sum_of_earlier_threads(own, thread);
    if_(equal(thread, kThreads - 1), [&] { totals[tile] = before + own; });
  };
  parallel_for(totals.extent() * kThreads, body, kThreads);
}

void scan_tile(const Array& values, const Array& totals, const Expr& tile, const Expr& thread) {
  const Array staged = shared(values.type(), {kTile});
  for (int k = 0; k < kItems; ++k) {
    const Expr i = tile * kTile + k * kThreads + thread;
    const Ref item = var(Expr(0).to(values.type()));
    if_(i < values.extent(), [&] { item = values[i]; });
    staged[k * kThreads + thread] = item;
  }
  sync();
  std::vector<Expr> own{staged[thread * kItems]};
  for (int k = 1; k < kItems; ++k) own.push_back(own.back() + staged[thread * kItems + k]);
  const Ref before = var(sum_of_earlier_threads(own.back(), thread));
  if_(tile > 0, [&] { before += totals[tile - 1]; });
  for (int k = 0; k < kItems; ++k) staged[thread * kItems + k] = before + own[k];
  sync();
  for (int k = 0; k < kItems; ++k) {
    const Expr i = tile * kTile + k * kThreads + thread;
    if_(i < values.extent(), [&] { values[i] = staged[k * kThreads + thread]; });
  }
}

void scan_on_gpu(Library& library, const Items& values) {
  const Items totals = library.temporary(values.type, chunks_of(values.length(), kTile));
  if (totals.length() > 1) {
    library.run("sum_tiles", kernel_of<sum_tiles>, values, totals);
    scan_on_gpu(library, totals);
  }
  const auto write = [](const Array& items, const Array& sums) {
    const auto body = [&](const Expr& t) { scan_tile(items, sums, t / kThreads, t % kThreads); };
    parallel_for(sums.extent() * kThreads, body, kThreads);
  };
  library.run("scan_tiles", write, values, totals);
}

Expr scan_range(const Array& values, const Expr& begin, const Expr& end, const Expr& start) {
  const Ref total = var(start.to(values.type()));
  serial_for(begin, end, [&](const Expr& i) {
    total += values[i];
    values[i] = total;
  });
  return total;
}

}  // namespace

bool is_worth_threads(const Library& library, std::int64_t length) {
  return length >= kFewestCpuItems && library.cpu_threads() >= kFewestCpuThreads;
}

Expr sum_of_earlier_threads(const Expr& value, const Expr& thread) {
  const Array sums = shared(value.type(), {2, kThreads});
  sums[join({0, thread})] = value;
  for (int step = 0; 1 << step < kThreads; ++step) {
    sync();
    const Ref total = var(sums[join({step % 2, thread})]);
    if_(thread >= 1 << step, [&] { total += sums[join({step % 2, thread - (1 << step)})]; });
    sums[join({1 - step % 2, thread})] = total;
  }
  sync();
  return select(thread > 0, sums[join({0, max(thread - 1, 0)})], 0);
}

void prefix_sum(Library& library, const Items& values) {
  if (values.length() == 0) return;
  if (library.on_gpu()) return scan_on_gpu(library, values);
  if (!is_worth_threads(library, values.length())) {
    library.run("scan_in_order", [](const Array& a) { scan_range(a, 0, a.extent(), 0); }, values);
    return;
  }
  const auto write = [](const Array& items, const Array& totals) {
    const Expr chunks = totals.extent();
    parallel_for(chunks, [&](const Expr& chunk) {
      totals[chunk] = scan_range(items, chunk * kCpuChunk, (chunk + 1) * kCpuChunk, 0);
    });
    scan_range(items, chunks * kCpuChunk, items.extent(), scan_range(totals, 0, chunks, 0));
    parallel_for(join({chunks - 1, kCpuChunk}),
                 [&](const Expr& at) { items[(at[0] + 1) * kCpuChunk + at[1]] += totals[at[0]]; });
  };
  library.run("scan_chunks", write, values,
              library.temporary(values.type, values.length() / kCpuChunk));
}

}  // namespace taichi_like::detail::library
