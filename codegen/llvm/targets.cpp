// Chooses targets, and sets LLVM up for them.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <ranges>
#include <set>

#include "codegen/backend.h"
#include "codegen/llvm/setup.h"
#include "codegen/target.h"

namespace taichi_like::codegen {
namespace {

struct GpuGeneration {
  int sm;
  int oldest_ptx;  // that can describe it
};

// The targets that LLVM 22 knows. Code for one runs on every later device.
constexpr std::array<GpuGeneration, 19> kGenerations{{{50, 40},
                                                      {52, 41},
                                                      {53, 42},
                                                      {60, 50},
                                                      {61, 50},
                                                      {62, 50},
                                                      {70, 60},
                                                      {72, 61},
                                                      {75, 63},
                                                      {80, 70},
                                                      {86, 71},
                                                      {87, 74},
                                                      {89, 78},
                                                      {90, 78},
                                                      {100, 86},
                                                      {103, 88},
                                                      {110, 90},
                                                      {120, 87},
                                                      {121, 88}}};
constexpr int kOldestPtx = 63;
constexpr std::array kPtxVersions{63, 64, 65, 70, 71, 72, 73, 74, 75, 76, 77,
                                  78, 80, 81, 82, 83, 84, 85, 86, 87, 88, 90};

}  // namespace

void initialise_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // These options are global, but this copy of LLVM is ours alone.
    const std::array options{
        "taichi_like",
        // Schedulers are quadratic in a block's length, and out-of-order cores gain nothing.
        "-enable-misched=false", "-disable-post-ra",
        // It can move a large frame's probing loop, which overwrites r11, to where r11 is live.
        "-enable-shrink-wrap=false"};
    llvm::cl::ParseCommandLineOptions(options.size(), options.data());
    // Unwinding through LLVM leaks some memory, which is better than ending the user's process.
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { internal_error(fmt::format("LLVM: {}", reason)); });
  });
}

std::string llvm_version() { return LLVM_VERSION_STRING; }

std::string digest(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<kDigestLength / 2>(llvm::arrayRefFromStringRef(bytes)),
                     true);
}

Target host_target(Simd simd) {
  const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  const auto has_all = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return host.lookup(name); });
  };
  const bool avx2 = has_all({"avx2", "fma"});
  const bool avx512 = avx2 && has_all({"avx512f", "avx512vl", "avx512bw", "avx512dq"});
  if ((simd == Simd::Avx512 && !avx512) || (simd == Simd::Avx2 && !avx2)) {
    throw CompileError(
        fmt::format("cpu_simd asks for {}, which this CPU does not have. Use \"auto\".",
                    simd == Simd::Avx2 ? "AVX2" : "AVX-512"));
  }
  Target target{.processor = llvm::sys::getHostCPUName().str(), .has_avx512 = avx512};
  if (simd != Simd::Off) target.vector_bytes = avx512 && simd != Simd::Avx2 ? 64 : avx2 ? 32 : 0;

  // Sorted, this is the same text on every run, with what is off after what is on.
  std::set<std::string> features;
  for (const auto& feature : host) {
    const llvm::StringRef name = feature.getKey();
    const bool is_wide = name.starts_with("avx512") || name.starts_with("avx10");
    const bool on = feature.getValue() && (!is_wide || target.vector_bytes == 64);
    features.insert((on ? "+" : "-") + name.str());
  }
  target.features = fmt::to_string(fmt::join(features, ","));
  return target;
}

Target cuda_target(int compute_capability, int driver_ptx) {
  if (driver_ptx < kOldestPtx) {
    throw CompileError("the NVIDIA driver is too old: install one for CUDA 10.0 or newer");
  }
  const int ptx = *std::prev(std::ranges::upper_bound(kPtxVersions, driver_ptx));
  for (const GpuGeneration& generation : std::views::reverse(kGenerations)) {
    if (generation.sm > compute_capability || generation.oldest_ptx > ptx) continue;
    return {.gpu = true,
            .processor = fmt::format("sm_{}", generation.sm),
            .features = fmt::format("+ptx{}", ptx),
            .sm = generation.sm,
            .ptx = ptx};
  }
  throw CompileError(
      fmt::format("this GPU has compute capability {}.{}, and 5.0 is the lowest that "
                  "works. Use arch=ti.cpu.",
                  compute_capability / 10, compute_capability % 10));
}

}  // namespace taichi_like::codegen
