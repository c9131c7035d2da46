// The ceiling workloads in hand-tuned C++, for AVX2 or AVX-512. Those that only stream measure the
// memory's limit. The sizes are macros. native.py builds and drives it.
#include <immintrin.h>
#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
using Lanes = __m512;
using Mask = __mmask16;
Lanes all(float value) { return _mm512_set1_ps(value); }
Lanes rough_rsqrt(Lanes x) { return _mm512_rsqrt14_ps(x); }
void store_past_cache(float* at, Lanes values) { _mm512_stream_ps(at, values); }
Mask every_lane() { return 0xffff; }
Mask still_below(Mask live, Lanes x, float limit) {
  return _mm512_mask_cmp_ps_mask(live, x, all(limit), _CMP_LT_OQ);
}
Lanes count_in(Mask live, Lanes counts) { return _mm512_mask_add_ps(counts, live, counts, all(1)); }
bool any(Mask live) { return live != 0; }
#else
constexpr int kLanes = 8;
using Lanes = __m256;
using Mask = __m256;
Lanes all(float value) { return _mm256_set1_ps(value); }
Lanes rough_rsqrt(Lanes x) { return _mm256_rsqrt_ps(x); }
void store_past_cache(float* at, Lanes values) { _mm256_stream_ps(at, values); }
Mask every_lane() { return _mm256_castsi256_ps(_mm256_set1_epi32(-1)); }
Mask still_below(Mask live, Lanes x, float limit) {
  return _mm256_and_ps(live, _mm256_cmp_ps(x, all(limit), _CMP_LT_OQ));
}
Lanes count_in(Mask live, Lanes counts) { return counts + _mm256_and_ps(live, all(1)); }
bool any(Mask live) { return _mm256_movemask_ps(live) != 0; }
#endif

template <class Vector = Lanes>
Vector load(const float* at) {
  Vector values;
  std::memcpy(&values, at, sizeof values);
  return values;
}

template <class Vector>
void store(float* at, Vector values) {
  std::memcpy(at, &values, sizeof values);
}

// Below this many elements a loop is quicker on one thread, and its output stays in the cache.
constexpr long kSmall = 1 << 16;

constexpr int kGrid = SCATTER_GRID;
using Node = __m128;  // momentum, and mass

// One thread's grid, and the box of nodes that it has touched.
struct alignas(64) PrivateGrid {
  float* nodes = nullptr;
  std::array<int, 3> low{}, high{};
};

void scatter_particle(const float* x, const float* v, const float* c, PrivateGrid& grid) {
  int base[3];
  float f[3], w[3][3];
  Node column[3];
  for (int d = 0; d < 3; ++d) {
    base[d] = static_cast<int>(x[d] * kGrid - 0.5f);
    f[d] = x[d] * kGrid - static_cast<float>(base[d]);
    w[0][d] = 0.5f * (1.5f - f[d]) * (1.5f - f[d]);
    w[1][d] = 0.75f - (f[d] - 1) * (f[d] - 1);
    w[2][d] = 0.5f * (f[d] - 0.5f) * (f[d] - 0.5f);
    column[d] = Node{c[d], c[3 + d], c[6 + d], 0} * (1.f / kGrid);
    grid.low[d] = std::min(grid.low[d], base[d]);
    grid.high[d] = std::max(grid.high[d], base[d] + 3);
  }
  const Node corner =
      Node{v[0], v[1], v[2], 1} - column[0] * f[0] - column[1] * f[1] - column[2] * f[2];
  float* first = grid.nodes + 4 * ((base[0] * kGrid + base[1]) * kGrid + base[2]);
#pragma GCC unroll 27
  for (int o = 0; o < 27; ++o) {
    const int i = o / 9, j = o / 3 % 3, k = o % 3;
    const Node velocity = corner + column[0] * static_cast<float>(i) +
                          column[1] * static_cast<float>(j) + column[2] * static_cast<float>(k);
    float* node = first + 4 * ((i * kGrid + j) * kGrid + k);
    store(node, load<Node>(node) + w[i][0] * w[j][1] * w[k][2] * velocity);
  }
}

