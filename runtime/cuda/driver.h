// The CUDA driver API, loaded at run time. Each function names its exact exported symbol and spells
// out its type, because the names in cuda.h are macros whose meaning changes between releases.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "runtime/cuda/kernel_call.h"
#include "runtime/cuda/result.h"
#include "runtime/memory/allocation.h"

namespace taichi_like::runtime::cuda {

// A context, stream, module, function, graph, event or memory pool.
using Handle = void*;

enum class Attribute : int {
  kMaxThreadsPerBlock = 1,
  kMaxSharedBytesPerBlock = 8,
  kMultiprocessors = 16,
  kIntegrated = 18,
  kMaxThreadsPerMultiprocessor = 39,
  kUnifiedAddressing = 41,
  kComputeMajor = 75,
  kComputeMinor = 76,
  kManagedMemory = 83,
  kConcurrentManagedAccess = 89,
  kMaxSharedBytesOnRequest = 97,
  kHostPageTables = 100,
  kMemoryPools = 115,
};

enum class Advice : int { kSetPreferredLocation = 3, kSetAccessedBy = 5 };
enum class FunctionAttribute : int { kLocalBytes = 3, kMaxDynamicSharedBytes = 8 };
enum class Limit : int { kStackBytes = 0 };
enum class JitOption : int { kErrorLog = 5, kErrorLogBytes = 6 };
enum class PoolAttribute : int { kReservedBytes = 5 };

inline constexpr unsigned kAttachGlobal = 1;
inline constexpr unsigned kBlockingStream = 0;  // orders with the legacy default stream
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr unsigned kMappedHostMemory = 2;
inline constexpr int kPtxInput = 1;

// CUmemPoolProps, for memory on one GPU.
struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};
static_assert(sizeof(PoolProperties) == 88);

// Version 1 of CUDA_KERNEL_NODE_PARAMS, followed by the list of one that `parameters` points to.
struct KernelNode {
  explicit KernelNode(const KernelCall& call)
      : function(call.function.handle),
        grid{call.grid, 1, 1},
        block{call.block, 1, 1},
        shared_bytes(call.function.shared_bytes),
        arguments(const_cast<abi::Word*>(call.arguments.data())) {}
  KernelNode(const KernelNode&) = delete;
  KernelNode& operator=(const KernelNode&) = delete;

  Handle function;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  void** parameters = &arguments;
  void** extra = nullptr;
  void* arguments;
};
static_assert(sizeof(KernelNode) == 56 + sizeof(void*));

// CUgraphNodeParams, for a conditional node that is a while loop.
struct LoopNode {
  int node_type = 13;  // conditional
  std::array<int, 3> reserved{};
  std::uint64_t condition = 0;
  int condition_type = 1;  // while
  unsigned body_count = 1;
  Handle* bodies = nullptr;  // set by the driver
  Handle context = nullptr;
  std::array<std::uint64_t, 26> unused{};
};
static_assert(sizeof(LoopNode) == 256);

// One exported function. An optional one has no address on drivers that predate it.
template <typename... Parameters>
struct Function {
  const char* symbol;
  Result (*address)(Parameters...) = nullptr;
};

// The functions that we use. The library is never unloaded.
struct Driver {
  // Loads the library without initialising it. Throws DeviceError.
  Driver();

  std::string path;  // of the file really loaded
  // Whether the driver has every function of each optional group.
  bool has_pools = false;
  bool has_linker = false;
  bool has_libraries = false;
  bool has_conditions = false;

  Function<unsigned> init{"cuInit"};
  Function<int*> driver_version{"cuDriverGetVersion"};
  Function<int*> device_count{"cuDeviceGetCount"};
  Function<int*, int> device_get{"cuDeviceGet"};
  Function<char*, int, int> device_name{"cuDeviceGetName"};
  Function<char*, int, int> device_pci_bus_id{"cuDeviceGetPCIBusId"};
  Function<int*, Attribute, int> device_attribute{"cuDeviceGetAttribute"};

  Function<Handle*, int> context_retain{"cuDevicePrimaryCtxRetain"};
  Function<int> context_release{"cuDevicePrimaryCtxRelease_v2"};
  Function<Handle*> context_current{"cuCtxGetCurrent"};
  Function<Handle> context_push{"cuCtxPushCurrent_v2"};
  Function<Handle*> context_pop{"cuCtxPopCurrent_v2"};
  Function<> context_synchronize{"cuCtxSynchronize"};
  Function<std::size_t*, Limit> limit{"cuCtxGetLimit"};
  Function<Limit, std::size_t> set_limit{"cuCtxSetLimit"};

  Function<Handle*, unsigned> stream_create{"cuStreamCreate"};
  Function<Handle> stream_destroy{"cuStreamDestroy_v2"};
  Function<Handle> stream_synchronize{"cuStreamSynchronize"};
  Function<Handle> stream_query{"cuStreamQuery"};
  Function<Handle, Handle, unsigned> stream_wait{"cuStreamWaitEvent"};

