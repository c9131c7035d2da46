// The state of a fake NVIDIA driver, which fails on demand and records every misuse of it.
// C++ tests edit the state directly. Other programs set FAKE_CUDA, such as "fail=cuInit:100"; for
// them, a misuse is printed and aborts. With "emulate=90" it is a small sm_90 card that runs PTX.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "tests/fake_cuda/ptx/program.h"

#define FAKE_CUDA_EXPORT __attribute__((visibility("default")))

namespace fake_cuda {

using Address = std::uint64_t;

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

// Numbers from NVIDIA's documentation, written apart from the runtime's own.
inline constexpr int kMultiprocessors = 16;
inline constexpr int kIntegrated = 18;
inline constexpr int kComputeMajor = 75;
inline constexpr int kComputeMinor = 76;
inline constexpr int kManagedMemory = 83;
inline constexpr int kConcurrentManagedAccess = 89;
inline constexpr int kMemoryPools = 115;

struct Memory {
  enum class Kind : std::uint8_t { kPlain, kPooled, kManaged, kHost };

  Kind kind;
  std::size_t bytes;
  bool resident;  // counts against the free VRAM; managed memory does only once prefetched
};

struct Function {
  std::string name;
  std::shared_ptr<ptx::Program> code;  // without it, a launch does nothing
};

struct Module {
  std::shared_ptr<ptx::Program> code;
  std::map<std::string, Function> functions;
  bool is_library = false;
};

struct KernelLaunch {
  Function function;
  unsigned grid, block, shared_bytes;
  std::vector<std::vector<std::byte>> parameters;
};

struct Graph {
  std::vector<KernelLaunch> kernels;
  std::vector<void*> nodes;  // one for each kernel
};

struct Gpu {
  // The card and its driver.
  int driver_version = 13000;
  int device_count = 1;
  bool is_sliced = false;  // the devices are MIG slices of one card
  std::size_t total_bytes = 8192 * kMiB;
  std::size_t foreign_bytes = 0;  // held by other processes
  std::map<int, int> attributes = {{1, 1024},
                                   {8, 49152},
                                   {kMultiprocessors, 80},
                                   {39, 2048},
                                   {41, 1},
                                   {kComputeMinor, 6},
                                   {97, 101376},
                                   {kComputeMajor, 8},
                                   {kManagedMemory, 1},
                                   {kMemoryPools, 1},
                                   {kConcurrentManagedAccess, 1}};
  std::size_t kernel_stack_bytes = 0;  // what every kernel needs in each thread
  std::size_t stack_limit = 1024;
  bool kernels_run = true;
  bool emulates = false;  // every kernel, and not the runtime's trial kernel alone

  // Failures to inject.
  std::map<std::string, int> failing;  // every call of a symbol, with this result
  int failing_call = -1;               // the one call with this index in `calls`
  int failing_result = 999;
  std::string faulting_kernel;  // faults at the next wait; "*" is any but the probe

  // What has happened.
  std::vector<std::string> calls;  // empty when emulating, where they can be millions
  std::uint32_t launches = 0;
  std::vector<std::string> misuses;
  std::vector<int> advice;
  bool abort_on_misuse = false;
  pid_t initialized_by = 0;
  int selected_device = -1;
  int pending_fault = 0;
  int fault = 0;
  bool busy = false;  // work was queued and not waited for

  // What the program holds.
  int context_references = 0;
  std::set<void*> streams, pools, events;
  std::map<void*, Module> modules;
  std::map<void*, std::string> links;
  std::map<void*, Graph> graphs, executable_graphs;
  std::map<Address, Memory> memory;
  std::size_t pool_reserved_bytes = 0;
  std::size_t abandoned_objects = 0;  // still held when the context went

  FAKE_CUDA_EXPORT std::size_t bytes_of(Memory::Kind kind) const;
  FAKE_CUDA_EXPORT std::size_t free_bytes() const;
  FAKE_CUDA_EXPORT std::size_t count_calls(const std::string& symbol) const;
};

// Has no destructor, so that it works while its thread ends.
struct ContextStack {
  void* top() const { return depth == 0 ? nullptr : contexts[depth - 1]; }

  std::array<void*, 8> contexts{};
  std::size_t depth = 0;
};

// The one GPU of the process.
FAKE_CUDA_EXPORT Gpu& gpu();
// The calling thread's stack of current contexts.
FAKE_CUDA_EXPORT ContextStack& context_stack();

// The rest is for the library's own files.

enum class Needs : std::uint8_t { kNothing, kInit, kContext };

// Opens every entry point: locks the state, records the call and decides whether it fails.
class Call {
 public:
  Call(const char* symbol, Needs needs);

  // Non-zero if the call is to fail.
  int result() const { return result_; }
  // Records a misuse, and returns `code`.
  int misuse(const std::string& what, int code = 1) const;

 private:
  int decide(Needs needs) const;

  std::scoped_lock<std::mutex> lock_;
  std::string symbol_;
  int result_;
};

// Parses PTX, with the JIT options of cuModuleLoadDataEx. Returns the driver's result.
int load_module(void** module, const void* image, unsigned count, const int* options,
                void** values);

// A handle that is unlike any other.
void* new_handle();
// The primary context.
void* primary_context();
// Maps memory that is full of junk. Only managed and host addresses work on the host.
Address map_memory(Memory::Kind kind, std::size_t bytes);
// Frees it; false if there is no such allocation.
bool unmap_memory(Address address);
// The host's view of a range, or null if it is not inside one allocation.
std::byte* resolve(Address address, std::size_t bytes);
// What a pool reserves in order to hold `bytes`.
std::size_t pool_bytes_for(std::size_t bytes);
// Lets the pool give back the memory that it does not use.
void trim_pool();

}  // namespace fake_cuda
