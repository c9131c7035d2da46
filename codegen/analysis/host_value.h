// An integer of a kernel that the host can compute from the arguments of a launch.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "codegen/ir/module.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen {

class HostValue {
 public:
  // Where an ambient value lies among the words.
  using WordOf = std::function<std::uint32_t(ir::Id)>;

  // Nothing if it reads memory, is random, or uses floats, which the host might round differently.
  static std::optional<HostValue> of(const ir::Module& module, ir::Id value, const WordOf& word_of);
  ir::Constant evaluate(std::span<const abi::Word> words) const;
  bool reads_word_below(std::uint32_t end) const;

  bool operator==(const HostValue&) const = default;
  // For driver/encoding.h.
  friend auto members(HostValue& value) { return std::tie(value.steps_); }

 private:
  struct Step {
    ir::Op op;
    ir::Type type;
    std::uint64_t imm;  // a constant's bits, or a word's index
    std::vector<std::size_t> operands;

    bool operator==(const Step&) const = default;
    friend auto members(Step& step) {
      return std::tie(step.op, step.type, step.imm, step.operands);
    }
  };

  bool add(const ir::Module& module, ir::Id id, const WordOf& word_of, std::size_t depth);
  ir::Constant evaluate(const Step& step, std::span<const abi::Word> words) const;

  std::vector<Step> steps_;  // a tree, with its root last
};

}  // namespace taichi_like::codegen
