// Devices, contexts, streams, modules and launches. A call that releases something does so even
// when it is made to fail, so that whatever remains is the program's leak.
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <string_view>

#include "tests/fake_cuda/library/kernels.h"

using namespace fake_cuda;

namespace {

constexpr std::size_t kUuidBytes = 16;

int card_of(int device) { return gpu().is_sliced ? 0 : device; }

int newest_ptx() {
  const std::map<int, int> by_driver = {{11000, 70}, {11010, 71}, {11080, 78},
                                        {12040, 84}, {12060, 85}, {13000, 90}};
  return by_driver.at(gpu().driver_version);
}

void destroy_context() {
  Gpu& state = gpu();
  state.abandoned_objects += state.streams.size() + state.modules.size() + state.pools.size() +
                             state.memory.size() + state.events.size() + state.graphs.size() +
                             state.executable_graphs.size() + state.links.size();
  state.streams = state.pools = state.events = {};
  state.modules = {};
  state.links = {};
  state.graphs = state.executable_graphs = {};
  while (!state.memory.empty()) unmap_memory(state.memory.begin()->first);
  trim_pool();
}

}  // namespace

int fake_cuda::load_module(void** module, const void* image, unsigned count, const int* options,
                           void** values) {
  const auto refuse = [&](const char* reason) {
    if (count == 2 && options[0] == 5 && options[1] == 6) {
      std::snprintf(static_cast<char*>(values[0]), reinterpret_cast<std::size_t>(values[1]), "%s",
                    reason);
    }
    return 218;
  };
  const std::string_view text = static_cast<const char*>(image);
  const std::size_t at = text.find(".version ");
  if (at == std::string_view::npos) return refuse("line 1: missing .version");
  if ((text[at + 9] - '0') * 10 + (text[at + 11] - '0') > newest_ptx()) return 222;
  Module loaded;
  try {
    // The runtime relies on the results of its own two kernels.
    if (gpu().emulates || text.find(".entry probe(") != std::string_view::npos ||
        text.find(".entry move_units(") != std::string_view::npos) {
      loaded.code = std::make_shared<ptx::Program>(ptx::parse(text));
    }
  } catch (const ptx::Fault& fault) {
    return refuse(fault.what());
  }
  gpu().modules[*module = new_handle()] = loaded;
  return 0;
}

extern "C" {
#pragma GCC visibility push(default)

int cuInit(unsigned flags) {
  const Call call(__func__, Needs::kNothing);
  if (call.result()) return call.result();
  if (flags != 0) return call.misuse("flags must be 0");
  gpu().initialized_by = getpid();
  return 0;
}

int cuDriverGetVersion(int* version) {
  const Call call(__func__, Needs::kNothing);
  if (!call.result()) *version = gpu().driver_version;
  return call.result();
}

int cuDeviceGetCount(int* count) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) *count = gpu().device_count;
  return call.result();
}

int cuDeviceGet(int* device, int ordinal) {
  const Call call(__func__, Needs::kInit);
  if (ordinal < 0 || ordinal >= gpu().device_count) return call.misuse("no such device", 101);
  if (!call.result()) *device = ordinal;
  return call.result();
}

int cuDeviceGetName(char* name, int length, int device) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) std::snprintf(name, length, "Fake GPU %d", device);
  return call.result();
}

int cuDeviceGetPCIBusId(char* id, int length, int device) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) std::snprintf(id, length, "0000:%02x:00.0", card_of(device) + 1);
  return call.result();
}

// The first form names the card, and the second the slice.
int cuDeviceGetUuid(void* uuid, int device) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) std::memset(uuid, card_of(device) + 1, kUuidBytes);
  return call.result();
}

int cuDeviceGetUuid_v2(void* uuid, int device) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) std::memset(uuid, device + 1, kUuidBytes);
  return call.result();
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const Call call(__func__, Needs::kInit);
  if (attribute == kMemoryPools && gpu().driver_version < 11020) {
    return call.misuse("this driver does not know the attribute");
  }
  if (!call.result()) *value = gpu().attributes[attribute];
  return call.result();
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  const Call call(__func__, Needs::kInit);
  if (call.result()) return call.result();
  ++gpu().context_references;
  gpu().selected_device = device;
  *context = primary_context();
  return 0;
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  const Call call(__func__, Needs::kInit);
  if (gpu().context_references == 0) return call.misuse("not retained", 201);
  if (--gpu().context_references == 0) destroy_context();
  return call.result();
}

