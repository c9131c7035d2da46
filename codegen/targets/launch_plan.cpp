#include "codegen/targets/launch_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace taichi_like::codegen {

using namespace ir;

namespace {

// A print under an `if` may never run, so it does not force the host to wait.
bool needs_prompt_report(const Module& m, Id task) {
  for (Id id = task; id < m[task].ref; ++id) {
    if (m.op(id) == Op::Report) return true;
    if (m.op(id) == Op::If) id = m[id].ref;
  }
  const auto inside = std::span(m.instructions).subspan(task, m[task].ref - task);
  return std::ranges::any_of(inside, [&](const Instruction& at) {
    return (at.op == Op::Report || at.op == Op::Call) && at.ref != kNoMessage &&
           m.signature.messages[at.ref].kind == Message::Kind::Failure;
  });
}

// The symbol includes the kernel's name, reduced to ASCII identifier characters, for profilers.
std::string task_symbol(const Signature& signature, std::size_t task) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string name = signature.name;
  std::ranges::replace_if(
      name, [&](char c) { return kPlain.find(c) == std::string_view::npos; }, '_');
  return fmt::format("kernel_{}_{}", name, task);
}

}  // namespace

ArgumentLayout::ArgumentLayout(const Signature& signature)
    : size_(param(static_cast<std::uint32_t>(signature.params.size()))) {
  for (const Buffer& buffer : signature.buffers) {
    first_word_.push_back(size_);
    if (buffer.kind != BufferKind::Scratch && buffer.kind != BufferKind::Shared) size_ += 1;
    if (buffer.kind == BufferKind::Array) size_ += buffer.rank;
    if (buffer.strided) size_ += buffer.rank + 2;
  }
}

std::uint32_t ArgumentLayout::word_of(const Module& module, Id ambient) const {
  const Instruction& at = module[ambient];
  if (at.op == Op::Entropy) return abi::kRandomKeyWord;
  if (at.op == Op::Param) return param(at.ref);
  const std::uint32_t extents = at.op == Op::Stride ? module.buffer(at.ref).rank : 0;
  return address(at.ref) + 1 + extents + module.axis(ambient);
}

std::optional<TripCount> TripCount::of(const Module& module, Id loop, const ArgumentLayout& layout,
                                       std::size_t axis) {
  const auto word_of = [&](Id ambient) { return layout.word_of(module, ambient); };
  const auto begin = HostValue::of(module, module.operand(loop, 2 * axis), word_of);
  const auto end = HostValue::of(module, module.operand(loop, (2 * axis) + 1), word_of);
  return begin && end ? std::optional(TripCount{*begin, *end}) : std::nullopt;
}

std::int64_t TripCount::evaluate(std::span<const abi::Word> arguments) const {
  const std::int64_t first = begin.evaluate(arguments).as_int();
  const std::int64_t last = end.evaluate(arguments).as_int();
  std::int64_t trips = 0;
  if (last <= first) return 0;
  return __builtin_sub_overflow(last, first, &trips) ? std::numeric_limits<std::int64_t>::max()
                                                     : trips;
}

LaunchPlan::LaunchPlan(const Module& module, const Target& target, Tuning tuning)
    : layout(module.signature) {
  for (const Id task : module.tasks()) {
    symbols.push_back(task_symbol(module.signature, tasks.size()));
    const LoopTuning wish = tasks.size() < tuning.size() ? tuning[tasks.size()] : LoopTuning{};
    TaskLaunch& launch = tasks.emplace_back();
    launch.task = task;
    launch.loop = module.loop_of(task);
    launch.reports = needs_prompt_report(module, task);
    for (Id id = task; id < module[task].ref; ++id) {
      if (module.op(id) == Op::Store && module.buffer(module[id].ref).rank == 0)
        launch.stored_scalars.push_back(module[id].ref);
    }
    if (launch.loop != kNoId) target.plan_launch(module, layout, wish, launch);
  }
}

}  // namespace taichi_like::codegen
