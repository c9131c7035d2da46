// The workloads in textbook CUDA: one thread for each iteration. The sizes are macros, so that nvcc
// knows as much as a JIT compiler does. native.py builds and drives it.
#include "cuda_common.h"

namespace {

__global__ void saxpy_kernel(const float* x, float* y) {
  y[thread_number()] += 2 * x[thread_number()];
}

__global__ void heat_kernel(const float* u, float* v) {
  const int k = thread_number(), i = k / HEAT_COUNT, j = k % HEAT_COUNT;
  if (i > 0 && j > 0 && i < HEAT_COUNT - 1 && j < HEAT_COUNT - 1) {
    v[k] = u[k] + 0.2f * (u[k - 1] + u[k + 1] + u[k - HEAT_COUNT] + u[k + HEAT_COUNT] - 4 * u[k]);
  }
}

__global__ void sum_kernel(const float* x, float* total) {
  float part = 0;
  for (int i = thread_number(); i < SUM_COUNT; i += gridDim.x * blockDim.x) part += x[i];
  for (int distance = 16; distance > 0; distance /= 2)
    part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, part);
}

__global__ void fractal_kernel(float* steps) {
  float x = (thread_number() / FRACTAL_COUNT) * (3.f / FRACTAL_COUNT) - 1.5f;
  float y = (thread_number() % FRACTAL_COUNT) * (3.f / FRACTAL_COUNT) - 1.5f;
  int k = 0;
  for (; x * x + y * y < 400 && k < 200; ++k) {
    const float real = x * x - y * y - 0.8f;
    y = 2 * x * y + 0.156f;
    x = real;
  }
  steps[thread_number()] = k;
}

__global__ void nbody_kernel(const float3* position, float3* acceleration) {
  const float3 here = position[thread_number()];
  float3 total{};
  for (int j = 0; j < NBODY_COUNT; ++j) {
    const float x = position[j].x - here.x, y = position[j].y - here.y, z = position[j].z - here.z;
    float r = rsqrtf(x * x + y * y + z * z + 1e-4f);
    r = r * r * r;
    total.x += x * r, total.y += y * r, total.z += z * r;
  }
  acceleration[thread_number()] = total;
}

template <int kGrid, int kMomentumStride, int kMassStride>
__device__ void to_grid(const float* x, const float* v, const float* c, float* momentum,
                        float* mass) {
  float velocity[3], affine[9];
  for (int d = 0; d < 3; ++d) velocity[d] = v[d];
  for (int d = 0; d < 9; ++d) affine[d] = c[d] / kGrid;
  for_each_node<kGrid>(x, [&](int node, float weight, const float* way) {
    for (int d = 0; d < 3; ++d) {
      const float* row = affine + 3 * d;
      atomicAdd(momentum + kMomentumStride * node + d,
                weight * (velocity[d] + row[0] * way[0] + row[1] * way[1] + row[2] * way[2]));
    }
    atomicAdd(mass + kMassStride * node, weight);
  });
}

template <int kMomentumStride, int kMassStride>
__global__ void scatter_kernel(const float* x, const float* v, const float* c, float* momentum,
                               float* mass) {
  const int p = thread_number();
  to_grid<SCATTER_GRID, kMomentumStride, kMassStride>(x + 3 * p, v + 3 * p, c + 9 * p, momentum,
                                                      mass);
}

constexpr int kGrid = MPM_STEP_GRID, kNodes = kGrid * kGrid * kGrid;
constexpr float kDt = DT, kMu = MU, kLambda = LAMBDA, kGravity = GRAVITY;

