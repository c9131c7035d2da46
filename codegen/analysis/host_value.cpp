#include "codegen/analysis/host_value.h"

#include <algorithm>
#include <array>

#include "codegen/ir/fold.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr std::size_t kMaxSteps = 64;

}  // namespace

std::optional<HostValue> HostValue::of(const Module& module, Id value, const WordOf& word_of) {
  HostValue made;
  return made.add(module, value, word_of, 0) ? std::optional(std::move(made)) : std::nullopt;
}

bool HostValue::add(const Module& m, Id id, const WordOf& word_of, std::size_t depth) {
  const Op op = m.op(id);
  if (!is_pure(op) || op == Op::Entropy || is_float(m.type(id)) ||
      steps_.size() + depth >= kMaxSteps) {
    return false;
  }
  const auto constant = m.constant(id);
  Step step{op, m.type(id), constant ? constant->bits : is_ambient(op) ? word_of(id) : 0};
  for (const Id operand : m.operands(id)) {
    if (!add(m, operand, word_of, depth + 1)) return false;
    step.operands.push_back(steps_.size() - 1);
  }
  steps_.push_back(std::move(step));
  return true;
}

Constant HostValue::evaluate(std::span<const abi::Word> words) const {
  return evaluate(steps_.back(), words);
}

Constant HostValue::evaluate(const Step& step, std::span<const abi::Word> words) const {
  if (step.operands.empty())
    return Constant::of_bits(step.type, step.op == Op::Const ? step.imm : words[step.imm]);
  std::array<Constant, 3> operands;
  std::ranges::transform(step.operands, operands.begin(),
                         [&](std::size_t at) { return evaluate(steps_[at], words); });
  return fold(step.op, step.type, std::span(operands).first(step.operands.size()));
}

bool HostValue::reads_word_below(std::uint32_t end) const {
  return std::ranges::any_of(steps_, [&](const Step& step) {
    return step.operands.empty() && step.op != Op::Const && step.imm < end;
  });
}

}  // namespace taichi_like::codegen
