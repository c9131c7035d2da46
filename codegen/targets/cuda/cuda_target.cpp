#include "codegen/targets/cuda/cuda_target.h"

#include <fmt/format.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/TargetSelect.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "codegen/errors.h"
#include "codegen/ir/refusal.h"
#include "codegen/ir/simt.h"
#include "codegen/llvm/llvm_target.h"
#include "codegen/llvm/outliner.h"
#include "codegen/targets/cuda/costs.h"
#include "codegen/targets/cuda/cuda_task.h"
#include "codegen/targets/cuda/libdevice.h"
#include "codegen/targets/cuda/planning.h"
#include "codegen/targets/lane_plan.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;

struct Generation {
  int sm;
  int oldest_ptx;  // the first PTX version that supports it
};

// The targets that LLVM 22 knows. Code for one runs on every later device.
constexpr std::array<Generation, 19> kGenerations{{{50, 40},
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

constexpr int kMaxStackBytes = 256 << 10;  // half of what CUDA gives a thread

// Our own passes have already folded and numbered values.
constexpr const char* kPasses =
    "function(sroa,early-cse<memssa>,simplifycfg,combine,"
    "loop-mssa(loop-rotate,licm),loop(indvars),loop-unroll<O3>,sroa,early-cse<memssa>,"
    "combine,adce,simplifycfg)";

// Invariant calls leave their loops first: once inlined, they have branches, and cannot move.
constexpr const char* kLinkingPasses =
    "function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(loop-rotate,licm)),"
    "nvvm-reflect,always-inline,globaldce,";

void register_back_end() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

bool is_warp_match(const Module& m, Id id) {
  return m.op(id) == Op::Simt &&
         (m.simt_kind(id) == SimtKind::MatchAny || m.simt_kind(id) == SimtKind::MatchAll);
}

class CudaTarget final : public LlvmTarget {
 public:
  CudaTarget(Isa isa, int stack_bytes)
      : LlvmTarget({.register_back_end = register_back_end,
                    .triple = "nvptx64-nvidia-cuda",
                    .processor = fmt::format("sm_{}", isa.sm),
                    .features = fmt::format("+ptx{}", isa.ptx),
                    .passes = kPasses,
                    .loads_text = true},
                   "",
                   {.mask_registers = true,
                    .warps = true,
                    .vector_atomics = isa.sm >= 90 && isa.ptx >= 81,
                    .aligned_accesses = true,
                    .stack_bytes = std::min(stack_bytes, kMaxStackBytes)},
                   kCosts),
        isa_(isa) {}

  LanePlan plan_lanes(const Module& m, Id task, const Uses& /*uses*/,
                      const LaneRequest& /*request*/) const override {
    const Id loop = m.loop_of(task);
    if (loop == kNoId) return {};
    return {m.plan(task).serial ? Plan{.flatten = m.rank(loop) > 1} : plan_threads(m, loop)};
  }

  void plan_launch(const Module& m, const ArgumentLayout& layout, const LoopTuning& tuning,
                   TaskLaunch& launch) const override {
    plan_blocks(m, layout, tuning, launch);
  }

  void check_limits(const Module& m, const LaunchPlan& plan) const override {
    for (Id id = 0; isa_.sm < 70 && id < m.size(); ++id) {
      if (!is_warp_match(m, id)) continue;
      refuse(m.signature, m[id].location,
             "uses warp.match_any or warp.match_all, which need a GPU of compute capability 7.0. "
             "Compare the lanes with shuffles or ballots.");
    }
    const std::size_t max_words =
        (isa_.sm >= 70 && isa_.ptx >= 81 ? 32764 : 4096) / sizeof(abi::Word);
    if (plan.layout.size() <= max_words) return;
    refuse(m.signature, {},
           fmt::format("has {} words of arguments and fields, and this GPU takes {}. Pass large "
                       "values in an ndarray, or split the kernel.",
                       plan.layout.size(), max_words));
  }

  std::span<const LoopTuning> tuning_candidates() const override { return kTuningCandidates; }

  std::string describe_tuning(const LoopTuning& tuning, const TaskLaunch& launch,
                              int lanes) const override {
    if (tuning.block_size != 0) return fmt::format("blocks of {}", launch.block_size);
    if (tuning.waves != 1) return fmt::format("a grid {} times as large", launch.waves);
    return fmt::format("{} iterations for each thread", lanes);
  }

 private:
  void emit_task(const Unit& unit, std::size_t index) const override {
    cuda::emit_task(unit, index);
  }

  // LLVM allocates too little space for a PTX argument that is a vector of i1. Only light loops,
  // which have several lanes, contain such vectors.
  bool can_outline(llvm::Function& function) const override {
    return llvm::none_of(llvm::instructions(function), [](const llvm::Instruction& at) {
      return at.getType()->isVectorTy() && at.getType()->isIntOrIntVectorTy(1);
    });
  }

  void adapt_piece(llvm::Function& piece) const override {
    piece.removeFnAttr("nvvm.maxntid");
    piece.removeFnAttr("nvvm.minctasm");
  }

  // LLVM turns a select of two parameters into a load from a selected address. In a function that
  // is invalid PTX, and the assembler silently takes one of the two. A freeze hides the loads.
  void finish(llvm::Module& module) const override {
    for (llvm::Function& function : module) {
      if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
        continue;
      llvm::IRBuilder<> b(&function.front(), function.front().getFirstNonPHIOrDbgOrAlloca());
      for (llvm::Argument& parameter : function.args()) {
        parameter.removeAttr(llvm::Attribute::NoUndef);
        llvm::Value* frozen = b.CreateFreeze(&parameter);
        parameter.replaceUsesWithIf(frozen,
                                    [&](llvm::Use& use) { return use.getUser() != frozen; });
      }
    }
  }

  std::string link_library(llvm::Module& module, bool fast_math) const override {
    return link_libdevice(module, fast_math) ? kLinkingPasses : "";
  }

  Isa isa_;
};

}  // namespace

Isa choose_isa(int compute_capability, int driver_ptx) {
  if (driver_ptx < kOldestPtx) {
    throw CompileError("the NVIDIA driver is too old: install one for CUDA 10.0 or newer");
  }
  const int ptx = *std::prev(std::ranges::upper_bound(kPtxVersions, driver_ptx));
  for (const Generation& generation : std::views::reverse(kGenerations)) {
    if (generation.sm <= compute_capability && generation.oldest_ptx <= ptx)
      return {generation.sm, ptx};
  }
  throw CompileError(
      fmt::format("this GPU has compute capability {}.{}, and 5.0 is the lowest that "
                  "works. Use arch=ti.cpu.",
                  compute_capability / 10, compute_capability % 10));
}

std::unique_ptr<Target> make_target(Isa isa, int stack_bytes) {
  return std::make_unique<CudaTarget>(isa, stack_bytes);
}

bool is_in_pieces(std::string_view ptx) {
  return ptx.find(std::string(" ") + kPieceName) != std::string_view::npos;
}

}  // namespace taichi_like::codegen::cuda
