// The CPUs on which this process may run.
#pragma once

#include <sched.h>

#include <array>

namespace taichi_like::runtime {

struct CpuMask {
  std::array<cpu_set_t, 8> sets{};  // room for 8192 CPUs

  int count() const { return CPU_COUNT_S(sizeof sets, sets.data()); }
};

// The calling thread's affinity.
CpuMask thread_cpus();
// The same, plus the CPUs that it had before an OpenMP runtime bound it to fewer.
CpuMask process_cpus();

}  // namespace taichi_like::runtime
