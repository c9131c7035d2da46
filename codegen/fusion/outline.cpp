#include "codegen/fusion/outline.h"

#include <algorithm>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/driver/pass_table.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

// The stages up to `atomics`. Later ones do not change how an expression is rounded.
constexpr std::size_t kSharedStages = 3;
constexpr Id kMaxSize = 3000;

void require_plain_loops(const Module& m) {
  if (!m.signature.results.empty()) throw Obstacle("returns a value");
  for (const Instruction& at : m.instructions) {
    const auto refuse = [&](std::string_view what) { throw Obstacle(at_place(what, m, at)); };
    if (at.op == Op::Entropy) throw Obstacle("draws random numbers");
    if (at.op == Op::Atomic) refuse("has a sum or an atomic, whose order fusion would change");
    if (at.op == Op::For || at.op == Op::While || at.op == Op::Function)
      refuse("has a serial loop that is not unrolled");
    if (at.op == Op::Local) refuse("has a large local matrix");
    if (at.op == Op::Simt) refuse("uses ti.simt");
    if (is_access(at.op) && m.buffer(at.ref).may_alias) refuse("has arrays that overlap");
    const bool is_plain = is_access(at.op) ? m.buffer(at.ref).kind == BufferKind::Field ||
                                                 m.buffer(at.ref).kind == BufferKind::Array
                                           : info(at.op).form != Form::Effect || at.op == Op::Check;
    if (!is_plain) refuse("keeps values of its own in memory");
  }
}

// For each value, whether a loop's bounds or an index that varies in a loop depend on it.
std::vector<bool> shapes_loops(const Module& m) {
  std::vector<bool> varies(m.size());
  for (Id id = 0; id < m.size(); ++id) {
    varies[id] = m.op(id) == Op::Argument || m.op(id) == Op::Result ||
                 std::ranges::any_of(m.operands(id), [&](Id operand) { return varies[operand]; });
  }
  std::vector<bool> shapes(m.size());
  for (Id id = m.size(); id-- > 0;) {
    const auto mark = [&](Ids ids) {
      for (const Id operand : ids) shapes[operand] = true;
    };
    if (m.op(id) == Op::Parallel || (shapes[id] && is_pure(m.op(id)))) mark(m.operands(id));
    if (shapes[id] && m.op(id) == Op::Result && m.op(m[id].ref) == Op::If) {
      const Id branch = m[id].ref;
      mark(m.operands(branch));
      mark(m.operands(m.first_region(branch).end));
      mark(m.operands(m[branch].ref));
    }
    if (!is_access(m.op(id))) continue;
    for (const Id index : m.access(id).indices) shapes[index] = shapes[index] || varies[index];
  }
  return shapes;
}

// Removes the tasks, and makes constants of the arrays' shapes and of the params that shape loops.
class Specialise : public Rewriter {
 public:
  Specialise(const Module& module, std::span<const abi::Word> params,
             std::span<const Buffer> arrays, Outline& outline)
      : Rewriter(module) {
    auto array = arrays.begin();
    for (Buffer& buffer : out.signature().buffers) {
      if (buffer.kind == BufferKind::Array) buffer = *array++;
    }
    const std::vector<bool> shapes = shapes_loops(in);
    for (Id id = 0; id < in.size(); ++id) {
      const Instruction& at = in[id];
      if (at.op == Op::Extent)
        bind(id, out.integer(at.type, out.signature().buffers[at.ref].shape[in.axis(id)]));
      if (at.op != Op::Param || !shapes[id]) continue;
      bind(id, out.constant(Constant::of_bits(at.type, params[at.ref])));
      outline.fixed_params.emplace_back(at.ref, params[at.ref]);
    }
  }

 private:
  void rewrite(Id id) override {
    if (in.op(id) == Op::Check) return;  // the caller knows that it holds
    in.op(id) == Op::Task ? rewrite_range(in.first_region(id)) : copy(id);
  }
};

