// The solvers' loops in hand-tuned CUDA. This is a part of tuned.cu.
#pragma once

namespace {

constexpr int kStagingBlock = 128;

// Each row of three cells is one run, and a reciprocal root replaces a root and a division.
__global__ void neighbour_kernel(const float3* __restrict__ x, const float3* __restrict__ v,
                                 const int* __restrict__ starts, float* __restrict__ rate) {
  constexpr int kSide = NEIGHBOUR_SUM_GRID + 2;
  const int p = thread_number();
  if (p >= NEIGHBOUR_SUM_COUNT) return;
  const float3 here = x[p], speed = v[p];
  const int home = (int(here.x) * kSide + int(here.y)) * kSide + int(here.z);
  float total = 0;
  for (int row = 0; row < 9; ++row) {
    const int cell = home + ((row / 3 - 1) * kSide + row % 3 - 1) * kSide;
    const int end = starts[cell + 2];
#pragma unroll 4
    for (int q = starts[cell - 1]; q < end; ++q) {
      const float3 away = {here.x - x[q].x, here.y - x[q].y, here.z - x[q].z};
      const float squared = away.x * away.x + away.y * away.y + away.z * away.z;
      if (squared >= 1 || q == p) continue;
      const float inverse = rsqrtf(squared), overlap = 1 - squared * inverse;
      const float closing =
          (speed.x - v[q].x) * away.x + (speed.y - v[q].y) * away.y + (speed.z - v[q].z) * away.z;
      total += overlap * overlap * inverse * closing;
    }
  }
  rate[p] = total;
}

// A block moves its cells as one stretch of memory, and reads each cell from shared memory.
__global__ void wide_cell_kernel(const float* __restrict__ f, const int* __restrict__ solid,
                                 const float* __restrict__ e, float* __restrict__ kept,
                                 float3* __restrict__ velocity, float* __restrict__ density) {
  constexpr int kWidth = 19;
  __shared__ float cells[kStagingBlock * kWidth];
  __shared__ bool is_fluid[kStagingBlock];
  const int cell = thread_number(), first = blockIdx.x * kStagingBlock * kWidth;
  is_fluid[threadIdx.x] = solid[cell] == 0;
  for (int k = 0; k < kWidth / 4 + 1; ++k) {
    const int quad = k * kStagingBlock + threadIdx.x;
    if (4 * quad < kStagingBlock * kWidth)
      reinterpret_cast<float4*>(cells)[quad] = reinterpret_cast<const float4*>(f + first)[quad];
  }
  __syncthreads();
  for (int k = 0; k < kWidth; ++k) {
    const int entry = k * kStagingBlock + threadIdx.x;
    if (is_fluid[entry / kWidth]) kept[first + entry] = cells[entry];
  }
  if (!is_fluid[threadIdx.x]) return;
  float4 sum{};
  for (int d = 0; d < kWidth; ++d) {
    const float share = cells[threadIdx.x * kWidth + d];
    sum = {sum.x + share * e[3 * d], sum.y + share * e[3 * d + 1], sum.z + share * e[3 * d + 2],
           sum.w + share};
  }
  velocity[cell] = {sum.x / sum.w, sum.y / sum.w, sum.z / sum.w};
  density[cell] = sum.w;
}

// A block first copies its markers' lists to shared memory, in whole lines.
__global__ void slot_gather_kernel(const double2* __restrict__ nodes,
                                   const int* __restrict__ lengths, const int* __restrict__ listed,
                                   const double* __restrict__ weights,
                                   double2* __restrict__ markers) {
  constexpr int kSlots = 27;
  __shared__ int own_nodes[kStagingBlock * kSlots];
  __shared__ double own_weights[kStagingBlock * kSlots];
  const int m = thread_number(), first = blockIdx.x * kStagingBlock * kSlots;
  for (int k = 0; k < kSlots; ++k) {
    const int slot = k * kStagingBlock + threadIdx.x;
    own_nodes[slot] = listed[first + slot];
    own_weights[slot] = weights[first + slot];
  }
  __syncthreads();
  double sums[8] = {};
  const int begin = threadIdx.x * kSlots, end = begin + lengths[m];
#pragma unroll 3
  for (int slot = begin; slot < end; ++slot) {
    for (int k = 0; k < 4; ++k) {
      const double2 pair = nodes[4 * own_nodes[slot] + k];
      sums[2 * k] += own_weights[slot] * pair.x;
      sums[2 * k + 1] += own_weights[slot] * pair.y;
    }
  }
  for (int k = 0; k < 3; ++k) markers[3 * m + k] = {sums[2 * k + 1], sums[2 * k + 2]};
}

}  // namespace

extern "C" {

void neighbour_sum(float3* x, float3* v, int* starts, float* rate) {
  neighbour_kernel<<<blocks(NEIGHBOUR_SUM_COUNT), kBlock>>>(x, v, starts, rate);
}
void wide_cell(float* f, int* solid, float* e, float* kept, float3* velocity, float* density) {
  wide_cell_kernel<<<WIDE_CELL_COUNT / kStagingBlock, kStagingBlock>>>(f, solid, e, kept, velocity,
                                                                       density);
}
void slot_gather(double2* nodes, int* lengths, int* listed, double* weights, double2* markers) {
  slot_gather_kernel<<<SLOT_GATHER_COUNT / kStagingBlock, kStagingBlock>>>(nodes, lengths, listed,
                                                                           weights, markers);
}
}
