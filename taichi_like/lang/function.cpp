#include "taichi_like/lang/function.h"

#include "codegen/ir/inliner.h"

namespace taichi_like::detail {
namespace {

std::vector<ValueKind> kinds_of(std::span<const Value> values) {
  std::vector<ValueKind> kinds;
  for (const Value& value : values) kinds.emplace_back(value.type, value.shape);
  return kinds;
}

// Splits a flat sequence of scalars, given by `entry(k)`, into values of these types and shapes.
template <typename Entry>
std::vector<Value> regroup(std::span<const ValueKind> kinds, Entry&& entry) {
  std::vector<Value> values;
  std::size_t next = 0;
  for (const auto& [type, shape] : kinds) {
    values.push_back(generate(type, shape, [&](std::uint32_t) { return entry(next++); }));
  }
  return values;
}

}  // namespace

Function begin_function(KernelBuilder& kernel, std::span<const Value> arguments) {
  const ir::Id id = kernel.ir().begin_function(entries_of(arguments));
  kernel.enter_region();
  return {id, regroup(kinds_of(arguments),
                      [&](std::size_t k) { return ir::Builder::argument(id, k); })};
}

bool is_self_contained(KernelBuilder& kernel, const Function& function) {
  const ir::Module& m = kernel.ir().module();
  const ir::Range body = ir::whole_body(m, function.id);
  for (ir::Id id = body.begin; id < body.end; ++id) {
    // Each call declares a shared array of its own.
    if (is_access(m.op(id)) && m.buffer(m[id].ref).kind == ir::BufferKind::Shared) return false;
  }
  return ir::imports_of(m, body).has_value();
}

std::vector<Value> call(KernelBuilder& kernel, const Function& function,
                        std::span<const Value> arguments, std::span<const ValueKind> results) {
  std::vector<ir::Type> types;
  for (const auto& [type, shape] : results) types.insert(types.end(), shape.size(), type);
  ir::Message overflow{.texts = {"the recursion is too deep for the stack: check that it ends, and "
                                 "on CUDA raise the option cuda_stack_limit"}};
  ir::Builder& ir = kernel.ir();
  const ir::Values ids =
      ir.module()[function.id].ref == 0  // its body is still open

          ? ir.call(function.id, entries_of(arguments), types, std::move(overflow))
          : ir.call(function.id, entries_of(arguments), types, ir::CallTraits{});
  return regroup(results, [&](std::size_t k) { return ids[k]; });
}

std::vector<Value> end_function(KernelBuilder& kernel, std::span<const Value> results) {
  kernel.leave_region();
  const ir::Values ids = kernel.ir().end_function(entries_of(results));
  return regroup(kinds_of(results), [&](std::size_t k) { return ids[k]; });
}

}  // namespace taichi_like::detail