__global__ void push(const float* x, const float* v, const float* c, float* strain, float* grid_v,
                     float* grid_m) {
  const int p = thread_number();
  c += 9 * p, strain += 9 * p;
  float f[9], affine[9];
  for (int e = 0; e < 9; ++e) {
    const int i = e / 3, j = e % 3;
    f[e] = strain[e] + kDt * (c[3 * i] * strain[j] + c[3 * i + 1] * strain[3 + j] +
                              c[3 * i + 2] * strain[6 + j]);
  }
  const float pressure =
      kLambda * logf(f[0] * (f[4] * f[8] - f[5] * f[7]) - f[1] * (f[3] * f[8] - f[5] * f[6]) +
                     f[2] * (f[3] * f[7] - f[4] * f[6]));
  for (int e = 0; e < 9; ++e) {
    const float *a = f + e / 3 * 3, *b = f + e % 3 * 3;
    const float stress =
        kMu * (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) + (a == b ? pressure - kMu : 0);
    affine[e] = c[e] - 4 * kDt * kGrid * kGrid * stress;
  }
  for (int e = 0; e < 9; ++e) strain[e] = f[e];
  to_grid<kGrid, 3, 1>(x + 3 * p, v + 3 * p, affine, grid_v, grid_m);
}

__global__ void update(float* grid_v, const float* grid_m) {
  const int node = thread_number(),
            at[3] = {node / kGrid / kGrid, node / kGrid % kGrid, node % kGrid};
  const float mass = grid_m[node];
  if (mass <= 0) return;
  for (int d = 0; d < 3; ++d) {
    const float u = grid_v[3 * node + d] / mass - (d == 1 ? kDt * kGravity : 0);
    grid_v[3 * node + d] = (at[d] < WALL && u < 0) || (at[d] > kGrid - WALL && u > 0) ? 0 : u;
  }
}

__global__ void pull(float* x, float* v, float* c, const float* grid_v) {
  const int p = thread_number();
  float velocity[3] = {}, gradient[9] = {};
  for_each_node<kGrid>(x + 3 * p, [&](int node, float weight, const float* way) {
    for (int d = 0; d < 3; ++d) {
      const float share = weight * grid_v[3 * node + d];
      velocity[d] += share;
      for (int e = 0; e < 3; ++e) gradient[3 * d + e] += share * way[e];
    }
  });
  for (int d = 0; d < 3; ++d) v[3 * p + d] = velocity[d], x[3 * p + d] += kDt * velocity[d];
  for (int e = 0; e < 9; ++e) c[9 * p + e] = 4 * kGrid * gradient[e];
}

__global__ void launch_kernel(float* out, float value) { *out = value; }

}  // namespace

extern "C" {

void saxpy(float* x, float* y) { saxpy_kernel<<<SAXPY_COUNT / 256, 256>>>(x, y); }
void heat(float* u, float* v) { heat_kernel<<<HEAT_COUNT * HEAT_COUNT / 256, 256>>>(u, v); }
void sum(float* x, float* total) { sum_kernel<<<132 * 32, 128>>>(x, total); }
void fractal(float* steps) { fractal_kernel<<<FRACTAL_COUNT * FRACTAL_COUNT / 256, 256>>>(steps); }
void nbody(float3* position, float3* out) {
  nbody_kernel<<<NBODY_COUNT / 256, 256>>>(position, out);
}
void scatter(float* x, float* v, float* c, float* nodes) {
  scatter_kernel<4, 4><<<SCATTER_COUNT / 128, 128>>>(x, v, c, nodes, nodes + 3);
}
void scatter_two_fields(float* x, float* v, float* c, float* momentum, float* mass) {
  scatter_kernel<3, 1><<<SCATTER_COUNT / 128, 128>>>(x, v, c, momentum, mass);
}
void mpm_step(float* x, float* v, float* c, float* strain, float* grid_v, float* grid_m) {
  cudaMemsetAsync(grid_v, 0, 3 * kNodes * sizeof(float));
  cudaMemsetAsync(grid_m, 0, kNodes * sizeof(float));
  push<<<MPM_STEP_COUNT / 128, 128>>>(x, v, c, strain, grid_v, grid_m);
  update<<<kNodes / 256, 256>>>(grid_v, grid_m);
  pull<<<MPM_STEP_COUNT / 128, 128>>>(x, v, c, grid_v);
}
void launch(float* out) { launch_kernel<<<1, 1>>>(out, 5); }
}
