#include "codegen/targets/aarch64/aarch64_target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <set>

#include "codegen/errors.h"
#include "codegen/targets/cpu/costs.h"
#include "codegen/targets/cpu/cpu_target.h"
#include "codegen/targets/cpu/cpu_task.h"
#include "codegen/targets/cpu/vector_math.h"

namespace taichi_like::codegen::aarch64 {
namespace {

using cpu::Simd;

void register_back_end() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

Costs neon_costs() {
  Costs costs = cpu::kCosts;
  costs.gathers_strided_lanes = false;  // NEON has no gather
  return costs;
}

class Aarch64Task final : public cpu::CpuTask {
 public:
  Aarch64Task(const Unit& unit, std::size_t index) : CpuTask(unit, index) {}

 private:
  // The release that ends a chunk orders them like any other store.
  void fence_nontemporal_stores(llvm::IRBuilder<>& /*b*/) const override {}

  Value* call_math(Emission& e, ir::Op op, ir::Type type, const ValueList& operands) override {
    const int length = kNeonBytes / byte_size(type);
    const std::string symbol = cpu::vector_math_symbol(op, type, length, "advsimd");
    if (!e.m.signature.fast_math || symbol.empty())
      return CpuTask::call_math(e, op, type, operands);
    return cpu::within_range(e.b, op, cpu::call_on_vectors(e.b, symbol, length, operands));
  }

  // NEON's estimate has 8 bits. Its Newton steps would take more instructions than this.
  Value* fast_rsqrt(Emission& e, Value* x) override {
    return e.b.CreateFDiv(llvm::ConstantFP::get(x->getType(), 1),
                          e.b.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x));
  }
};

class Aarch64Target final : public cpu::CpuTarget {
 public:
  // A processor may imply SVE, for which no code here is written.
  explicit Aarch64Target(const Cpu& cpu)
      : CpuTarget(
            {.machine = {register_back_end, "aarch64-unknown-linux-gnu", cpu.processor,
                         cpu.features + (cpu.features.empty() ? "" : ",") + "+neon,-sve,-sme"},
             .vector_bytes = cpu.vector_bytes,
             .costs = neon_costs()}) {}

 private:
  void emit_task(const Unit& unit, std::size_t index) const override {
    Aarch64Task(unit, index).emit();
  }
};

}  // namespace

Cpu host_cpu(Simd simd) {
  if (simd == Simd::Avx2 || simd == Simd::Avx512) {
    throw CompileError(
        fmt::format("cpu_simd asks for {}, which this CPU does not have. Use \"auto\".",
                    simd == Simd::Avx2 ? "AVX2" : "AVX-512"));
  }
  std::set<std::string> features;  // sorted, so that the text is reproducible
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    if (feature.getValue()) features.insert("+" + feature.getKey().str());
  }
  return {llvm::sys::getHostCPUName().str(), fmt::to_string(fmt::join(features, ",")),
          simd == Simd::Off ? 0 : kNeonBytes};
}

std::unique_ptr<Target> make_target(const Cpu& cpu) { return std::make_unique<Aarch64Target>(cpu); }

}  // namespace taichi_like::codegen::aarch64
