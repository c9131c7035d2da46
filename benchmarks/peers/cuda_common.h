// What plain.cu and tuned.cu share: the calls with which native.py moves data, and MPM's stencil.
#pragma once

#include <cstddef>

extern "C" {

int allocate(void** memory, std::size_t bytes) { return cudaMalloc(memory, bytes); }
int release(void* memory) { return cudaFree(memory); }
int copy(void* target, const void* source, std::size_t bytes) {
  return cudaMemcpy(target, source, bytes, cudaMemcpyDefault);
}
int synchronize() {
  const cudaError_t status = cudaDeviceSynchronize();
  return status != cudaSuccess ? status : cudaGetLastError();
}
}

inline __device__ int thread_number() {
  return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
}

// Calls visit(node, weight, way) for a particle's 27 nodes; `way` is in cells.
template <int kGrid, class Visit>
__device__ void for_each_node(const float* x, Visit visit) {
  int base[3];
  float f[3], w[3][3];
  for (int d = 0; d < 3; ++d) {
    base[d] = static_cast<int>(x[d] * kGrid - 0.5f);
    f[d] = x[d] * kGrid - base[d];
    w[0][d] = 0.5f * (1.5f - f[d]) * (1.5f - f[d]);
    w[1][d] = 0.75f - (f[d] - 1) * (f[d] - 1);
    w[2][d] = 0.5f * (f[d] - 0.5f) * (f[d] - 0.5f);
  }
#pragma unroll
  for (int o = 0; o < 27; ++o) {
    const int i = o / 9, j = o / 3 % 3, k = o % 3;
    const float way[3] = {i - f[0], j - f[1], k - f[2]};
    visit(((base[0] + i) * kGrid + base[1] + j) * kGrid + base[2] + k, w[i][0] * w[j][1] * w[k][2],
          way);
  }
}
