// The solvers' loops in hand-tuned C++. This is a part of tuned.cpp, whose vectors it uses.
#pragma once

namespace {

using Integers = int __attribute__((vector_size(sizeof(Lanes))));

float sum_of(Lanes values) {
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += values[lane];
  return total;
}

Integers lane_numbers() {
  Integers numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

}  // namespace

extern "C" {

// The components are first copied to separate arrays. Lanes then run along each row of three cells,
// with no branch, and an estimate of the reciprocal root replaces a root and a division.
void neighbour_sum(const float* x, const float* v, const int* starts, float* rate) {
  constexpr int kCount = NEIGHBOUR_SUM_COUNT, kSide = NEIGHBOUR_SUM_GRID + 2, kRow = kCount + 48;
  static float* const columns = huge_pages(sizeof(float) * 6 * kRow);
#pragma omp parallel
  {
#pragma omp for
    for (int p = 0; p < kCount; ++p) {
      for (int d = 0; d < 3; ++d) {
        columns[d * kRow + p] = x[3 * p + d];
        columns[(3 + d) * kRow + p] = v[3 * p + d];
      }
    }
#pragma omp for schedule(dynamic, 512)
    for (int p = 0; p < kCount; ++p) {
      const float *here = x + 3 * p, *speed = v + 3 * p;
      const int home = (int(here[0]) * kSide + int(here[1])) * kSide + int(here[2]);
      Lanes total{};
      for (int row = 0; row < 9; ++row) {
        const int cell = home + ((row / 3 - 1) * kSide + row % 3 - 1) * kSide;
        const int end = starts[cell + 2];
        for (int q = starts[cell - 1]; q < end; q += kLanes) {
          Lanes squared{}, closing{};
          for (int d = 0; d < 3; ++d) {
            const Lanes away = here[d] - load(columns + d * kRow + q);
            squared += away * away;
            closing += away * (speed[d] - load(columns + (3 + d) * kRow + q));
          }
          Lanes inverse = rough_rsqrt(squared);
          inverse *= 1.5f - 0.5f * squared * inverse * inverse;
          const Lanes overlap = 1 - squared * inverse;
          const auto counts = (lane_numbers() < end - q) & (squared < 1) & (squared > 0);
          total += counts ? overlap * overlap * inverse * closing : Lanes{};
        }
      }
      rate[p] = sum_of(total);
    }
  }
}

// One vector holds a cell's momentum and density, so nothing is transposed.
void wide_cell(const float* f, const int* solid, const float* e, float* kept, float* velocity,
               float* density) {
  constexpr int kWidth = 19;
  __m128 weights[kWidth];
  for (int d = 0; d < kWidth; ++d) weights[d] = __m128{e[3 * d], e[3 * d + 1], e[3 * d + 2], 1};
#pragma omp parallel for schedule(static) firstprivate(weights)
  for (long cell = 0; cell < WIDE_CELL_COUNT; ++cell) {
    if (solid[cell] != 0) continue;
    const float* own = f + kWidth * cell;
    std::memcpy(kept + kWidth * cell, own, sizeof(float) * kWidth);
    __m128 sums[2] = {};
#pragma GCC unroll 19
    for (int d = 0; d < kWidth; ++d) sums[d % 2] += own[d] * weights[d];
    const __m128 moments = sums[0] + sums[1], mean = moments / moments[3];
    std::memcpy(velocity + 3 * cell, &mean, 3 * sizeof(float));
    density[cell] = moments[3];
  }
}

// A whole node is one vector.
void slot_gather(const double* nodes, const int* lengths, const int* listed, const double* weights,
                 double* markers) {
  using Record = double __attribute__((vector_size(64)));
#pragma omp parallel for schedule(static)
  for (long m = 0; m < SLOT_GATHER_COUNT; ++m) {
    Record sum{};
    for (long slot = 27 * m; slot < 27 * m + lengths[m]; ++slot)
      sum += weights[slot] * reinterpret_cast<const Record*>(nodes)[listed[slot]];
    for (int k = 0; k < 6; ++k) markers[6 * m + k] = sum[k + 1];
  }
}
}
