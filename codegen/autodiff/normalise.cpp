// The backward sweep recomputes values instead of storing them, which is correct only if the kernel
// has no mutable private state.
#include "codegen/autodiff/normalise.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Each access at a run-time index costs a select for every entry.
constexpr std::uint32_t kMaxIndexedEntries = 512;

constexpr std::int64_t kMaxUnrolledTrips = 256;
constexpr std::int64_t kMaxUnrolledSize = 4000;

bool uses_local(Op op) { return op == Op::Get || op == Op::Set || op == Op::Update; }

Id clamped_index(Builder& out, Id index, std::uint32_t count) {
  const Id last = out.integer(Type::U32, count - 1);
  return out.cast(Type::I32, out.binary(Op::Min, out.cast(Type::U32, index), last));
}

// Moves the outer locals that a parallel loop writes into scratch buffers, for that loop's
// duration.
class IsolateLocals : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Id number(std::uint32_t k) { return out.integer(Type::I32, k); }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::Parallel) return rewrite_parallel(id);
    const auto shared = uses_local(op) ? shared_.find(in.operand(id, 0)) : shared_.end();
    shared == shared_.end() ? copy(id) : access_scratch(id, shared->second);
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

  void access_scratch(Id id, BufferId buffer) {
    const Id index = clamped_index(out, map(in.operand(id, 1)), in[in.operand(id, 0)].count);
    if (in.op(id) == Op::Get) return bind(id, out.load(buffer, {}, index, 1).front());
    const Values value{map(in.operand(id, 2))};
    if (in.op(id) == Op::Set) return out.store(buffer, {}, index, value);
    bind(id, out.atomic(in[id].combine, buffer, {}, index, value).front());
  }

  std::map<Id, BufferId> shared_;  // the scratch buffer of each such local, in the current loop
};

// Replaces run-time indices into locals by selects over constant indices, so that promote_locals
// can remove the locals. An innermost loop over a local is unrolled instead, because selects would
// take quadratic time.
class FixIndices : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Id number(std::uint32_t k) { return out.integer(Type::I32, k); }

  void rewrite(Id id) override {
    if (in.op(id) == Op::For && walks_a_local(id)) return unroll(id);
    uses_local(in.op(id)) && !in.constant(in.operand(id, 1)) ? access_each_entry(id) : copy(id);
  }

  bool walks_a_local(Id loop) const {
    const std::int64_t trips = constant_trips(in, loop).value_or(kMaxUnrolledTrips + 1);
    if (in.rank(loop) != 1 || trips > kMaxUnrolledTrips ||
        trips * (in[loop].ref - loop) > kMaxUnrolledSize || has_op(in, loop, Op::For) ||
        has_op(in, loop, Op::While) || has_op(in, loop, Op::Parallel)) {
      return false;
    }
    const auto is_arithmetic = [&](Id id) { return is_pure(in.op(id)); };
    const auto folds = [&](Id id) {
      return id == Module::argument(loop, 0) || in.op(id) == Op::Const ||
             (is_arithmetic(id) && !is_ambient(in.op(id)));
    };
    for (Id id = loop + 1; id < in[loop].ref; ++id) {
      if (uses_local(in.op(id)) && !in.constant(in.operand(id, 1)) &&
          std::ranges::all_of(with_operands(in, in.operand(id, 1), is_arithmetic), folds)) {
        return true;
      }
    }
    return false;
  }

  void unroll(Id loop) {
    const Id begin = map(in.operand(loop, 0));
    Values carried = map(in.inits(loop));
    for (std::int64_t iteration = 0; iteration < constant_trips(in, loop); ++iteration) {
      bind(Module::argument(loop, 0),
           out.binary(Op::Add, begin, out.integer(out.type(begin), iteration)));
      for (std::size_t k = 0; k < carried.size(); ++k)
        bind(Module::argument(loop, k + 1), carried[k]);
      carried = rewrite_region(in.first_region(loop));
    }
    bind_results(loop, carried);
  }

  void access_each_entry(Id id) {
    const std::uint32_t count = in[in.operand(id, 0)].count;
    const Id local = map(in.operand(id, 0));
    const Id index = clamped_index(out, map(in.operand(id, 1)), count);
    if (out.module().constant(index)) {
      if (in.op(id) == Op::Get) return bind(id, out.get(local, index));
      const Id value = map(in.operand(id, 2));
      if (in.op(id) == Op::Set) return out.set(local, index, value);
      return bind(id, out.update(in[id].combine, local, index, value));
    }
    if (count > kMaxIndexedEntries) {
      refuse_derivative(in.signature, in[id].location,
                        fmt::format("it indexes a local of more than {} entries at run time. Keep "
                                    "the table in a field.",
                                    kMaxIndexedEntries));
    }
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
};

// A new opcode is refused until it has rules in both modes and is listed here.
bool has_rules(Op op) {
  return is_pure(op) || is_access(op) || info(op).form == Form::Marker || op == Op::If ||
         is_loop(op) || op == Op::Function || op == Op::Call || op == Op::Random ||
         op == Op::Report || op == Op::Check || op == Op::Poison;
}

}  // namespace

bool has_any_pair(const BufferPairs& derivatives) {
  return std::ranges::any_of(derivatives, [](BufferId id) { return id != kNoBuffer; });
}

Module normalise_for_derivatives(const Module& module) {
  const Module without_exits = lower_exits(module);
  // Do not turn cheap ifs into selects: the branch that is not taken may have no finite derivative.
  Module m = drop_dead_code(promote_locals(IsolateLocals(without_exits).run()));
  if (std::ranges::count(m.instructions, Op::Local, &Instruction::op) != 0)
    m = drop_dead_code(promote_locals(FixIndices(m).run()));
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

void refuse_swap(const Module& module, Id swap) {
  refuse_derivative(module.signature, module[swap].location,
                    "an atomic exchange or swap has no derivative. Use a plain assignment.");
}

void refuse_derivative(const Signature& signature, Location location, std::string_view cause) {
  const std::string place = describe(signature, location);
  throw NotDifferentiable(fmt::format("{}{}kernel `{}` cannot be differentiated: {}", place,
                                      place.empty() ? "" : ": ", signature.name, cause));
}

}  // namespace taichi_like::codegen
