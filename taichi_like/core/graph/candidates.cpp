#include "taichi_like/core/graph/candidates.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "codegen/analysis/values.h"

namespace taichi_like::detail {
namespace {

using fusion::Obstacle;
using ir::Id;
using ir::Op;

constexpr std::size_t kMostOutlines = 8;
// An outline takes about a millisecond. A launch counts as at least this many iterations.
constexpr std::int64_t kLaunchIterations = 1 << 13;
constexpr std::int64_t kIterationsBeforeOutline = 256 * kLaunchIterations;

std::atomic<std::uint64_t> last_id = 0;

void mix(std::uint64_t& hash, std::int64_t value) { hash = abi::random_key(hash ^ value) | 1; }

ViewUse use_of(const ir::Buffer& buffer) {
  const std::int64_t scalar = ir::byte_size(buffer.type);
  ViewUse use{.bytes = ir::span_of(buffer) * scalar,
              .record = (((buffer.components - 1) * buffer.component_stride) + 1) * scalar};
  for (const std::int64_t value : {static_cast<std::int64_t>(buffer.type),
                                   std::int64_t{buffer.components}, buffer.component_stride})
    mix(use.layout, value);
  for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
    mix(use.layout, buffer.shape[axis]);
    mix(use.layout, buffer.origin.empty() ? 0 : buffer.origin[axis]);
  }
  for (const ir::Digit& digit : buffer.digits) {
    for (const std::int64_t value : {std::int64_t{digit.axis}, digit.divisor, digit.stride})
      mix(use.layout, value);
    use.pitch = std::gcd(use.pitch, digit.stride * scalar);
  }
  return use;
}

std::uint64_t own_element_of(const ir::Module& m, Id loop, Id access) {
  std::uint64_t hash = 1;
  std::set<Id> axes;
  for (const Id index : m.access(access).indices) {
    const auto [root, offset] = codegen::peel(m, index);
    if (root != ir::kNoId && m.op(root) != Op::Argument) return 0;
    if (root != ir::kNoId) axes.insert(root);
    mix(hash, root == ir::kNoId ? 0 : root - loop);
    mix(hash, offset);
  }
  return axes.size() == m.rank(loop) ? hash : 0;
}

std::vector<ir::Buffer> as_fields(const Variant& variant, std::span<const ArrayView> arrays) {
  std::vector<ir::Buffer> fields;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const ir::Buffer& array = variant.module.buffer(variant.arrays[k]);
    if (array.strided) throw Obstacle("has an array that is not contiguous");
    const auto shape = std::span(arrays[k].shape).first(array.rank);
    fields.push_back(ir::dense_field(array.type, {shape.begin(), shape.end()}, array.components));
    fields.back().name = array.name;
    fields.back().padded = arrays[k].padded;
    fields.back().may_alias = array.may_alias;
  }
  return fields;
}

void require_no_messages(const ir::Module& lowered) {
  for (const ir::Instruction& at : lowered.instructions) {
    if (at.op == Op::Report)
      throw Obstacle(fusion::at_place("prints or checks something", lowered, at));
    // The launches after a fault must not run.
    if (at.op == Op::Check)
      throw Obstacle(
          fusion::at_place("may write out of range, or fault in another way", lowered, at));
  }
}

}  // namespace

Fusible::Fusible(fusion::Outline code) : outline(std::move(code)), id(++last_id) {
  const ir::Module& m = outline.module;
  for (const ir::Buffer& buffer : m.signature.buffers) {
    uses.push_back(use_of(buffer));
    bytes += static_cast<double>(uses.back().bytes);
  }
  const ir::Values loops = outline.loops();
  std::vector<std::set<std::uint64_t>> elements(uses.size());
  for (const Id loop : loops) {
    iterations = std::max(iterations, codegen::constant_trips(m, loop).value_or(0));
    for (Id at = loop; at < m[loop].ref; ++at) {
      if (!is_access(m.op(at))) continue;
      std::set<std::uint64_t>& seen = elements[m[at].ref];
      seen.insert(own_element_of(m, loop, at));
      is_stencil |= (m.rank(loop) == 2 || m.rank(loop) == 3) && m.op(at) == Op::Load &&
                    m.access(at).indices.size() >= m.rank(loop) &&
                    (seen.size() > 1 || seen.contains(0));
    }
  }
  if (loops.size() != 1) return;
  for (const Id bound : m.operands(loops[0])) mix(bounds, m.integer(bound).value_or(0));
  for (std::size_t view = 0; view < uses.size(); ++view) {
    if (elements[view].size() == 1) uses[view].own_element = *elements[view].begin();
  }
}

