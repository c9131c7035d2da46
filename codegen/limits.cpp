#include "codegen/limits.h"

#include <fmt/format.h>

#include "codegen/analysis/values.h"
#include "codegen/ir/refusal.h"
#include "codegen/ir/simt.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// CUDA gives a thread 512 KiB, and a Python thread's stack may be little more.
constexpr std::int64_t kMaxLocalBytes = 480 << 10;

bool is_warp_match(const Instruction& at) {
  const auto kind = static_cast<SimtKind>(at.imm);
  return at.op == Op::Simt && (kind == SimtKind::MatchAny || kind == SimtKind::MatchAll);
}

void check_task(const Module& m, Id task, const Target& target) {
  std::int64_t local_bytes = 0;
  for (Id id = task; id < m[task].ref; ++id) {
    const Instruction& at = m[id];
    if (at.op == Op::Local) local_bytes += std::int64_t{at.count} * byte_size(at.type);
    if (local_bytes > kMaxLocalBytes) {
      refuse(m.signature, at.location,
             fmt::format("indexes more than {} KiB of local vectors and matrices at run time. Keep "
                         "large tables in a field.",
                         kMaxLocalBytes >> 10));
    }
    if (at.op == Op::Function && has_op(m, id, Op::Local)) {
      refuse(m.signature, at.location,
             "has a recursive function that indexes a local of more than 16 entries at run time. "
             "Use a field for it.");
    }
    if (at.op == Op::Report && at.operand_count > abi::kMaxMessageValues) {
      refuse(m.signature, at.location,
             fmt::format("shows more than {} values in one message. Split it up.",
                         abi::kMaxMessageValues));
    }
    if (is_warp_match(at) && target.sm < 70) {
      refuse(m.signature, at.location,
             "uses warp.match_any or warp.match_all, which need a GPU of compute capability 7.0. "
             "Compare the lanes with shuffles or ballots.");
    }
  }
}

}  // namespace

void check_limits(const Module& module, const LaunchPlan& plan, const Target& target) {
  for (const TaskLaunch& task : plan.tasks) check_task(module, task.task, target);
  const std::size_t max_words =
      (target.sm >= 70 && target.ptx >= 81 ? 32764 : 4096) / sizeof(abi::Word);
  if (target.gpu && plan.layout.size() > max_words) {
    refuse(module.signature, {},
           fmt::format("has {} words of arguments and fields, and this GPU takes {}. Pass large "
                       "values in an ndarray, or split the kernel.",
                       plan.layout.size(), max_words));
  }
}

}  // namespace taichi_like::codegen