constexpr std::size_t kPage = 2 << 20;

float* huge_pages(std::size_t bytes) {
  bytes = (bytes / kPage + 1) * kPage;
  void* memory = std::aligned_alloc(kPage, bytes);
  if (memory != nullptr) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<float*>(memory);
}

// Each thread fills a grid of its own. Then add(node, amount) takes the touched parts, row by row.
template <class Add>
void scatter_privately(const float* x, const float* v, const float* c, Add add) {
  static std::vector<PrivateGrid> grids(omp_get_max_threads());
#pragma omp parallel
  {
    PrivateGrid mine{grids[omp_get_thread_num()].nodes, {kGrid, kGrid, kGrid}, {}};
    if (mine.nodes == nullptr) {
      constexpr std::size_t kBytes = sizeof(Node) * kGrid * kGrid * kGrid;
      mine.nodes = static_cast<float*>(std::memset(huge_pages(kBytes), 0, kBytes));
    }
#pragma omp for schedule(static) nowait
    for (long p = 0; p < SCATTER_COUNT; ++p)
      scatter_particle(x + 3 * p, v + 3 * p, c + 9 * p, mine);
    grids[omp_get_thread_num()] = mine;
#pragma omp barrier
#pragma omp for schedule(static, 4)
    for (int row = 0; row < kGrid * kGrid; ++row) {
      const int i = row / kGrid, j = row % kGrid;
      for (const PrivateGrid& grid : grids) {
        if (i < grid.low[0] || i >= grid.high[0] || j < grid.low[1] || j >= grid.high[1]) continue;
        for (int node = row * kGrid + grid.low[2]; node < row * kGrid + grid.high[2]; ++node) {
          add(node, load<Node>(grid.nodes + 4 * node));
          store(grid.nodes + 4 * node, Node{});
        }
      }
    }
  }
}

}  // namespace

