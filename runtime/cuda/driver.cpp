#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "runtime/errors.h"

namespace taichi_like::runtime::cuda {
namespace {

// Try the versioned name first, because the toolkit's stub library also has the unversioned one.
void* open_library() {
  if (void* library = dlopen("libcuda.so.1", RTLD_NOW)) return library;
  const std::string reason = dlerror();
  if (void* library = dlopen("libcuda.so", RTLD_NOW)) return library;
  throw DeviceError(fmt::format("no NVIDIA driver was found ({})", reason));
}

std::string real_path(void* library) {
  link_map* map = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return "libcuda.so.1";
  std::array<char, PATH_MAX> resolved{};
  return realpath(map->l_name, resolved.data()) ? resolved.data() : map->l_name;
}

}  // namespace

Driver::Driver() {
  void* library = open_library();
  path = real_path(library);

  const auto find = [&](auto& function) {
    function.address =
        reinterpret_cast<decltype(function.address)>(dlsym(library, function.symbol));
    return function.address != nullptr;
  };
  const auto require = [&](auto&... functions) {
    const char* missing = nullptr;
    ((missing = find(functions) ? missing : functions.symbol), ...);
    if (!missing) return;
    throw DeviceError(
        fmt::format("{} has no {}: install a driver for CUDA 11.0 or newer", path, missing));
  };
  require(init, driver_version, device_count, device_get, device_name, device_pci_bus_id,
          device_attribute, context_retain, context_release, context_current, context_push,
          context_pop, stream_create, stream_destroy, stream_synchronize, module_load,
          module_unload, module_function, max_active_blocks, launch, memory_info, allocate, free,
          copy_to_host, copy_from_host, copy, fill, allocate_managed, advise, prefetch,
          graph_create, graph_destroy, graph_add_kernel, graph_instantiate, graph_unload,
          graph_launch, function_set_attribute, event_create, event_destroy, event_record,
          event_elapsed, context_synchronize, stream_wait, allocate_host, host_address, free_host,
          stream_query, event_synchronize, graph_set_kernel, function_attribute, limit, set_limit);
  has_linker = find(link_create) && find(link_add) && find(link_complete) && find(link_destroy);
  has_libraries = find(library_load) && find(library_module) && find(library_unload);
  has_conditions = find(condition_create) && find(graph_add_loop);
  has_pools = find(pool_create) && find(pool_destroy) && find(pool_trim) && find(pool_attribute) &&
              find(pool_allocate) && find(pool_free);
}

}  // namespace taichi_like::runtime::cuda
