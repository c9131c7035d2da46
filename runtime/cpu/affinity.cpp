// Under OMP_PROC_BIND, loading an OpenMP runtime, as `import torch` does, binds the main thread to
// one core. The runtime's places still span what taskset, mpirun or a scheduler gave the process.
#include "runtime/cpu/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

namespace taichi_like::runtime {
namespace {

bool openmp_may_bind() {
  constexpr std::array kVariables{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                  "KMP_AFFINITY"};
  return std::ranges::any_of(kVariables, [](const char* name) { return std::getenv(name); });
}

// Wheels bundle their own renamed OpenMP runtimes, and Python loads them with local symbols, so
// every library must be searched.
std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

template <class Signature>
Signature* function_of(void* library, const char* name) {
  return reinterpret_cast<Signature*>(dlsym(library, name));
}

void add_places(void* library, CpuMask& mask) {
  auto* const count_places = function_of<int()>(library, "omp_get_num_places");
  auto* const count_cpus = function_of<int(int)>(library, "omp_get_place_num_procs");
  auto* const get_cpus = function_of<void(int, int*)>(library, "omp_get_place_proc_ids");
  if (count_places == nullptr || count_cpus == nullptr || get_cpus == nullptr) return;
  for (int place = count_places() - 1; place >= 0; --place) {
    std::vector<int> cpus(count_cpus(place));
    get_cpus(place, cpus.data());
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask.sets, mask.sets.data());
  }
}

}  // namespace

CpuMask thread_cpus() {
  CpuMask mask;
  if (sched_getaffinity(0, sizeof mask.sets, mask.sets.data()) != 0) {
    for (int cpu = 0; cpu < get_nprocs(); ++cpu) CPU_SET_S(cpu, sizeof mask.sets, mask.sets.data());
  }
  return mask;
}

CpuMask process_cpus() {
  CpuMask mask = thread_cpus();
  if (!openmp_may_bind()) return mask;
  for (const std::string& path : loaded_libraries()) {
    void* library = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    add_places(library, mask);
    dlclose(library);
  }
  return mask;
}

}  // namespace taichi_like::runtime
