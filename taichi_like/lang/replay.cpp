#include "taichi_like/lang/replay.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace taichi_like::detail {
namespace {

ir::Values locals_of(std::span<const Place> parameters) {
  ir::Values locals;
  for (const Place& place : parameters) locals.push_back(place.local);
  return locals;
}

bool is_whole_variable(const ir::Module& m, const Place& place) {
  if (place.local == ir::kNoId || place.shift != ir::kNoId || !place.tests.empty()) return false;
  std::vector<std::uint32_t> all(m[place.local].count);
  std::iota(all.begin(), all.end(), 0);
  return place.offsets == all;
}

// Calls `visit` with each IR value that the results hold.
template <typename Visit>
void for_each_id(std::vector<Value>& results, Visit visit) {
  for (Value& result : results) {
    std::ranges::for_each(result.ids, visit);
    for (Term& term : result.terms) {
      if (term.first != ir::kNoId) visit(term.first);
      if (term.second != ir::kNoId) visit(term.second);
    }
  }
}

}  // namespace

std::optional<std::vector<ParameterKind>> kinds_for_replay(KernelBuilder& kernel,
                                                           std::span<const Place> parameters) {
  // At the top level loops are parallel, and code that cannot run reports fewer errors. A variable
  // that an earlier build has widened is known by the number of its call, so calls then differ.
  const VariableTypes& variables = kernel.variable_types();
  if (kernel.ir().at_top_level() || kernel.ir().is_unreachable() || variables.has_assumptions())
    return std::nullopt;
  // cell_index looks through a parameter, to see whether its argument is such an index.
  if (!kernel.index_origins().empty()) return std::nullopt;
  std::vector<ParameterKind> kinds;
  for (const Place& place : parameters) {
    if (!is_whole_variable(kernel.ir().module(), place) || kernel.is_shared(place.local) ||
        variables.is_weak(place.local) ||
        std::ranges::count(parameters, place.local, &Place::local) > 1) {
      return std::nullopt;
    }
    kinds.push_back({place.type, place.shape, variables.is_untyped(place.local)});
  }
  return kinds;
}

RecordedCall::RecordedCall(KernelBuilder& kernel, std::span<const Place> parameters)
    : inputs_(locals_of(parameters)),
      origin_(kernel.ir().location()),
      range_{kernel.ir().module().size()},
      side_effects_(kernel.count_side_effects()),
      first_declaration_(kernel.variable_types().declarations()) {}

bool RecordedCall::end(KernelBuilder& kernel, std::vector<Value> results) {
  range_.end = kernel.ir().module().size();
  end_declaration_ = kernel.variable_types().declarations();
  results_ = std::move(results);
  // The caller's use of a weak result may yet widen the func's variables.
  return kernel.count_side_effects() == side_effects_ &&
         std::ranges::none_of(results_, &Value::is_weak);
}

std::optional<std::vector<Value>> RecordedCall::replay(KernelBuilder& kernel,
                                                       std::span<const Place> parameters) {
  if (!std::exchange(is_cut_, true)) {
    ir::Values outputs;
    for_each_id(results_, [&](ir::Id id) { outputs.push_back(id); });
    fragment_ = ir::Fragment::cut(kernel.ir().module(), range_, inputs_, outputs, origin_);
  }
  if (!fragment_) return std::nullopt;
  kernel.variable_types().repeat_declarations(first_declaration_, end_declaration_, origin_);
  const ir::Values outputs = fragment_->replay(kernel.ir(), locals_of(parameters));
  std::vector<Value> results = results_;
  auto next = outputs.begin();
  for_each_id(results, [&](ir::Id& id) { id = *next++; });
  return results;
}

}  // namespace taichi_like::detail