int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* flags, int* active) {
  const Call call(__func__, Needs::kInit);
  *flags = 0;
  *active = gpu().context_references > 0 ? 1 : 0;
  return call.result();
}

int cuCtxGetCurrent(void** context) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) *context = context_stack().top();
  return call.result();
}

int cuCtxPushCurrent_v2(void* context) {
  const Call call(__func__, Needs::kInit);
  if (!call.result()) context_stack().contexts.at(context_stack().depth++) = context;
  return call.result();
}

int cuCtxPopCurrent_v2(void** context) {
  const Call call(__func__, Needs::kInit);
  if (context_stack().depth == 0) return call.misuse("no context to pop", 201);
  *context = context_stack().top();
  --context_stack().depth;
  return call.result();
}

int cuStreamCreate(void** stream, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (flags != 0) return call.misuse("the stream would not order with the default stream");
  if (!call.result()) gpu().streams.insert(*stream = new_handle());
  return call.result();
}

int cuStreamDestroy_v2(void* stream) {
  const Call call(__func__, Needs::kContext);
  return gpu().streams.erase(stream) ? call.result() : call.misuse("no such stream", 400);
}

int cuStreamSynchronize(void* stream) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().streams.contains(stream)) return call.misuse("no such stream", 400);
  if (call.result()) return call.result();
  gpu().busy = false;
  trim_pool();
  return gpu().fault = gpu().pending_fault;
}

// Work counts as running until it is waited for, which is the hardest case for batching.
int cuStreamQuery(void* stream) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().streams.contains(stream)) return call.misuse("no such stream", 400);
  if (call.result()) return call.result();
  return gpu().busy ? 600 : 0;
}

int cuCtxSynchronize() {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  gpu().busy = false;
  return gpu().fault = gpu().pending_fault;
}

int cuModuleLoadDataEx(void** module, const void* image, unsigned count, const int* options,
                       void** values) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  return load_module(module, image, count, options, values);
}

int cuModuleUnload(void* module) {
  const Call call(__func__, Needs::kContext);
  if (gpu().modules.contains(module) && gpu().modules[module].is_library)
    return call.misuse("a library's module", 800);
  return gpu().modules.erase(module) ? call.result() : call.misuse("no such module", 400);
}

int cuModuleGetFunction(const void** function, void* module, const char* name) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().modules.contains(module)) return call.misuse("no such module", 400);
  Module& loaded = gpu().modules[module];
  if (loaded.code && !loaded.code->kernels.contains(name)) return 500;
  if (!call.result()) *function = &(loaded.functions[name] = {name, loaded.code});
  return call.result();
}

int cuFuncGetAttribute(int* value, int attribute, const void* /*function*/) {
  const Call call(__func__, Needs::kContext);
  if (attribute != 3) return call.misuse("an attribute other than the local size");
  if (!call.result()) *value = static_cast<int>(gpu().kernel_stack_bytes);
  return call.result();
}

int cuCtxGetLimit(std::size_t* value, int limit) {
  const Call call(__func__, Needs::kContext);
  if (limit != 0) return call.misuse("a limit other than the stack's");
  if (!call.result()) *value = gpu().stack_limit;
  return call.result();
}

int cuCtxSetLimit(int limit, std::size_t value) {
  const Call call(__func__, Needs::kContext);
  if (limit != 0) return call.misuse("a limit other than the stack's");
  if (!call.result()) gpu().stack_limit = value;
  return call.result();
}

int cuFuncSetAttribute(const void* /*function*/, int /*attribute*/, int /*value*/) {
  return Call(__func__, Needs::kContext).result();
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* /*function*/, int block,
                                                std::size_t /*shared_bytes*/) {
  const Call call(__func__, Needs::kContext);
  if (!call.result()) *blocks = block > 1024 ? 0 : 2048 / block;
  return call.result();
}

int cuLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** parameters, void** /*extra*/) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (!gpu().streams.contains(stream)) return call.misuse("no such stream", 400);
  if (grid_x == 0) return call.misuse("an empty grid");
  if (grid_y * grid_z * block_y * block_z != 1) return call.misuse("more than one axis");
  if (block_x > 1024) return 1;
  if (function->code && block_x > function->code->kernels.at(function->name).max_threads) {
    return call.misuse("more threads than the kernel allows");
  }
  gpu().stack_limit = std::max(gpu().stack_limit, gpu().kernel_stack_bytes);
  run_kernel(prepare_launch(*function, grid_x, block_x, shared_bytes, parameters));
  return 0;
}

#pragma GCC visibility pop
}