void remove_axis(Buffer& buffer, std::uint32_t axis) {
  --buffer.rank;
  buffer.shape.erase(buffer.shape.begin() + axis);
  if (!buffer.origin.empty()) buffer.origin.erase(buffer.origin.begin() + axis);
  std::erase_if(buffer.digits, [&](const Digit& digit) { return digit.axis == axis; });
  for (Digit& digit : buffer.digits) digit.axis -= digit.axis > axis ? 1 : 0;
}

// Gives each view a buffer of its own.
class SplitViews : public Rewriter {
 public:
  SplitViews(const Module& module, std::vector<View>& views) : Rewriter(module), views_(views) {
    out.signature().buffers.clear();
  }

 private:
  std::optional<Selector> selector_of(const Buffer& buffer, std::uint32_t axis, Id index) const {
    if (in.constant(index) || std::ranges::count(buffer.digits, axis, &Digit::axis) != 1)
      return std::nullopt;
    auto value = HostValue::of(in, index, [&](Id param) { return in[param].ref; });
    if (!value) return std::nullopt;
    return Selector{*std::move(value), buffer.origin.empty() ? 0 : buffer.origin[axis],
                    buffer.shape[axis],
                    std::ranges::find(buffer.digits, axis, &Digit::axis)->stride};
  }

  void rewrite(Id id) override {
    if (!is_access(in.op(id))) return copy(id);
    const Access access = in.access(id);
    Buffer buffer = in.buffer(access.buffer);
    View view{access.buffer};
    Values selected(access.indices.size(), kNoId);
    Values indices = map(access.indices);
    for (std::uint32_t axis = buffer.rank; axis-- > 0;) {
      auto selector = selector_of(buffer, axis, access.indices[axis]);
      if (!selector) continue;
      view.selectors.push_back(*std::move(selector));
      selected[axis] = access.indices[axis];
      indices.erase(indices.begin() + axis);
      remove_axis(buffer, axis);
    }
    const auto [known, is_new] = numbers_.try_emplace({access.buffer, selected}, views_.size());
    if (is_new) {
      buffer.forgiving = true;  // no write is out of range, even where that cannot be proved again
      out.add_buffer(std::move(buffer));
      views_.push_back(std::move(view));
    }
    const BufferId number = known->second;
    if (in.op(id) == Op::Load)
      return bind_results(id, out.load(number, indices, map(access.component), access.count));
    views_[number].is_written = true;
    out.store(number, indices, map(access.component), map(access.values));
  }

  std::vector<View>& views_;
  std::map<std::pair<BufferId, Values>, BufferId> numbers_;
};

}  // namespace

std::string at_place(std::string_view text, const Module& module, const Instruction& at) {
  const std::string place = describe_briefly(module.signature, at.location);
  return std::string(text) + (place.empty() ? "" : " (" + place + ")");
}

Values Outline::loops() const {
  Values found;
  for (Id id = 0; id < module.size(); id = module.next(id)) {
    if (module.op(id) == Op::Parallel) found.push_back(id);
  }
  return found;
}

// The passes see what they saw when they compiled the kernel, so they choose the same arithmetic.
Outline outline_of(const Module& kernel, const Target& target, const CompileOptions& options,
                   std::span<const abi::Word> params, std::span<const Buffer> arrays) {
  if (kernel.size() > 2 * kMaxSize) throw Obstacle("is too long");
  PassContext context{.target = &target, .options = options};
  const Module plain = run_stages(kernel, pass_table().first(kSharedStages), context);
  require_plain_loops(plain);
  if (plain.size() > kMaxSize) throw Obstacle("is too long");
  Outline outline;
  const Module constant = drop_dead_code(Specialise(plain, params, arrays, outline).run());
  outline.module = drop_dead_code(SplitViews(constant, outline.views).run());
  for (const Id loop : outline.loops()) {
    const auto trips = constant_trips(outline.module, loop);
    if (!trips) throw Obstacle("has a loop whose bounds are read from memory");
    if (*trips == 0) throw Obstacle("has an empty loop");
  }
  return outline;
}

}  // namespace taichi_like::codegen::fusion
