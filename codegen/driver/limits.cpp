#include "codegen/driver/limits.h"

#include <fmt/format.h>

#include "codegen/ir/refusal.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// CUDA gives a thread 512 KiB, and a Python thread's stack may be little more.
constexpr std::int64_t kMaxLocalBytes = 480 << 10;

void check_task(const Module& m, Id task) {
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
    if (at.op == Op::Report && at.operand_count > abi::kMaxMessageValues) {
      refuse(m.signature, at.location,
             fmt::format("shows more than {} values in one message. Split it up.",
                         abi::kMaxMessageValues));
    }
  }
}

}  // namespace

void check_limits(const Module& module, const LaunchPlan& plan, const Target& target) {
  for (const TaskLaunch& task : plan.tasks) check_task(module, task.task);
  target.check_limits(module, plan);
}

}  // namespace taichi_like::codegen
