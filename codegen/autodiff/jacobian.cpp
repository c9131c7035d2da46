// A single output uses reverse mode. Several outputs use forward mode, along all inputs at once. So
// does code with an active loop, because a loop's tape would be too large to differentiate again.
#include "codegen/autodiff/jacobian.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/autodiff/activity.h"
#include "codegen/autodiff/mark_keeper.h"
#include "codegen/autodiff/marks.h"
#include "codegen/autodiff/normalise.h"
#include "codegen/autodiff/rules.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

// Activity only asks whether a buffer has a derivative, so each can be paired with itself.
BufferPairs pairs_of(const Excerpt& excerpt) {
  BufferPairs pairs(excerpt.module.signature.buffers.size(), kNoBuffer);
  for (const BufferId id : {excerpt.inputs, excerpt.outputs}) pairs[id] = id;
  return pairs;
}

void require_no_recursion(const Module& m, const Activity& active) {
  for (Id id = 0; id < m.size(); ++id) {
    if (m.op(id) != Op::Function || !active.needs_adjoint(id)) continue;
    refuse_derivative(
        m.signature, m[id].location,
        "a func's derivative flows through a recursive function. Write it as a loop.");
  }
}

// Copies an excerpt to the end of the kernel. It swaps the kernel's builder in as `out` meanwhile.
class Splice : public MarkKeeper {
 public:
  Splice(Builder& kernel, const Excerpt& excerpt, const Activity& activity, Ids inputs)
      : MarkKeeper(excerpt.module),
        active(activity),
        width(inputs.size()),
        kernel_(kernel),
        excerpt_(excerpt),
        inputs_(inputs),
        location_(kernel.location()) {
    std::swap(out, kernel_);
    for (Id id = 0; id < in.size(); ++id) {
      if (in.op(id) == Op::Param && in[id].ref >= excerpt.first_param)
        bind(id, excerpt.outer[in[id].ref - excerpt.first_param]);
    }
  }
  ~Splice() override {
    out.set_location(location_);
    std::swap(out, kernel_);
  }
  Splice(const Splice&) = delete;
  Splice& operator=(const Splice&) = delete;

 protected:
  void rewrite(Id id) override {
    if (is_pure(in.op(id))) return copy_with_marks(id, active(id));
    if (in.op(id) == Op::Store) {
      outputs = in.access(id).values;
    } else if (in.op(id) == Op::Load && in[id].ref == excerpt_.inputs) {
      const auto first = static_cast<std::size_t>(in.integer(in.access(id).component).value_or(0));
      for (std::size_t k = 0; k < in[id].count; ++k) {
        bind(in.result(id, k), inputs_[first + k]);
        sources.emplace_back(in.result(id, k), first + k);
      }
    } else {
      copy(id);
    }
  }

  bool passes_on(Id id, std::size_t k) const {
    return active(in.operand(id, k)) && has_partial(in.op(id), k);
  }

  Id or_zero(Id derivative, Id value) {
    return derivative == kNoId ? out.integer(in.type(value), 0) : derivative;
  }

  const Activity& active;
  std::size_t width;
  std::vector<std::pair<Id, std::size_t>> sources;  // each loaded input, and its position
  Ids outputs;

 private:
  Builder& kernel_;
  const Excerpt& excerpt_;
  Ids inputs_;
  Location location_;
};

class Backward : public Splice {
 public:
  using Splice::Splice;

  Values gradient() {
    adjoints_.assign(in.size(), kNoId);
    rewrite_range(in.top_level());
    const Type type = in.type(outputs.front());
    add_to(outputs.front(), out.real(type, 1));
    sweep(in.top_level());
    Values row(width, kNoId);
    for (const auto& [value, k] : sources) {
      if (adjoints_[value] != kNoId) row[k] = out.cast(type, adjoints_[value]);
    }
    return row;
  }

 private:
  Id take(Id value) { return std::exchange(adjoints_[value], kNoId); }
  void add_to(Id value, Id adjoint) {
    if (active(value)) adjoints_[value] = add_derivatives(out, adjoints_[value], adjoint);
  }

