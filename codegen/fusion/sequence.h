// Neighbouring launches, and which memory they share.
#pragma once

#include <memory>
#include <vector>

#include "codegen/fusion/outline.h"
#include "codegen/ir/builder.h"

namespace taichi_like::codegen::fusion {

struct Member {
  std::shared_ptr<const Outline> outline;
  // The sequence's number for each view. Numbers rise in the order of their first use, those of one
  // member are distinct, and buffers with different numbers do not overlap.
  std::vector<ir::BufferId> buffers;
  std::shared_ptr<const Outline> prelude;  // see clocks.h
};

struct Sequence {
  std::vector<Member> members;
  std::vector<ir::Buffer> buffers;

  // Its first `count` members, with their buffers.
  Sequence first(std::size_t count) const;
  // The signature of a fused kernel: these buffers, and each member's params in turn. Throws
  // Obstacle if the members round differently.
  ir::Signature signature() const;
  // Where a member's params start in that signature.
  std::uint32_t first_param(std::size_t member) const;
};

// Appends code that has a member's params and buffers to a kernel with the sequence's signature.
void append_code(const Sequence& sequence, std::size_t member, const ir::Module& code,
                 ir::Builder& out);

// One loop that does the work of the members' loops, one each. Throws Obstacle unless each
// iteration depends only on the same iteration of earlier members.
ir::Module merge(const Sequence& sequence, const Costs& costs);

}  // namespace taichi_like::codegen::fusion
