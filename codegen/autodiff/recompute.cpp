#include "codegen/autodiff/recompute.h"

#include <algorithm>
#include <utility>

#include "codegen/analysis/values.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr std::string_view kRandom =
    "its gradient depends on a random number, which cannot be drawn again. Draw it into a field in "
    "an earlier kernel.";
constexpr std::string_view kAtomicResult =
    "its gradient depends on the result of an atomic operation, which cannot be had again. Store "
    "that result in a field in an earlier kernel. For an `append`, append indices there.";
constexpr std::string_view kSharedRead =
    "its gradient depends on a variable that this parallel loop both reads and writes. Read it "
    "after the loop, or make the loop serial.";

// Removes writes to scratch buffers that nothing reads, which often makes whole forward loops dead.
class DropUnreadScratch : public Rewriter {
 public:
  explicit DropUnreadScratch(const Module& module)
      : Rewriter(module), is_read_(module.signature.buffers.size()) {
    const Uses uses(in);
    for (Id id = 0; id < in.size(); ++id) {
      const bool reads = in.op(id) == Op::Load || in.op(id) == Op::Atomic;
      if (reads && uses.any_result_used(id)) is_read_[in[id].ref] = true;
    }
  }

  bool has_work() const {
    return std::ranges::any_of(in.instructions, [&](const auto& at) { return is_unread(at); });
  }

 private:
  bool is_unread(const Instruction& at) const {
    return is_access(at.op) && in.buffer(at.ref).kind == BufferKind::Scratch && !is_read_[at.ref];
  }
  void rewrite(Id id) override {
    if (!is_unread(in[id])) copy(id);
  }

  std::vector<bool> is_read_;
};

}  // namespace

Recompute::Recompute(const Module& module, const BufferPairs& gradients)
    : MarkKeeper(module),
      active(module, gradients),
      in_parallel_(module.size()),
      writes_scratch_(module.size()) {
  out.signature().results.clear();
  // An out-of-range read gives zero, so its adjoint, an out-of-range write, must not be a fault.
  for (const BufferId id : gradients) {
    if (id != kNoBuffer && in.buffer(id).rank != 0) out.signature().buffers[id].forgiving = true;
  }
  for (Id id = 0; id < in.size(); id = in.next(id)) {
    if (in.op(id) != Op::Parallel) continue;
    std::fill(in_parallel_.begin() + id, in_parallel_.begin() + in[id].ref, true);
  }
  for (Id function = 0; function < in.size(); ++function) {
    for (Id id = function; in.op(function) == Op::Function && id < in[function].ref; ++id) {
      const bool writes = in.op(id) == Op::Store || in.op(id) == Op::Atomic;
      if ((writes && in.buffer(in[id].ref).kind == BufferKind::Scratch) ||
          (in.op(id) == Op::Call && writes_scratch_[in.callee(id)]))
        writes_scratch_[function] = true;
    }
  }
}

Module Recompute::tidy(Module adjoint) const {
  adjoint = drop_dead_code(promote_locals(adjoint));
  while (DropUnreadScratch(adjoint).has_work()) {
    adjoint = drop_dead_code(DropUnreadScratch(adjoint).run());
  }
  for (const Instruction& at : adjoint.instructions) {
    if (at.op != Op::Random) continue;
    refuse_derivative(in.signature, at.location, lost_.at({at.location.frame, at.location.line}));
  }
  return adjoint;
}

// Binds a Random as a placeholder. If it survives dead code elimination, tidy() reports `cause`.
void Recompute::bind_lost(Id value, std::string_view cause) {
  lost_.try_emplace({out.location().frame, out.location().line}, cause);
  bind(value, out.random(in.type(value)));
}

void Recompute::rewrite(Id id) {
  const Op op = in.op(id);
  if (is_access(op)) return rewrite_access(id);
  if (op == Op::Call) return rewrite_call(id);
  if (op == Op::Random) return bind_lost(id, kRandom);
  if (is_differentiable && is_pure(op) && op != Op::Poison) return copy_with_marks(id, active(id));
  if (op == Op::Tangent) return bind(id, map(in.operand(id, active(id) ? 1 : 0)));
  if (op == Op::Poison) return bind(id, map(in.operand(id, 1)));
  if (op != Op::Report && op != Op::Check) copy(id);
}

