// The ceiling workloads in hand-tuned CUDA for sm_90, and the least that a launch can cost. The
// sizes are macros. native.py builds and drives it.
#include <cuda.h>

#include "cuda_common.h"

namespace {

constexpr int kBlock = 256;

constexpr int blocks(int threads) { return (threads + kBlock - 1) / kBlock; }

__global__ void saxpy_kernel(const float4* __restrict__ x, float4* __restrict__ y) {
  const float4 a = x[thread_number()], b = y[thread_number()];
  y[thread_number()] = {b.x + 2 * a.x, b.y + 2 * a.y, b.z + 2 * a.z, b.w + 2 * a.w};
}

__device__ float relax(float centre, float west, float east, float north, float south) {
  return centre + 0.2f * (west + east + north + south - 4 * centre);
}

__global__ void heat_kernel(const float* __restrict__ u, float* __restrict__ v) {
  constexpr int kSide = HEAT_COUNT;
  const int k = 4 * thread_number(), i = k / kSide, j = k % kSide;
  if (i == 0 || i == kSide - 1) return;
  const auto four = [&](int at) { return *reinterpret_cast<const float4*>(u + at); };
  const float4 c = four(k), n = four(k - kSide), s = four(k + kSide);
  *reinterpret_cast<float4*>(v + k) = {
      j > 0 ? relax(c.x, u[k - 1], c.y, n.x, s.x) : v[k], relax(c.y, c.x, c.z, n.y, s.y),
      relax(c.z, c.y, c.w, n.z, s.z),
      j + 4 < kSide ? relax(c.w, c.z, u[k + 4], n.w, s.w) : v[k + 3]};
}

__global__ void sum_kernel(const float4* __restrict__ x, float* total) {
  float part = 0;
  for (int i = thread_number(); i < SUM_COUNT / 4; i += gridDim.x * blockDim.x) {
    const float4 four = x[i];
    part += four.x + four.y + four.z + four.w;
  }
  for (int distance = 16; distance > 0; distance /= 2)
    part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, part);
}

// The bodies pass through shared memory, a tile at a time.
__global__ void nbody_kernel(const float3* __restrict__ position, float3* acceleration) {
  __shared__ float4 tile[kBlock];
  const float3 here = position[thread_number()];
  float3 total{};
  for (int first = 0; first < NBODY_COUNT; first += kBlock) {
    const float3 body = position[first + threadIdx.x];
    tile[threadIdx.x] = {body.x, body.y, body.z, 0};
    __syncthreads();
#pragma unroll 16
    for (int j = 0; j < kBlock; ++j) {
      const float x = tile[j].x - here.x, y = tile[j].y - here.y, z = tile[j].z - here.z;
      float r = rsqrtf(x * x + y * y + z * z + 1e-4f);
      r = r * r * r;
      total.x += x * r, total.y += y * r, total.z += z * r;
    }
    __syncthreads();
  }
  acceleration[thread_number()] = total;
}

__device__ void add_to_node(float4* node, float4 amount) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(node, amount);
#else
  atomicAdd(&node->x, amount.x), atomicAdd(&node->y, amount.y);
  atomicAdd(&node->z, amount.z), atomicAdd(&node->w, amount.w);
#endif
}

__global__ void scatter_kernel(const float* __restrict__ x, const float* __restrict__ v,
                               const float* __restrict__ c, float4* nodes) {
  const int p = thread_number();
  float velocity[3], affine[9];
  for (int d = 0; d < 3; ++d) velocity[d] = v[3 * p + d];
  for (int d = 0; d < 9; ++d) affine[d] = c[9 * p + d] / SCATTER_GRID;
  for_each_node<SCATTER_GRID>(x + 3 * p, [&](int node, float weight, const float* way) {
    const auto momentum = [&](int d) {
      const float* row = affine + 3 * d;
      return weight * (velocity[d] + row[0] * way[0] + row[1] * way[1] + row[2] * way[2]);
    };
    add_to_node(nodes + node, {momentum(0), momentum(1), momentum(2), weight});
  });
}

__global__ void launch_kernel(float* out, float a, int b) { *out = a + b; }

__global__ void add_kernel(float* x, float amount) { x[threadIdx.x] += amount; }

cudaStream_t own_stream() {
  static const cudaStream_t stream = [] {
    cudaStream_t made{};
    cudaStreamCreate(&made);
    return made;
  }();
  return stream;
}

cudaGraphExec_t graph_of_additions(float* x) {
  cudaGraph_t graph{};
  cudaGraphExec_t ready{};
  cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeGlobal);
  for (int amount = 0; amount < REPLAY_COUNT; ++amount)
    add_kernel<<<1, REPLAY_ELEMENTS, 0, own_stream()>>>(x, amount);
  cudaStreamEndCapture(own_stream(), &graph);
  cudaGraphInstantiate(&ready, graph);
  return ready;
}

}  // namespace

extern "C" {

void saxpy(float4* x, float4* y) { saxpy_kernel<<<blocks(SAXPY_COUNT / 4), kBlock>>>(x, y); }
void heat(float* u, float* v) {
  heat_kernel<<<blocks(HEAT_COUNT * HEAT_COUNT / 4), kBlock>>>(u, v);
}
void sum(float4* x, float* total) {
  constexpr int kThreads = 512, kFillsAnH100 = 132 * 4, kEnough = SUM_COUNT / 4 / kThreads;
  sum_kernel<<<(kEnough < kFillsAnH100 ? kEnough : kFillsAnH100), kThreads>>>(x, total);
}
void nbody(float3* position, float3* out) {
  nbody_kernel<<<blocks(NBODY_COUNT), kBlock>>>(position, out);
}
void scatter(float* x, float* v, float* c, float4* nodes) {
  scatter_kernel<<<SCATTER_COUNT / 128, 128>>>(x, v, c, nodes);
}

// The driver's own call, found through the runtime so that the build needs no driver.
void launch_bare(float* out) {
  static const auto launch = [] {
    void* address = nullptr;
    cudaGetDriverEntryPointByVersion("cuLaunchKernel", &address, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuLaunchKernel)>(address);
  }();
  static const CUfunction function = [] {
    cudaFunction_t found{};
    cudaGetFuncBySymbol(&found, reinterpret_cast<const void*>(launch_kernel));
    return found;
  }();
  float a = 2;
  int b = 3;
  void* arguments[] = {&out, &a, &b};
  const cudaStream_t stream = own_stream();
  for (int i = 0; i < BARE_LAUNCHES; ++i)
    launch(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

void replay(float* x) {
  static const cudaGraphExec_t graph = graph_of_additions(x);
  for (int i = 0; i < REPLAYS; ++i) cudaGraphLaunch(graph, own_stream());
}
}

#include "solver_loops_cuda.h"
