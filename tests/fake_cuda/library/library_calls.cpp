// Libraries. Each is one module, and has that module's handle.
#include "tests/fake_cuda/library/gpu.h"

using namespace fake_cuda;

extern "C" {
#pragma GCC visibility push(default)

int cuLibraryLoadData(void** library, const void* image, int* options, void** values,
                      unsigned count, int* /*library_options*/, void** /*library_values*/,
                      unsigned /*library_count*/) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  const int result = load_module(library, image, count, options, values);
  if (result == 0) gpu().modules[*library].is_library = true;
  return result;
}

int cuLibraryGetModule(void** module, void* library) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().modules.contains(library)) return call.misuse("no such library", 400);
  *module = library;
  return call.result();
}

int cuLibraryUnload(void* library) {
  const Call call(__func__, Needs::kContext);
  const auto found = gpu().modules.find(library);
  if (found == gpu().modules.end() || !found->second.is_library)
    return call.misuse("no such library", 400);
  gpu().modules.erase(found);
  return call.result();
}

#pragma GCC visibility pop
}
