// The options of a context.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/device_info.h"

namespace taichi_like {

// The vector instructions that CPU kernels may use.
enum class CpuSimd : std::uint8_t { kAuto, kAvx512, kAvx2, kOff };

// Whether neighbouring launches may run as one kernel. kAlways fuses whatever can be, even where
// that is expected to be slower, and waits for the compiler.
enum class Fusion : std::uint8_t { kAuto, kAlways, kOff };

// The width of literals and of `float` and `int` in kernels.
enum class Width : std::uint8_t { k32 = 32, k64 = 64 };

// A member left at its default takes the value of its TI_ environment variable, such as
// TI_FAST_MATH. Only TI_ARCH overrides a value that the program sets.
struct Settings {
  Arch arch = Arch::kCpu;
  bool enable_fallback = true;  // use the CPU if `arch` cannot run here
  Width default_fp = Width::k32;
  Width default_ip = Width::k32;
  bool fast_math = true;
  bool debug = false;  // implies check_out_of_bound
  bool check_out_of_bound = false;
  bool print_ir = false;
  bool kernel_profiler = false;  // time every task, waiting for each
  bool deterministic = false;    // the same bits in every run, whatever the number of threads
  bool autotune = false;         // time a few launch shapes, and keep the fastest
  std::int64_t random_seed = 0;

  bool offline_cache = true;                        // keep machine code on disk between runs
  std::string offline_cache_file_path;              // its folder; empty means ~/.cache/taichi_like
  int offline_cache_max_size_of_files = 100 << 20;  // bytes

  int cpu_max_num_threads = 0;  // 0 takes all that the process may use
  CpuSimd cpu_simd = CpuSimd::kAuto;

  int device_id = 0;
  int cuda_stack_limit = 4096;  // bytes for recursive calls, in each GPU thread
  PoolKind memory_pool = PoolKind::kAuto;
  std::optional<double> device_memory_fraction;  // a cap, as a fraction of the device's total
  std::optional<double> device_memory_gb;        // a cap, in units of 2^30 bytes

  int num_compile_threads = 0;  // for the tasks of one kernel; 0 takes all that the process may use
  bool print_pass_times = false;  // time each step of each compile
  std::string print_ir_after;     // the name of a pass or a stage, or "all"

  bool batch_launches = true;  // hand a GPU's launches to the driver as graphs
  Fusion fuse_launches = Fusion::kAuto;

  bool check_finite = false;  // fail at the line that first makes a NaN or an infinity
};

}  // namespace taichi_like