  Function<Handle*, const void*, unsigned, JitOption*, void**> module_load{"cuModuleLoadDataEx"};
  Function<Handle> module_unload{"cuModuleUnload"};
  Function<Handle*, Handle, const char*> module_function{"cuModuleGetFunction"};
  Function<int*, FunctionAttribute, Handle> function_attribute{"cuFuncGetAttribute"};
  Function<Handle, FunctionAttribute, int> function_set_attribute{"cuFuncSetAttribute"};
  Function<int*, Handle, int, std::size_t> max_active_blocks{
      "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  // The function, a grid and a block of three sizes each, shared bytes, the stream, parameters.
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void**, void**>
      launch{"cuLaunchKernel"};

  Function<Handle*, unsigned> graph_create{"cuGraphCreate"};
  Function<Handle> graph_destroy{"cuGraphDestroy"};
  // The new node, the graph, the nodes that it waits for and their number.
  Function<Handle*, Handle, const Handle*, std::size_t, const KernelNode*> graph_add_kernel{
      "cuGraphAddKernelNode"};
  Function<Handle*, Handle, Handle*, char*, std::size_t> graph_instantiate{"cuGraphInstantiate_v2"};
  Function<Handle, Handle, const KernelNode*> graph_set_kernel{"cuGraphExecKernelNodeSetParams"};
  Function<Handle> graph_unload{"cuGraphExecDestroy"};
  Function<Handle, Handle> graph_launch{"cuGraphLaunch"};

  Function<Handle*, unsigned> event_create{"cuEventCreate"};
  Function<Handle> event_destroy{"cuEventDestroy_v2"};
  Function<Handle, Handle> event_record{"cuEventRecord"};
  Function<Handle> event_synchronize{"cuEventSynchronize"};
  Function<float*, Handle, Handle> event_elapsed{"cuEventElapsedTime"};

  Function<std::size_t*, std::size_t*> memory_info{"cuMemGetInfo_v2"};
  Function<Address*, std::size_t> allocate{"cuMemAlloc_v2"};
  Function<Address> free{"cuMemFree_v2"};
  Function<void**, std::size_t, unsigned> allocate_host{"cuMemHostAlloc"};
  Function<Address*, void*, unsigned> host_address{"cuMemHostGetDevicePointer_v2"};
  Function<void*> free_host{"cuMemFreeHost"};
  Function<void*, Address, std::size_t, Handle> copy_to_host{"cuMemcpyDtoHAsync_v2"};
  Function<Address, const void*, std::size_t, Handle> copy_from_host{"cuMemcpyHtoDAsync_v2"};
  Function<Address, Address, std::size_t, Handle> copy{"cuMemcpyDtoDAsync_v2"};
  Function<Address, unsigned char, std::size_t, Handle> fill{"cuMemsetD8Async"};

  // Version 1 of advice and prefetch, which take a device number and which every driver exports.
  Function<Address*, std::size_t, unsigned> allocate_managed{"cuMemAllocManaged"};
  Function<Address, std::size_t, Advice, int> advise{"cuMemAdvise"};
  Function<Address, std::size_t, int, Handle> prefetch{"cuMemPrefetchAsync"};

  // Optional: the linker. link_add takes the input's kind, data, size and name, and then JIT
  // options.
  Function<unsigned, JitOption*, void**, Handle*> link_create{"cuLinkCreate_v2"};
  Function<Handle, int, const void*, std::size_t, const char*, unsigned, JitOption*, void**>
      link_add{"cuLinkAddData_v2"};
  Function<Handle, void**, std::size_t*> link_complete{"cuLinkComplete"};
  Function<Handle> link_destroy{"cuLinkDestroy"};

  // Optional: CUDA 12.0 and newer. library_load takes the code, then JIT and library options.
  Function<Handle*, const void*, JitOption*, void**, unsigned, int*, void**, unsigned> library_load{
      "cuLibraryLoadData"};
  Function<Handle*, Handle> library_module{"cuLibraryGetModule"};
  Function<Handle> library_unload{"cuLibraryUnload"};

  // Optional: CUDA 12.3 and newer. condition_create takes a graph, a context, a default and flags.
  Function<std::uint64_t*, Handle, Handle, unsigned, unsigned> condition_create{
      "cuGraphConditionalHandleCreate"};
  Function<Handle*, Handle, const Handle*, std::size_t, LoopNode*> graph_add_loop{"cuGraphAddNode"};

  // Optional: CUDA 11.2 and newer.
  Function<Handle*, const PoolProperties*> pool_create{"cuMemPoolCreate"};
  Function<Handle> pool_destroy{"cuMemPoolDestroy"};
  Function<Handle, std::size_t> pool_trim{"cuMemPoolTrimTo"};
  Function<Handle, PoolAttribute, void*> pool_attribute{"cuMemPoolGetAttribute"};
  Function<Address*, std::size_t, Handle, Handle> pool_allocate{"cuMemAllocFromPoolAsync"};
  Function<Address, Handle> pool_free{"cuMemFreeAsync"};
};

// Calls a function that needs no context. Throws as throw_failure does.
template <typename... Parameters>
void call(const Function<Parameters...>& function, std::type_identity_t<Parameters>... arguments) {
  const Result result = function.address(arguments...);
  if (result != kSuccess) throw_failure(function.symbol, result);
}

}  // namespace taichi_like::runtime::cuda
