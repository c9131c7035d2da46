#include "codegen/targets/x86/x86_target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <set>

#include "codegen/errors.h"
#include "codegen/targets/cpu/cpu_target.h"
#include "codegen/targets/cpu/cpu_task.h"
#include "codegen/targets/x86/costs.h"
#include "codegen/targets/x86/math_library.h"
#include "codegen/targets/x86/rsqrt.h"
#include "codegen/targets/x86/store_masks.h"

namespace taichi_like::codegen::x86 {
namespace {

using cpu::Simd;

void register_back_end() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
}

class X86Task final : public cpu::CpuTask {
 public:
  X86Task(const Unit& unit, std::size_t index, const Cpu& cpu) : CpuTask(unit, index), cpu_(cpu) {
    function().addFnAttr("prefer-vector-width", "512");
  }

 private:
  void fence_nontemporal_stores(llvm::IRBuilder<>& b) const override {
    b.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
  }

  Value* call_math(Emission& e, ir::Op op, ir::Type type, const ValueList& operands) override {
    Value* result = call_vector_library(e, cpu_, op, type, operands);
    return result != nullptr ? result : CpuTask::call_math(e, op, type, operands);
  }

  Value* fast_rsqrt(Emission& e, Value* x) override { return emit_rsqrt(e, cpu_, x); }

  const Cpu& cpu_;
};

class X86Target final : public cpu::CpuTarget {
 public:
  explicit X86Target(const Cpu& cpu)
      : CpuTarget({.machine = {register_back_end, "x86_64-unknown-linux-gnu", cpu.processor,
                               cpu.features},
                   .variant = cpu.has_avx512 ? "avx512" : "",
                   .vector_bytes = cpu.vector_bytes,
                   .has_mask_registers = cpu.vector_bytes == 64,
                   .costs = costs_of(cpu)}),
        cpu_(cpu) {}

 private:
  void emit_task(const Unit& unit, std::size_t index) const override {
    X86Task(unit, index, cpu_).emit();
  }

  void finish(llvm::Module& module) const override {
    expand_estimates(module, cpu_);
    hide_store_masks(module);
  }

  Cpu cpu_;
};

}  // namespace

Cpu host_cpu(Simd simd) {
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
  Cpu cpu{.processor = llvm::sys::getHostCPUName().str(), .has_avx512 = avx512};
  if (simd != Simd::Off) cpu.vector_bytes = avx512 && simd != Simd::Avx2 ? 64 : avx2 ? 32 : 0;

  // Sorting makes the text reproducible, and puts disabled features after enabled ones.
  std::set<std::string> features;
  for (const auto& feature : host) {
    const llvm::StringRef name = feature.getKey();
    const bool is_wide = name.starts_with("avx512") || name.starts_with("avx10");
    const bool on = feature.getValue() && (!is_wide || cpu.vector_bytes == 64);
    features.insert((on ? "+" : "-") + name.str());
  }
  cpu.features = fmt::to_string(fmt::join(features, ","));
  return cpu;
}

std::unique_ptr<Target> make_target(const Cpu& cpu) { return std::make_unique<X86Target>(cpu); }

}  // namespace taichi_like::codegen::x86
