// The backward sweep computes values again instead of remembering them, which works only if nothing
// private to the kernel is mutable.
#include "codegen/autodiff/normalise.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Each access at a run-time index costs a select for every entry.
constexpr std::uint32_t kMaxIndexedEntries = 512;

// Leaves only locals that promote_locals can turn into values.
class IsolateLocals : public Rewriter {
 public:
  explicit IsolateLocals(const Module& module)
      : Rewriter(module), in_memory_(locals_in_memory(module)) {}

 private:
  Id number(std::uint32_t k) { return out.integer(Type::I32, k); }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::Parallel) return rewrite_parallel(id);
    if (op != Op::Get && op != Op::Set && op != Op::Update) return copy(id);
    const Id local = in.operand(id, 0);
    if (const auto shared = shared_.find(local); shared != shared_.end()) {
      return access_scratch(id, shared->second);
    }
    in_memory_[local] && !in.constant(in.operand(id, 1)) ? access_each_entry(id) : copy(id);
  }

  void rewrite_parallel(Id loop) {
    for (Id id = loop; id < in[loop].ref; ++id) {
      if (in.op(id) != Op::Set && in.op(id) != Op::Update) continue;
      const Id local = in.operand(id, 0);
      if (local > loop || shared_.contains(local)) continue;
      const BufferId buffer = add_scratch(out.signature(), in.type(local), in[local].count);
      shared_[local] = buffer;
      for (std::uint32_t k = 0; k < in[local].count; ++k) {
        out.store(buffer, {}, number(k), Values{out.get(map(local), number(k))});
      }
    }
    copy(loop);
    for (const auto& [local, buffer] : shared_) {
      for (std::uint32_t k = 0; k < in[local].count; ++k) {
        out.set(map(local), number(k), out.load(buffer, {}, number(k), 1).front());
      }
    }
    shared_.clear();
  }

  Id clamped_index(Id access) {
    const Id wanted = out.cast(Type::U32, map(in.operand(access, 1)));
    const Id last = out.integer(Type::U32, in[in.operand(access, 0)].count - 1);
    return out.cast(Type::I32, out.binary(Op::Min, wanted, last));
  }

  void access_scratch(Id id, BufferId buffer) {
    const Id index = clamped_index(id);
    if (in.op(id) == Op::Get) return bind(id, out.load(buffer, {}, index, 1).front());
    const Values value{map(in.operand(id, 2))};
    if (in.op(id) == Op::Set) return out.store(buffer, {}, index, value);
    bind(id, out.atomic(in[id].combine, buffer, {}, index, value).front());
  }

  void access_each_entry(Id id) {
    const std::uint32_t count = in[in.operand(id, 0)].count;
    if (count > kMaxIndexedEntries) {
      refuse_derivative(in.signature, in[id].location,
                        fmt::format("it indexes a local of more than {} entries at run time. Keep "
                                    "the table in a field.",
                                    kMaxIndexedEntries));
    }
    const Id local = map(in.operand(id, 0));
    const Id index = clamped_index(id);
    const auto choose = [&](std::uint32_t k, Id chosen, Id other) {
      return out.select(out.binary(Op::Eq, index, number(k)), chosen, other);
    };
    Id old = out.get(local, number(0));
    for (std::uint32_t k = 1; k < count; ++k) old = choose(k, out.get(local, number(k)), old);
    bind(id, old);
    if (in.op(id) == Op::Get) return;
    Id value = map(in.operand(id, 2));
    if (in.op(id) == Op::Update) value = out.binary(in[id].combine, old, value);
    for (std::uint32_t k = 0; k < count; ++k) {
      out.set(local, number(k), choose(k, value, out.get(local, number(k))));
    }
  }

  std::vector<bool> in_memory_;
  std::map<Id, BufferId> shared_;  // inside a parallel loop
};

// An opcode that is added to the IR is refused until it is listed here, with rules in both modes.
bool has_rules(Op op) {
  return is_pure(op) || is_access(op) || info(op).form == Form::Marker || op == Op::If ||
         is_loop(op) || op == Op::Function || op == Op::Recurse || op == Op::Random ||
         op == Op::Report || op == Op::Check || op == Op::Poison;
}

}  // namespace

bool has_any_pair(const BufferPairs& derivatives) {
  return std::ranges::any_of(derivatives, [](BufferId id) { return id != kNoBuffer; });
}

Module normalise_for_derivatives(const Module& module) {
  const Module without_exits = lower_exits(module);
  // Cheap ifs stay: a side that is not taken may have no finite derivative.
  Module m = drop_dead_code(promote_locals(IsolateLocals(without_exits).run()));
  for (const Instruction& at : m.instructions) {
    if (is_access(at.op) && m.buffer(at.ref).kind == BufferKind::Shared) {
      refuse_derivative(m.signature, at.location,
                        "a shared array has no derivative. Use a field or a local.");
    }
    if (has_rules(at.op)) continue;
    refuse_derivative(m.signature, at.location,
                      fmt::format("the operation `{}` has no derivative. Move it to a kernel that "
                                  "is not differentiated.",
                                  info(at.op).name));
  }
  return m;
}

std::vector<BufferId> add_scratch_derivatives(Module& module, BufferPairs& derivatives) {
  derivatives.resize(module.signature.buffers.size(), kNoBuffer);
  std::vector<BufferId> added;
  for (const Instruction& at : module.instructions) {
    if (!is_access(at.op) || at.op == Op::Store || !is_float(at.type)) continue;
    const Buffer& buffer = module.buffer(at.ref);
    if (buffer.kind != BufferKind::Scratch || derivatives[at.ref] != kNoBuffer) continue;
    derivatives[at.ref] = add_scratch(module.signature, at.type, buffer.components);
    added.push_back(derivatives[at.ref]);
  }
  return added;
}

void refuse_derivative(const Signature& signature, Location location, std::string_view cause) {
  const std::string place = describe(signature, location);
  throw NotDifferentiable(fmt::format("{}{}kernel `{}` cannot be differentiated: {}", place,
                                      place.empty() ? "" : ": ", signature.name, cause));
}

}  // namespace taichi_like::codegen