std::int64_t most_iterations(const Variant& variant, std::span<const ArrayView> arrays) {
  std::int64_t most = 0;
  const auto count = [&](std::span<const std::int64_t> shape) {
    most =
        std::max(most, std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  };
  for (const ir::Buffer& buffer : variant.module.signature.buffers) {
    if (buffer.kind == ir::BufferKind::Field) count(buffer.shape);
  }
  for (std::size_t k = 0; k < arrays.size(); ++k)
    count(std::span(arrays[k].shape).first(variant.module.buffer(variant.arrays[k]).rank));
  return most;
}

bool Candidates::is_worth_describing(const Variant& variant, std::span<const ArrayView> arrays) {
  if (is_hopeless_) return false;
  if (work_ >= kIterationsBeforeOutline) return true;
  work_ += std::max(most_iterations(variant, arrays), kLaunchIterations);
  return false;
}

runtime::LaunchNote& Candidates::describe(const Source& source,
                                          std::span<const abi::Word> arguments,
                                          std::span<const ArrayView> arrays) {
  note_.kernel.reset();
  if (is_hopeless_) return note_;
  const auto params = arguments.subspan(abi::kHeaderWords, source.module.signature.params.size());
  try {
    const std::shared_ptr<const Fusible>& kernel = find(source, params, arrays).kernel;
    note_.words.assign(params.begin(), params.end());
    if (add_addresses(*kernel, source.variant, arguments)) {
      note_.kernel = kernel;
    } else {
      obstacle_ = "reads a row that is out of range";
    }
  } catch (const Obstacle& obstacle) {
    obstacle_ = obstacle.what();
    is_hopeless_ = true;
  }
  return note_;
}

const Candidates::Known& Candidates::find(const Source& source, std::span<const abi::Word> params,
                                          std::span<const ArrayView> arrays) {
  const Variant& variant = source.variant;
  arrays_.clear();
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const auto shape =
        std::span(arrays[k].shape).first(variant.module.buffer(variant.arrays[k]).rank);
    arrays_.insert(arrays_.end(), shape.begin(), shape.end());
    arrays_.push_back(arrays[k].padded ? 1 : 0);
  }
  for (const Known& known : known_) {
    const auto holds = [&](const auto& fixed) { return params[fixed.first] == fixed.second; };
    if (known.arrays == arrays_ && std::ranges::all_of(known.kernel->outline.fixed_params, holds))
      return known;
  }
  if (known_.size() == kMostOutlines) throw Obstacle("keeps changing its bounds or shapes");
  require_no_messages(variant.module);
  auto kernel = std::make_shared<const Fusible>(fusion::outline_of(
      source.module, source.executor.target(), source.options, params, as_fields(variant, arrays)));
  return known_.emplace_back(std::move(kernel), arrays_);
}

bool Candidates::add_addresses(const Fusible& kernel, const Variant& variant,
                               std::span<const abi::Word> arguments) {
  for (const fusion::View& view : kernel.outline.views) {
    runtime::Address address = arguments[variant.plan.layout.address(view.source)];
    for (const fusion::Selector& selector : view.selectors) {
      const std::int64_t index = selector.index.evaluate(note_.words).as_int();
      if (index < selector.origin || index >= selector.origin + selector.extent) return false;
      address += (index - selector.origin) * selector.stride *
                 ir::byte_size(variant.module.buffer(view.source).type);
    }
    note_.words.push_back(address);
  }
  return true;
}

}  // namespace taichi_like::detail
