#include "codegen/driver/pass_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/driver/step_timer.h"
#include "codegen/errors.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// ---- Conditions.

template <Op... kOps>
bool has_any(const Module& m) {
  return std::ranges::any_of(m.instructions,
                             [](const Instruction& at) { return ((at.op == kOps) || ...); });
}

template <Op kOp>
bool has(const Module& m, const PassContext& /*context*/) {
  return has_any<kOp>(m);
}

template <bool Capabilities::* kCapability>
bool can(const Module& /*m*/, const PassContext& context) {
  return context.target->capabilities().*kCapability;
}

template <bool CompileOptions::* kOption>
bool with(const Module& /*m*/, const PassContext& context) {
  return context.options.*kOption;
}

template <Condition kFirst, Condition kSecond>
bool both(const Module& m, const PassContext& context) {
  return kFirst(m, context) && kSecond(m, context);
}

bool has_arrays(const Module& /*m*/, const PassContext& context) {
  return !context.options.arrays.empty();
}
bool lacks_warps(const Module& /*m*/, const PassContext& context) {
  return !context.target->capabilities().warps;
}
bool fixes_order(const Module& /*m*/, const PassContext& context) {
  return context.options.threading.fixed_order;
}
// Without check_bounds, guard_accesses makes an index out of range harmless.
bool guards(const Module& /*m*/, const PassContext& context) {
  return !context.options.check_bounds;
}

bool has_exits_or_loops(const Module& m, const PassContext& /*context*/) {
  return has_any<Op::Block, Op::Break, Op::Continue, Op::For>(m);
}
bool plans_flat_loops(const Module& m, const PassContext& /*context*/) {
  return std::ranges::any_of(m.signature.plans, &Plan::flatten);
}
bool has_private_copies(const Module& m, const PassContext& /*context*/) {
  return std::ranges::count(m.signature.buffers, BufferKind::Private, &Buffer::kind) != 0;
}

// ---- Contracts.

bool is_canonical(const Module& m) {
  return !has_any<Op::Block, Op::Break, Op::Continue, Op::Tangent, Op::Random, Op::Poison,
                  Op::Update>(m);
}

bool is_split(const Module& m) {
  for (Id id = 0; id < m.size(); id = m.next(id)) {
    if (m.op(id) != Op::Task && m.op(id) != Op::Nop && !is_ambient(m.op(id))) return false;
  }
  return is_canonical(m);
}

bool has_no_serial_atomics(const Module& m) {
  for (Id id = 0; id < m.size(); ++id) {
    if (m.op(id) == Op::Atomic) return false;
    if (m.op(id) == Op::Parallel) id = m[id].ref;
  }
  return is_split(m);
}

bool is_planned(const Module& m) {
  const auto has_plan = [&](Id task) {
    return m.loop_of(task) == kNoId || !m.plan(task).reason.empty();
  };
  return std::ranges::all_of(m.tasks(), has_plan) && is_split(m);
}

bool is_flat(const Module& m) {
  const auto is_logical = [&](const Instruction& at) {
    return is_access(at.op) && !m.buffer(at.ref).flat;
  };
  return std::ranges::none_of(m.instructions, is_logical) && is_split(m);
}

// ---- The table. A row names a pass, and the arguments that it takes after the module.
#define PASS(name, ...)                                    \
  #name, [](Module&& m, [[maybe_unused]] PassContext& c) { \
    return name(std::move(m) __VA_OPT__(, ) __VA_ARGS__);  \
  }

