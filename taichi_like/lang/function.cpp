#include "taichi_like/lang/function.h"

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

OpenFunction begin_function(KernelBuilder& kernel, std::span<const Value> arguments) {
  const ir::Id id = kernel.ir().begin_function(entries_of(arguments));
  kernel.enter_region();
  return {id, regroup(kinds_of(arguments),
                      [&](std::size_t k) { return ir::Builder::argument(id, k); })};
}

std::vector<Value> recurse(KernelBuilder& kernel, const OpenFunction& function,
                           std::span<const Value> arguments, std::span<const ValueKind> results) {
  std::vector<ir::Type> types;
  for (const auto& [type, shape] : results) types.insert(types.end(), shape.size(), type);
  ir::Message overflow{.texts = {"the recursion is too deep for the stack: check that it ends, and "
                                 "on CUDA raise the option cuda_stack_limit"}};
  const ir::Values ids =
      kernel.ir().recurse(function.id, entries_of(arguments), types, std::move(overflow));
  return regroup(results, [&](std::size_t k) { return ids[k]; });
}

std::vector<Value> end_function(KernelBuilder& kernel, std::span<const Value> results) {
  kernel.leave_region();
  const ir::Values ids = kernel.ir().end_function(entries_of(results));
  return regroup(kinds_of(results), [&](std::size_t k) { return ids[k]; });
}

}  // namespace taichi_like::detail