void Recompute::rewrite_access(Id id) {
  const bool is_scratch = in.buffer(in[id].ref).kind == BufferKind::Scratch;
  const bool is_load = in.op(id) == Op::Load;
  if (is_load || (is_scratch && fills_scratch)) copy(id);
  if (is_load && !(is_scratch && in_parallel_[id])) return;
  for (Id result = in.result(id, 0); result < in.next(id); ++result) {
    bind_lost(result, is_load ? kSharedRead : kAtomicResult);
  }
}

Values Recompute::adjoint_arguments(Id function, Ids primal, std::optional<Ids> seeds) {
  Values all = map(primal);
  all.insert(all.begin(), out.boolean(seeds.has_value()));
  const std::vector<std::size_t> slots = active.result_slots(function);
  for (std::size_t k = 0; k < slots.size(); ++k)
    all.push_back(seeds ? (*seeds)[k] : out.integer(in.type(in.result(function, slots[k])), 0));
  return all;
}

// Recomputed code has no effects but those on scratch memory, so an unused call can be dropped.
void Recompute::rewrite_call(Id id) {
  const Id callee = in.callee(id);
  const Ids arguments = in.operands(id).subspan(1);
  CallTraits traits = in.call_traits(id);
  traits.is_pure = !fills_scratch || !writes_scratch_[callee];
  const auto adjoint = open_adjoints.find(callee);
  if (adjoint == open_adjoints.end())
    return bind_results(id, out.call(map(callee), map(arguments), result_types(id), traits));
  const Values all =
      out.call(adjoint->second.function, adjoint_arguments(callee, arguments, std::nullopt),
               adjoint->second.results, traits);
  bind_results(id, Ids(all).first(in[id].count));
}

void Recompute::record(Range range) {
  for (Id id = range.begin; id < range.end; id = in.next(id)) {
    const Op op = in.op(id);
    if ((op == Op::For || op == Op::While) && active.needs_adjoint(id)) {
      out.set_location(in[id].location);
      tapes_.erase(id);
      op == Op::For ? record_for(id) : record_while(id);
    } else {
      visit(id);
    }
  }
}

void Recompute::bind_iteration(Id loop, Id index, Ids carried) {
  const std::size_t rank = in.rank(loop);
  if (rank != 0) bind(Module::argument(loop, 0), index);
  for (std::size_t k = 0; k < carried.size(); ++k) {
    bind(Module::argument(loop, rank + k), carried[k]);
  }
}

Values Recompute::advance(Id loop, Id index, Ids carried) {
  bind_iteration(loop, index, carried);
  const Values yielded = rewrite_region(in.first_region(loop));
  return in.op(loop) == Op::While ? rewrite_region(in.second_region(loop)) : yielded;
}

void Recompute::record_for(Id loop) {
  const Values bounds = map(in.operands(loop).first(2));
  const Values inits = map(in.inits(loop));
  Checkpoints checkpoints(out, bounds[0], inits, constant_trips(in, loop));
  const Id output = out.begin_for(bounds, inits);
  const Values carried = arguments_of(output, 1, inits.size());
  checkpoints.save(Module::argument(output, 0), carried);
  bind_results(loop, out.end_loop(advance(loop, Module::argument(output, 0), carried)));
  tapes_.emplace(loop, Tape{std::move(checkpoints), bounds[1]});
}

// The copied loop also counts its iterations, and carries its values twice, so that it can yield
// those that entered the last test.
void Recompute::record_while(Id loop) {
  const auto join = [](Values first, Ids second, Id last) {
    first.insert(first.end(), second.begin(), second.end());
    first.push_back(last);
    return first;
  };
  const std::size_t count = in[loop].count;
  const Id zero = out.integer(Type::I64, 0);
  const Values inits = map(in.inits(loop));
  Checkpoints checkpoints(out, zero, inits, std::nullopt);
  const Id output = out.begin_while(join(inits, inits, zero));
  const Values carried = arguments_of(output, 0, count);
  const Id counter = Module::argument(output, 2 * count);
  bind_iteration(loop, counter, carried);
  const Values head = rewrite_region(in.first_region(loop));
  out.begin_while_body(head.front(), join({head.begin() + 1, head.end()}, carried, counter));
  checkpoints.save(counter, carried);
  const Values nexts = rewrite_region(in.second_region(loop));
  const Id counted = out.binary(Op::Add, counter, out.integer(Type::I64, 1));
  const Values results = out.end_loop(join(nexts, nexts, counted));
  bind_results(loop, Ids(results).first(count));
  const Ids last = Ids(results).subspan(count, count);
  tapes_.emplace(loop, Tape{std::move(checkpoints), results.back(), {last.begin(), last.end()}});
}

}  // namespace taichi_like::codegen
