#include "codegen/autodiff/excerpt.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "codegen/autodiff/normalise.h"
#include "codegen/ir/inliner.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class TakeExcerpt : public Inliner {
 public:
  // What a new param stands for: a value of the kernel, or one entry of one of its locals.
  using Import = std::pair<Id, std::uint32_t>;

  explicit TakeExcerpt(const Module& kernel) : Inliner(kernel) {}

  Excerpt take(Id begin, Ids inputs, Ids outputs) {
    Excerpt excerpt{.first_param = in.signature.params.size()};
    excerpt.inputs = add_buffer_for(inputs);
    excerpt.outputs = add_buffer_for(outputs);
    std::set<Id> used(outputs.begin(), outputs.end());
    for (Id id = begin; id < in.size(); ++id) {
      if (in.op(id) != Op::Local) used.insert(in.operands(id).begin(), in.operands(id).end());
    }
    const auto count = static_cast<std::uint32_t>(inputs.size());
    const Values loaded = out.load(excerpt.inputs, {}, number(0), count);
    for (std::size_t k = 0; k < count; ++k) {
      bind(inputs[k], loaded[k]);
      used.erase(inputs[k]);
    }
    for (const Id id : used) {
      if (id < begin && !is_ambient(in.op(id)) && in.op(id) != Op::Function) bring_in(id);
    }
    rewrite_range({begin, in.size()});
    out.store(excerpt.outputs, {}, number(0), map(outputs));
    excerpt.module = normalise_for_derivatives(out.finish());
    return excerpt;
  }

  const std::vector<Import>& imports() const { return imports_; }

 private:
  Id number(std::uint32_t k) { return out.integer(Type::I32, k); }

  BufferId add_buffer_for(Ids values) {
    return add_scratch(out.signature(), in.type(values.front()),
                       static_cast<std::uint32_t>(values.size()));
  }

  Id add_param(Id id, std::uint32_t entry) {
    imports_.emplace_back(id, entry);
    return out.add_param(in.type(id));
  }

  void bring_in(Id id) {
    if (in.op(id) != Op::Local) return bind(id, add_param(id, 0));
    bind(id, out.local(in.type(id), in[id].count));
    for (std::uint32_t k = 0; k < in[id].count; ++k) out.set(map(id), number(k), add_param(id, k));
  }

  // Drops prints and checks, which the kernel's own copy of the code already makes.
  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::Report || op == Op::Check) return;
    if (op == Op::Poison) return bind(id, map(in.operand(id, 1)));
    if (op != Op::Parallel) return Inliner::rewrite(id);
    bind_arguments(id, out.begin_for(map(in.operands(id))), in.rank(id));
    rewrite_range(in.first_region(id));
    out.end_loop();
  }

  std::vector<Import> imports_;
};

std::string_view effect_of(const Module& m, Id id, Id begin) {
  switch (m.op(id)) {
    case Op::Store:
    case Op::Atomic:
      return "writes to a field or an array. Return the value, and store it in the caller.";
    case Op::Set:
    case Op::Update:
      return m.operand(id, 0) < begin ? "changes a variable of its caller. Return the new value."
                                      : "";
    case Op::Random:
      return "draws a random number. Draw it in the caller, and pass it in.";
    case Op::Call:
      return m.callee(id) < begin && !m.is_later_call(id)
                 ? "calls the real func that calls it. Write that as a loop."
                 : "";
    default:
      return "";
  }
}

}  // namespace

void require_repeatable(const Module& kernel, Id begin, std::string_view what) {
  std::set<Id> callees;
  for (std::vector pending{Range{begin, kernel.size()}}; !pending.empty();) {
    const Range range = pending.back();
    pending.pop_back();
    for (Id id = range.begin; id < range.end; ++id) {
      if (const std::string_view effect = effect_of(kernel, id, range.begin); !effect.empty())
        refuse_derivative(kernel.signature, kernel[id].location,
                          fmt::format("{} {}", what, effect));
      if (kernel.is_later_call(id) && callees.insert(kernel.callee(id)).second)
        pending.push_back(whole_body(kernel, kernel.callee(id)));
    }
  }
}

Excerpt take_excerpt(Builder& kernel, Id begin, Ids inputs, Ids outputs) {
  TakeExcerpt pass(kernel.module());
  Excerpt excerpt = pass.take(begin, inputs, outputs);
  for (const auto& [id, entry] : pass.imports()) {
    const bool is_local = kernel.module().op(id) == Op::Local;
    excerpt.outer.push_back(is_local ? kernel.get(id, kernel.integer(Type::I32, entry)) : id);
  }
  return excerpt;
}

}  // namespace taichi_like::codegen