// NOLINTBEGIN(performance-move-const-arg): some passes take their module by value
// clang-format off
std::vector<Stage> make_table() {
  return {
    {"canonical",
     "it is structured SSA with no early exit, and a local remains only if it must live in memory",
     is_canonical,
     {{PASS(bind_arrays, c.options.arrays),  has_arrays},
      {PASS(drop_tangents),                  has<Op::Tangent>},
      {PASS(check_bounds),                   with<&CompileOptions::check_bounds>},
      {PASS(lower_random),                   has<Op::Random>},
      {PASS(lower_exits),                    has_exits_or_loops},
      {PASS(share_locals)},
      {PASS(promote_locals)},
      {PASS(drop_dead_code)},
      {PASS(check_finite),                   with<&CompileOptions::check_finite>},
      {PASS(check_poison),                   has<Op::Poison>},
      {PASS(select_cheap_ifs),               has<Op::If>},
      {PASS(privatise_temporaries)},
      {PASS(find_reductions)}}},

    {"loops",
     "all code lies in tasks, and a loop whose result depends on its order is serial",
     is_split,
     {{PASS(lower_simt),                          both<lacks_warps, has<Op::Simt>>},
      {PASS(drop_unit_axes)},
      {PASS(sink_short_axes, c.target->costs())},
      {PASS(unroll_loops, c.target->costs())},
      {PASS(collapse_loops, c.target->costs())},
      // These two move additions out of their ifs, to indices that may be out of range.
      {PASS(sink_additions),                      both<guards, has<Op::Atomic>>},
      {PASS(gather_stencils, c.target->costs()),  both<guards, has<Op::Atomic>>},
      {PASS(fuse_loops, c.target->costs())},
      // This one moves loads out of their ifs.
      {PASS(tabulate_uniforms, c.target->costs()), guards},
      {PASS(nest_conditions),                     has<Op::If>},
      {PASS(drop_dead_code),                      with<&CompileOptions::for_hashing>},
      {PASS(order_canonically),                   with<&CompileOptions::for_hashing>},
      {PASS(split_tasks, c.target->costs())},
      {PASS(forward_memory)},
      {PASS(drop_dead_code)},
      {PASS(order_iterations, c.assumptions)},
      {PASS(order_axes)}}},

    {"atomics",
     "an atomic remains only where iterations may collide, and it has its strategy",
     has_no_serial_atomics,
     {{PASS(classify_atomics, *c.target, c.options.threading)},
      {PASS(forward_memory)},
      {PASS(drop_dead_code)},
      {PASS(privatise_scatters, c.options.threading),  can<&Capabilities::private_copies>},
      {PASS(serialise_sums),                           fixes_order}},
     has<Op::Atomic>},

    {"lanes",
     "each parallel loop has its plan, and no access can be out of range",
     is_planned,
     {{PASS(hold_elements)},
      {PASS(join_runs)},
      {PASS(plan_lanes, *c.target, c.options.threading, c.options.tuning)},
      {PASS(hoist_loads, *c.target)},
      {PASS(batch_loads, c.target->costs())},
      {PASS(speculate_ifs, c.target->costs()),          guards},
      // After the plans, so that a range check never changes one.
      {PASS(guard_accesses, *c.target, c.assumptions),  guards},
      {PASS(index_private_copies),                      has_private_copies},
      {PASS(tune_lanes, c.target->costs(), c.options.tuning)},
      {PASS(split_interiors, c.target->costs()),        can<&Capabilities::simd_lanes>}}},

    {"lowering",
     "each access has one offset and a constant displacement, as the emitter needs",
     is_flat,
     {{PASS(flatten_loops), plans_flat_loops},
      {PASS(lower_layouts)},
      {PASS(drop_dead_code)},
      {PASS(join_atomics),  both<can<&Capabilities::vector_atomics>, has<Op::Atomic>>},
      {PASS(join_stores),   both<can<&Capabilities::simd_lanes>, has<Op::If>>},
      {PASS(join_rows),     both<can<&Capabilities::simd_lanes>, has<Op::Atomic>>}}},
  };
}
// clang-format on
// NOLINTEND(performance-move-const-arg)
#undef PASS

void show_if_asked(const Module& m, std::string_view step, const Trace& trace) {
  if (trace.ir_after != step && trace.ir_after != "all") return;
  trace.write(fmt::format("// kernel {}, after {}\n{}", m.signature.name, step, print(m)));
  verify(m);
}

}  // namespace

std::span<const Stage> pass_table() {
  // Never destroyed, since another thread may still be compiling when the program ends.
  static const auto* const table = new std::vector<Stage>(make_table());
  return *table;
}

std::vector<std::string_view> traceable_names() {
  std::vector<std::string_view> names{"all", "input"};
  for (const Stage& stage : pass_table()) {
    names.push_back(stage.name);
    for (const Pass& pass : stage.passes) {
      if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
    }
  }
  return names;
}

Module run_stages(Module m, std::span<const Stage> stages, PassContext& context,
                  const Trace& trace) {
  verify(m);
  show_if_asked(m, "input", trace);
  for (const Stage& stage : stages) {
    const bool is_run = stage.applies == nullptr || stage.applies(m, context);
    for (const Pass& pass : stage.passes) {
      if (!is_run || (pass.applies != nullptr && !pass.applies(m, context))) continue;
      const StepTimer timer(trace);
      m = pass.run(std::move(m), context);
      timer.report(m, pass.name);
      show_if_asked(m, pass.name, trace);
    }
    if (trace.ir_after != "all") show_if_asked(m, stage.name, trace);
    if (!stage.keeps_contract(m))
      internal_error(
          fmt::format("after the stage `{}`, it must hold that {}", stage.name, stage.contract));
  }
  return m;
}

Module canonicalise(Module module, bool check_bounds) {
  const CompileOptions options{.check_bounds = check_bounds};
  PassContext context{.options = options};
  return run_stages(std::move(module), pass_table().first(1), context);
}

}  // namespace taichi_like::codegen
