#include "codegen/fusion/sequence.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

class AppendMember : public Rewriter {
 public:
  AppendMember(const Sequence& sequence, std::size_t k, const Module& code, Builder& output)
      : Rewriter(code, output), member_(sequence.members[k]) {
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) == Op::Param) bind(id, out.param(sequence.first_param(k) + in[id].ref));
    }
  }

  void append() { rewrite_range(in.top_level()); }

 private:
  Location map_location(Location /*location*/) override { return {}; }
  void rewrite(Id id) override {
    is_access(in.op(id)) ? copy_access(id, member_.buffers[in[id].ref], in[id].strategy) : copy(id);
  }

  const Member& member_;
};

}  // namespace

Sequence Sequence::first(std::size_t count) const {
  Sequence prefix = *this;
  prefix.members.resize(count);
  BufferId end = 0;
  for (const Member& member : prefix.members) {
    for (const BufferId buffer : member.buffers) end = std::max(end, buffer + 1);
  }
  prefix.buffers.resize(end);
  return prefix;
}

Signature Sequence::signature() const {
  Signature joined{.buffers = buffers};
  std::vector<std::string> names;
  std::set<bool> fast_math;
  std::set<bool> has_f16;  // such a task may keep denormals that another would flush
  for (const Member& member : members) {
    const Module& m = member.outline->module;
    if (std::ranges::count(names, m.signature.name) == 0) names.push_back(m.signature.name);
    joined.params.insert(joined.params.end(), m.signature.params.begin(), m.signature.params.end());
    fast_math.insert(m.signature.fast_math);
    for (const Id loop : member.outline->loops()) {
      const auto inside = std::span(m.instructions).subspan(loop, m[loop].ref - loop);
      has_f16.insert(std::ranges::count(inside, Type::F16, &Instruction::type) != 0);
    }
  }
  if (fast_math.size() > 1) throw Obstacle("only some of the kernels have fast_math");
  if (has_f16.size() > 1) throw Obstacle("only some of the loops use f16");
  joined.name = fmt::format("{}", fmt::join(names, "+"));
  joined.fast_math = *fast_math.begin();
  return joined;
}

std::uint32_t Sequence::first_param(std::size_t member) const {
  std::size_t count = 0;
  for (const Member& earlier : std::span(members).first(member))
    count += earlier.outline->module.signature.params.size();
  return static_cast<std::uint32_t>(count);
}

void append_code(const Sequence& sequence, std::size_t member, const Module& code, Builder& out) {
  AppendMember(sequence, member, code, out).append();
}

Module merge(const Sequence& sequence, const Costs& costs) {
  Builder joined(sequence.signature());
  for (std::size_t k = 0; k < sequence.members.size(); ++k)
    append_code(sequence, k, sequence.members[k].outline->module, joined);
  Module fused = fuse_loops(joined.finish(), costs);
  if (std::ranges::count(fused.instructions, Op::Parallel, &Instruction::op) != 1)
    throw Obstacle("an iteration may depend on another, or on code between the loops");
  return fused;
}

}  // namespace taichi_like::codegen::fusion