  void sweep(Range range) {
    Values ids;
    for (Id id = range.begin; id < range.end; id = in.next(id)) ids.push_back(id);
    for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
      out.set_location(in[*id].location);
      if (in.op(*id) == Op::If && active.needs_adjoint(*id)) reverse_if(*id);
      if (is_pure(in.op(*id)) && adjoints_[*id] != kNoId) reverse_pure(*id);
    }
  }

  void reverse_pure(Id id) {
    const Id seed = take(id);
    for (std::size_t k = 0; k < in[id].operand_count; ++k) {
      const Id operand = in.operand(id, k);
      if (passes_on(id, k))
        add_to(operand, out.cast(in.type(operand), times_derivative(id, k, seed)));
    }
  }

  // Each branch yields its contributions to the adjoints of values that are defined outside the If.
  void reverse_if(Id id) {
    std::set<Id> outer;
    for (Id inner = id + 1; inner <= in[id].ref; ++inner) {
      for (const Id operand : in.operands(inner)) {
        if (operand < id && active(operand)) outer.insert(operand);
      }
    }
    Values seeds;
    for (std::size_t k = 0; k < in[id].count; ++k) seeds.push_back(take(in.result(id, k)));
    Values before;
    for (const Id value : outer) before.push_back(take(value));
    const auto side = [&](Range region) {
      rewrite_range(region);
      for (std::size_t k = 0; k < seeds.size(); ++k) add_to(in.operand(region.end, k), seeds[k]);
      sweep(region);
      Values shares;
      for (const Id value : outer) shares.push_back(or_zero(take(value), value));
      return shares;
    };
    out.begin_if(map(in.operand(id, 0)));
    const Values then_shares = side(in.first_region(id));
    out.begin_else();
    const Values else_shares = side(in.second_region(id));
    const Values shares = out.end_if(then_shares, else_shares);
    std::size_t k = 0;
    for (const Id value : outer) {
      adjoints_[value] = add_derivatives(out, before[k], shares[k]);
      ++k;
    }
  }

  Values adjoints_;  // kNoId for zero
};

class Forward : public Splice {
 public:
  using Splice::Splice;

  Values jacobian() {
    tangents_.assign(in.size() * width, kNoId);
    rewrite_range(in.top_level());
    Values entries;
    for (const Id output : outputs) {
      for (std::size_t along = 0; along < width; ++along) entries.push_back(tangent(output, along));
    }
    return entries;
  }

 private:
  // Which tangents a region yields, as pairs of a value's position and an input's.
  using Slots = std::vector<std::pair<std::size_t, std::size_t>>;

  Id& tangent(Id value, std::size_t along) { return tangents_[(value * width) + along]; }

  void rewrite(Id id) override {
    const Op op = in.op(id);
    if (op == Op::If) return rewrite_if(id);
    if (is_loop(op)) return rewrite_loop(id);
    const std::size_t known = sources.size();
    Splice::rewrite(id);
    for (const auto& [value, k] : std::span(sources).subspan(known)) {
      tangent(value, k) = out.real(in.type(value), 1);
    }
    for (std::size_t along = 0; is_pure(op) && active(id) && along < width; ++along) {
      for (std::size_t k = 0; k < in[id].operand_count; ++k) {
        const Id seed = tangent(in.operand(id, k), along);
        if (seed == kNoId || !passes_on(id, k)) continue;
        const Id share = out.cast(in.type(id), times_derivative(id, k, seed));
        tangent(id, along) = add_derivatives(out, tangent(id, along), share);
      }
    }
  }

  Values with_tangents(Ids values, const Slots& slots) {
    Values all = map(values);
    for (const auto& [k, along] : slots)
      all.push_back(or_zero(tangent(values[k], along), values[k]));
    return all;
  }

  // Binds values and their tangents from `values`, which are laid out as by with_tangents().
  void bind_with_tangents(Id first, const Slots& slots, Ids values) {
    const std::size_t own = values.size() - slots.size();
    for (std::size_t k = 0; k < own; ++k) bind(first + k, values[k]);
    for (std::size_t k = 0; k < slots.size(); ++k) {
      tangent(first + slots[k].first, slots[k].second) = values[own + k];
    }
  }

