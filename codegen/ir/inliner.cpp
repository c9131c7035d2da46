#include "codegen/ir/inliner.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "codegen/errors.h"

namespace taichi_like::ir {

std::optional<Values> imports_of(const Module& m, Range range, Ids inputs, Ids outputs) {
  Values pending;
  std::ranges::copy_if(outputs, std::back_inserter(pending),
                       [&](Id id) { return id < range.begin; });
  for (Id id = range.begin; id < range.end; ++id) {
    // A Function's own operands are the arguments of its first call.
    if (id == range.begin && m.op(id) == Op::Function && m[id].ref + 1 == range.end) continue;
    for (const Id operand : m.operands(id).subspan(m.is_later_call(id) ? 1 : 0)) {
      if (operand < range.begin) pending.push_back(operand);
    }
  }
  std::set<Id> found;
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    if (is_ambient(m.op(id)) || std::ranges::count(inputs, id) != 0) continue;
    if (!is_pure(m.op(id))) return std::nullopt;
    if (found.insert(id).second)
      pending.insert(pending.end(), m.operands(id).begin(), m.operands(id).end());
  }
  return Values(found.begin(), found.end());
}

void Inliner::rewrite(Id id) {
  if (!in.is_later_call(id)) return copy(id);
  open_calls_.push_back(id);
  bind_results(id, inline_function(in.callee(id), map(in.operands(id).subspan(1)), out.location()));
  open_calls_.pop_back();
}

Values Inliner::inline_function(Id function, Ids arguments, Location site) {
  auto imports = imports_.find(function);
  if (imports == imports_.end()) {
    std::optional<Values> found = imports_of(in, whole_body(in, function));
    if (!found) codegen::internal_error("a function that is called again must be self-contained");
    imports = imports_.emplace(function, *std::move(found)).first;
  }
  // The imports' own definitions need not dominate this place, so they are computed again.
  Values outer;
  for (const Id id : imports->second) {
    outer.push_back(rebind(id, kNoId));
    copy(id);
  }
  begin_relocation(in[function].location, site);
  const bool recurses = in.is_recursive(function);
  if (recurses) {
    bind_arguments(function, out.begin_function(arguments), arguments.size());
  } else {
    for (std::size_t k = 0; k < arguments.size(); ++k)
      bind(Module::argument(function, k), arguments[k]);
  }
  Values results = rewrite_region(in.first_region(function));
  if (recurses) results = out.end_function(results);
  end_relocation();
  for (std::size_t k = 0; k < outer.size(); ++k) bind(imports->second[k], outer[k]);
  return results;
}

void Inliner::begin_relocation(Location origin, Location site) {
  relocations_.push_back({origin.frame, site});
}

Location Inliner::map_location(Location location) {
  if (relocations_.empty() || location.line == 0) return location;
  Relocation& relocation = relocations_.back();
  if (location.frame == relocation.caller_frame) return relocation.site;
  auto known = relocation.frames.find(location.frame);
  if (known == relocation.frames.end()) {
    Frame frame = out.signature().frames[location.frame];
    frame.caller = map_location(frame.caller);
    known = relocation.frames.emplace(location.frame, out.add_frame(std::move(frame))).first;
  }
  return {known->second, location.line};
}

std::uint32_t Inliner::map_message(std::uint32_t message) {
  if (relocations_.empty()) return message;
  std::vector<Message>& messages = out.signature().messages;
  const auto [entry, is_new] = relocations_.back().messages.try_emplace(message, messages.size());
  if (is_new) {
    Message moved = messages[message];
    moved.location = map_location(moved.location);
    messages.push_back(std::move(moved));
  }
  return entry->second;
}

}  // namespace taichi_like::ir
