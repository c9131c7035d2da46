#include "codegen/ir/module.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/ir/atomics.h"

namespace taichi_like::ir {

std::size_t Signature::position_in_kind(BufferId id) const {
  return std::ranges::count(std::span(buffers).first(id), buffers[id].kind, &Buffer::kind);
}

std::optional<Constant> Module::constant(Id id) const {
  if (op(id) != Op::Const) return std::nullopt;
  return Constant{type(id), instructions[id].imm};
}

std::optional<std::int64_t> Module::integer(Id id) const {
  if (op(id) != Op::Const || !is_integer(type(id))) return std::nullopt;
  return Constant{type(id), instructions[id].imm}.as_int();
}

Access Module::access(Id id) const {
  const Instruction& access = instructions[id];
  const Ids all = operands(id);
  const std::size_t values = access.op == Op::Load ? 0 : is_swap(access) ? 2 : access.count;
  const std::size_t indices = all.size() - values - 1;
  return {access.ref, all.first(indices), all[indices], all.last(values), access.count};
}

std::uint32_t Module::rank(Id loop) const {
  const Instruction& opener = instructions[loop];
  if (opener.op != Op::For && opener.op != Op::Parallel) return 0;
  return (opener.operand_count - opener.count) / 2;
}

bool Module::is_recursive(Id function) const {
  for (Id id = function; id < instructions[function].ref; ++id) {
    if (op(id) == Op::Call && callee(id) == function) return true;
  }
  return false;
}

Id Module::result(Id id, std::size_t k) const {
  return (is_region(op(id)) ? instructions[id].ref : id) + 1 + static_cast<Id>(k);
}

Range Module::first_region(Id id) const {
  const Instruction& opener = instructions[id];
  const bool two_regions = opener.op == Op::If || opener.op == Op::While;
  Id arguments = is_loop(opener.op) ? rank(id) + opener.count : 0;
  if (opener.op == Op::Function) arguments = opener.operand_count;
  return {id + 1 + arguments, two_regions ? static_cast<Id>(opener.imm) : opener.ref};
}

Range Module::second_region(Id id) const {
  return {static_cast<Id>(instructions[id].imm) + 1, instructions[id].ref};
}

Values Module::tasks() const {
  Values found;
  for (Id id = 0; id < size(); id = next(id)) {
    if (op(id) == Op::Task) found.push_back(id);
  }
  return found;
}

Id Module::loop_of(Id task) const {
  const Range region = first_region(task);
  for (Id id = region.begin; id < region.end; id = next(id)) {
    if (op(id) == Op::Parallel) return id;
  }
  return kNoId;
}

Id Module::next(Id id) const {
  const bool has_results =
      is_region(op(id)) || op(id) == Op::Load || op(id) == Op::Atomic || op(id) == Op::Call;
  return has_results ? result(id, instructions[id].count) : id + 1;
}

std::string describe(const Signature& signature, Location location) {
  if (location.line == 0 || location.frame >= signature.frames.size()) return "";
  return fmt::format("{}:{}", signature.frames[location.frame].file, location.line);
}

std::string describe_briefly(const Signature& signature, Location location) {
  const std::string place = describe(signature, location);
  return place.empty() ? fmt::format("line {}", location.line) : place.substr(place.rfind('/') + 1);
}

BufferId add_scratch(Signature& signature, Type type, std::uint32_t count) {
  Buffer scratch;
  scratch.kind = BufferKind::Scratch;
  scratch.type = type;
  scratch.components = count;
  scratch.scratch_offset = scratch_bytes(signature);
  signature.buffers.push_back(std::move(scratch));
  return static_cast<BufferId>(signature.buffers.size() - 1);
}

std::int64_t scratch_bytes(const Signature& signature) {
  const auto last = std::ranges::find(signature.buffers.rbegin(), signature.buffers.rend(),
                                      BufferKind::Scratch, &Buffer::kind);
  if (last == signature.buffers.rend()) return 0;
  const std::int64_t bytes = std::int64_t{last->components} * byte_size(last->type);
  return last->scratch_offset + (bytes + 7) / 8 * 8;
}

}  // namespace taichi_like::ir