  void rewrite_if(Id id) {
    const Ids first = in.operands(in.first_region(id).end);
    const Ids second = in.operands(in[id].ref);
    out.begin_if(map(in.operand(id, 0)));
    rewrite_range(in.first_region(id));
    out.begin_else();
    rewrite_range(in.second_region(id));
    Slots slots;
    for (const std::size_t k : active.slots(in.result(id, 0), in[id].count)) {
      for (std::size_t along = 0; along < width; ++along) {
        if (tangent(first[k], along) != kNoId || tangent(second[k], along) != kNoId)
          slots.emplace_back(k, along);
      }
    }
    const Values then_values = with_tangents(first, slots);
    const Values else_values = with_tangents(second, slots);
    bind_with_tangents(in.result(id, 0), slots, out.end_if(then_values, else_values));
  }

  void rewrite_loop(Id id) {
    const std::size_t rank = in.rank(id);
    const Id carried = Module::argument(id, rank);
    Slots slots;
    for (Id k = 0; k < in[id].count; ++k) {
      if (!active(carried + k) && !active(in.result(id, k))) continue;
      for (std::size_t along = 0; along < width; ++along) slots.emplace_back(k, along);
    }
    const Values inits = with_tangents(in.inits(id), slots);
    const bool is_while = in.op(id) == Op::While;
    const Id loop = is_while ? out.begin_while(inits)
                             : out.begin_for(map(in.operands(id).first(2 * rank)), inits);
    bind_arguments(id, loop, rank + in[id].count);
    for (std::size_t k = 0; k < slots.size(); ++k) {
      tangent(carried + slots[k].first, slots[k].second) =
          Module::argument(loop, rank + in[id].count + k);
    }
    rewrite_range(in.first_region(id));
    if (is_while) {
      const Ids head = in.operands(in.first_region(id).end);
      const Id condition = map(head.front());
      out.begin_while_body(condition, with_tangents(head.subspan(1), slots));
      rewrite_range(in.second_region(id));
    }
    const Values results = out.end_loop(with_tangents(in.operands(in[id].ref), slots));
    bind_with_tangents(in.result(id, 0), slots, results);
  }

  Values tangents_;  // kNoId for zero
};

}  // namespace

Values append_jacobian(Builder& kernel, const Excerpt& excerpt, Ids inputs) {
  const Module& m = excerpt.module;
  const BufferPairs pairs = pairs_of(excerpt);
  const Activity active(m, pairs);
  require_no_recursion(m, active);
  bool goes_backward = m.buffer(excerpt.outputs).components == 1 && inputs.size() > 1;
  for (Id id = 0; id < m.size(); ++id) {
    if (is_loop(m.op(id)) && active.needs_adjoint(id)) goes_backward = false;
  }
  return goes_backward ? Backward(kernel, excerpt, active, inputs).gradient()
                       : Forward(kernel, excerpt, active, inputs).jacobian();
}

bool is_linear(const Excerpt& excerpt) {
  const Module& m = excerpt.module;
  const BufferPairs pairs = pairs_of(excerpt);
  const Activity active(m, pairs);
  require_no_recursion(m, active);
  const auto varies = [&](Id id) {
    const Id owner = m.op(id) == Op::Result ? m[id].ref : id;
    return active(id) || (m.op(owner) == Op::Load && m[owner].ref == excerpt.inputs);
  };
  const auto is_term = [&](Id id) {
    const auto constant = m.constant(id);
    return varies(id) || (constant && constant->as_float() == 0);
  };
  const auto keeps_linear = [&](Id id) {
    const Ids x = m.operands(id);
    const Op op = m.op(id);
    if (op == Op::Store) return std::ranges::all_of(m.access(id).values, is_term);
    if (!is_pure(op) || std::ranges::none_of(x, varies)) return true;
    if (op == Op::Tangent) return varies(id) || is_held(m, id);
    if (!varies(id)) return false;
    if (op == Op::Mul) return varies(x[0]) != varies(x[1]);
    if (op == Op::Fma) return varies(x[0]) != varies(x[1]) && is_term(x[2]);
    if (op == Op::Div) return !varies(x[1]);
    if (op == Op::Select) return std::ranges::all_of(x.subspan(1), is_term);
    return (op == Op::Add || op == Op::Sub || op == Op::Neg || op == Op::Cast) &&
           std::ranges::all_of(x, is_term);
  };
  for (Id id = 0; id < m.size(); ++id) {
    if (!keeps_linear(id)) return false;
  }
  return true;
}

}  // namespace taichi_like::codegen