extern "C" {

void use_threads(int count) { omp_set_num_threads(count); }
// Arrays start at staggered offsets, so that equal indices fall in different cache sets and banks.
int allocate(char** memory, std::size_t bytes) {
  constexpr std::size_t kStagger = (33 << 12) + (17 << 6);
  static std::size_t count = 0;
  const std::size_t offset = count++ % 8 * kStagger;
  char* pages = reinterpret_cast<char*>(huge_pages(offset + bytes));
  if (pages == nullptr) return 1;
  *memory = pages + offset;
  return 0;
}
void release(char* memory) { std::free(memory - reinterpret_cast<std::uintptr_t>(memory) % kPage); }
int copy(char* target, const char* source, std::size_t bytes) {
  constexpr std::size_t kPart = 1 << 20;
#pragma omp parallel for schedule(static)  // so that pages lie near the thread that will use them
  for (std::size_t first = 0; first < bytes; first += kPart)
    std::memcpy(target + first, source + first, std::min(kPart, bytes - first));
  return 0;
}
int synchronize() { return 0; }

void saxpy(const float* x, float* y) {
#pragma omp parallel for schedule(static) if (SAXPY_COUNT > kSmall)
  for (long i = 0; i < SAXPY_COUNT; i += kLanes) store(y + i, load(y + i) + 2.f * load(x + i));
}

void sum(const float* x, float* total) {
  constexpr int kPart = 4096;
  float whole = 0;
#pragma omp parallel for schedule(static) reduction(+ : whole) if (SUM_COUNT > kSmall)
  for (long first = 0; first < SUM_COUNT; first += kPart) {
    Lanes parts[4] = {};
    for (int i = 0; i < kPart; i += 4 * kLanes)
      for (int h = 0; h < 4; ++h) parts[h] += load(x + first + i + h * kLanes);
    const Lanes part = parts[0] + parts[1] + parts[2] + parts[3];
    for (int lane = 0; lane < kLanes; ++lane) whole += part[lane];
  }
  *total += whole;
}

void heat(const float* u, float* v) {
  constexpr long kSide = HEAT_COUNT;
  constexpr bool kLarge = kSide * kSide > kSmall;
#pragma omp parallel for schedule(static) if (kLarge)
  for (long i = 1; i < kSide - 1; ++i) {
    for (long j = 0; j < kSide; j += kLanes) {
      const float* at = u + i * kSide + j;
      float* out = v + i * kSide + j;
      const Lanes around = load(at - 1) + load(at + 1) + load(at - kSide) + load(at + kSide);
      Lanes next = load(at) + 0.2f * (around - 4.f * load(at));
      if (j == 0) next[0] = out[0];
      if (j == kSide - kLanes) next[kLanes - 1] = out[kLanes - 1];
      const bool is_edge = j < 16 || j >= kSide - 16;  // that cache line was read
      kLarge && !is_edge ? store_past_cache(out, next) : store(out, next);
    }
    _mm_sfence();
  }
}

// Two vectors in flight hide the multiplication's latency.
void fractal(float* steps) {
  constexpr int kSide = FRACTAL_COUNT;
  constexpr float kPixel = 3.f / kSide;
  Lanes lane{};
  for (int number = 0; number < kLanes; ++number) lane[number] = static_cast<float>(number);
#pragma omp parallel for schedule(dynamic, 2)
  for (int i = 0; i < kSide; ++i) {
    for (int j = 0; j < kSide; j += 2 * kLanes) {
      Lanes x[2], y[2], counts[2] = {};
      Mask live[2] = {every_lane(), every_lane()};
      for (int h = 0; h < 2; ++h) {
        x[h] = all(static_cast<float>(i) * kPixel - 1.5f);
        y[h] = (lane + static_cast<float>(j + h * kLanes)) * kPixel - 1.5f;
      }
      for (int k = 0; k < 200 && (any(live[0]) || any(live[1])); ++k) {
        for (int h = 0; h < 2; ++h) {
          live[h] = still_below(live[h], x[h] * x[h] + y[h] * y[h], 400);
          counts[h] = count_in(live[h], counts[h]);
          const Lanes real = x[h] * x[h] - y[h] * y[h] - 0.8f;
          y[h] = 2.f * x[h] * y[h] + 0.156f;
          x[h] = real;
        }
      }
      for (int h = 0; h < 2; ++h) store(steps + i * kSide + j + h * kLanes, counts[h]);
    }
  }
}

// Lanes run over the bodies that are pulled, so the pulling one is the same for all.
void nbody(const float* position, float* acceleration) {
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < NBODY_COUNT; i += kLanes) {
    Lanes here[3] = {}, total[3] = {};
    for (int e = 0; e < 3 * kLanes; ++e) here[e % 3][e / 3] = position[3 * i + e];
    for (const float* body = position; body < position + 3 * NBODY_COUNT; body += 3) {
      const Lanes x = body[0] - here[0], y = body[1] - here[1], z = body[2] - here[2];
      const Lanes squared = x * x + y * y + z * z + 1e-4f;
      Lanes r = rough_rsqrt(squared);
      r = r * (1.5f - 0.5f * squared * r * r);
      r = r * r * r;
      total[0] += x * r, total[1] += y * r, total[2] += z * r;
    }
    for (int e = 0; e < 3 * kLanes; ++e) acceleration[3 * i + e] = total[e % 3][e / 3];
  }
}

void scatter(const float* x, const float* v, const float* c, float* nodes) {
  scatter_privately(x, v, c, [=](int node, Node amount) {
    store(nodes + 4 * node, load<Node>(nodes + 4 * node) + amount);
  });
}

void scatter_two_fields(const float* x, const float* v, const float* c, float* momentum,
                        float* mass) {
  scatter_privately(x, v, c, [=](int node, Node amount) {
    for (int d = 0; d < 3; ++d) momentum[3 * node + d] += amount[d];
    mass[node] += amount[3];
  });
}
}

#include "solver_loops_cpu.h"
