// Values, locals and memory. Control flow is in builder_regions.cpp.
#include "codegen/ir/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/errors.h"
#include "codegen/ir/fold.h"
#include "codegen/ir/simplify.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::ir {

using codegen::ensure;

namespace {

// A kernel this large takes minutes to compile. It is hundreds of times a whole 3-D MPM step.
constexpr Id kMaxInstructions = 2'000'000;

}  // namespace

std::size_t Builder::KeyHash::operator()(const Key& key) const noexcept {
  std::uint64_t hash = static_cast<std::uint64_t>(key.op) << 8 | static_cast<unsigned>(key.type);
  for (const std::uint64_t part : {std::uint64_t{key.a} << 32 | key.b, key.imm + key.c}) {
    hash = (hash ^ part) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash;
}

Builder::Builder(Signature signature) { module_.signature = std::move(signature); }

Module Builder::finish() {
  ensure(open_.empty(), "a region was left open");
  return std::move(module_);
}

std::uint32_t Builder::add_frame(Frame frame) {
  signature().frames.push_back(std::move(frame));
  return static_cast<std::uint32_t>(signature().frames.size() - 1);
}

Id Builder::add_param(Type type) {
  signature().params.push_back(type);
  return param(static_cast<std::uint32_t>(signature().params.size() - 1));
}

BufferId Builder::add_buffer(Buffer buffer) {
  signature().buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(signature().buffers.size() - 1);
}

void Builder::set_results(Ids values) {
  ensure(scratch_bytes(signature()) == 0, "results must come first in the scratch memory");
  for (const Id value : values) {
    signature().results.push_back(type(value));
    store(add_scratch(signature(), type(value), 1), {}, integer(Type::I32, 0), {&value, 1});
  }
}

Id Builder::append(Instruction instruction, Ids operands) {
  if (module_.size() == kMaxInstructions) {
    throw codegen::CompileError(
        fmt::format("the kernel `{}` passes the limit of {} operations. Use run-time loops in "
                    "place of static ones, and fields in place of large matrices.",
                    signature().name, kMaxInstructions));
  }
  instruction.location = location_;
  module_.instructions.push_back(instruction);
  set_operands(module_.size() - 1, operands);
  return module_.size() - 1;
}

Id Builder::append_checked(Instruction instruction, Ids operands) {
  const Id id = append(instruction, operands);
  verify_instruction(module_, id);
  return id;
}

void Builder::set_operands(Id id, Ids operands) {
  ensure(std::ranges::all_of(operands, [&](Id operand) { return operand < module_.size(); }),
         "an operand does not exist");
  Values& pool = module_.operand_pool;
  module_.instructions[id].first_operand = static_cast<std::uint32_t>(pool.size());
  module_.instructions[id].operand_count = static_cast<std::uint32_t>(operands.size());
  pool.insert(pool.end(), operands.begin(), operands.end());
}

Id Builder::ambient(Op op, Type type, std::uint32_t ref, std::uint64_t imm) {
  const auto [entry, is_new] = numbered_.try_emplace({op, type, ref, 0, 0, imm}, module_.size());
  if (is_new) append({.op = op, .type = type, .ref = ref, .imm = imm});
  return entry->second;
}

Id Builder::constant(Constant value) {
  ensure(value.type != Type::Void, "a constant needs a type");
  return ambient(Op::Const, value.type, 0, value.bits);
}

Id Builder::param(std::uint32_t index) {
  ensure(index < signature().params.size(), "no such param");
  return ambient(Op::Param, signature().params[index], index, 0);
}

Id Builder::extent(BufferId buffer, std::uint32_t axis) {
  ensure(buffer < signature().buffers.size() && axis < module_.buffer(buffer).rank, "no such axis");
  const Buffer& target = module_.buffer(buffer);
  if (target.short_row != 0 && axis + 1 == target.rank)
    return integer(target.index_type, target.short_row);
  if (target.kind == BufferKind::Array) return ambient(Op::Extent, target.index_type, buffer, axis);
  ensure(target.shape.size() == target.rank, "only fields and arrays have extents");
  return integer(std::in_range<std::int32_t>(target.shape[axis]) ? Type::I32 : Type::I64,
                 target.shape[axis]);
}

Id Builder::stride(BufferId buffer, std::uint32_t axis) {
  ensure(buffer < signature().buffers.size() && module_.buffer(buffer).strided &&
             axis < module_.buffer(buffer).rank + 2,
         "no such stride");
  return ambient(Op::Stride, Type::I64, buffer, axis);
}

Id Builder::entropy() { return ambient(Op::Entropy, Type::U64, 0, 0); }

Id Builder::pure(Op op, Type type, Ids operands) {
  verify_pure(module_, op, type, operands);
  std::array<Constant, 3> constants;
  std::size_t known = 0;
  for (const Id operand : operands) {
    if (const auto value = module_.constant(operand)) constants[known++] = *value;
  }
  if (known == operands.size() && can_fold(op))
    return constant(fold(op, type, std::span(constants).first(known)));
  if (const Id simpler = simplify(*this, op, type, operands); simpler != kNoId) return simpler;

  Key key{op, type, operands.front(), operands.back(), operands[operands.size() / 2], 0};
  if (is_commutative(op) && key.a > key.b) key = {op, type, key.b, key.a, key.a, 0};
  const auto [entry, is_new] = numbered_.try_emplace(key, module_.size());
  if (is_new) {
    append({.op = op, .type = type}, operands);
    trail_.push_back(key);
  }
  return entry->second;
}

Id Builder::unary(Op op, Id value) { return pure(op, type(value), {&value, 1}); }

Id Builder::binary(Op op, Id left, Id right) {
  if (is_commutative(op) && module_.constant(left)) std::swap(left, right);
  return pure(op, info(op).form == Form::Compare ? Type::U1 : type(left), std::array{left, right});
}

Id Builder::select(Id condition, Id if_true, Id if_false) {
  return pure(Op::Select, type(if_true), std::array{condition, if_true, if_false});
}

Id Builder::fma(Id left, Id right, Id addend) {
  if (module_.constant(left)) std::swap(left, right);
  return pure(Op::Fma, type(addend), std::array{left, right, addend});
}

Id Builder::cast(Type type, Id value) { return pure(Op::Cast, type, {&value, 1}); }

Id Builder::bit_cast(Type type, Id value) { return pure(Op::BitCast, type, {&value, 1}); }

Id Builder::tangent(Id value, Id point, Id change) {
  return pure(Op::Tangent, type(value), std::array{value, point, change});
}

Id Builder::random(Type type) { return append_checked({.op = Op::Random, .type = type}, {}); }

Id Builder::every(Id condition) {
  return append_checked({.op = Op::Every, .type = Type::U1}, {&condition, 1});
}

Id Builder::likely(Id condition) {
  if (module_.constant(condition)) return condition;
  return append_checked({.op = Op::Likely, .type = Type::U1}, {&condition, 1});
}

Id Builder::distinct(Ids keys) {
  return append_checked({.op = Op::Distinct, .type = Type::U1}, keys);
}

Id Builder::simt(SimtKind kind, Ids operands) {
  const Type type = info(kind).has_result ? Type::I32 : Type::Void;
  return append_checked({.op = Op::Simt, .type = type, .imm = static_cast<std::uint64_t>(kind)},
                        operands);
}

Id Builder::local(Type type, std::uint32_t count, Id block) {
  return append_checked({.op = Op::Local, .type = type, .count = count},
                        Ids(&block, block == kNoId ? 0 : 1));
}

Id Builder::unset_local(Type type, std::uint32_t count) {
  return append_checked({.op = Op::Local, .type = type, .count = count, .imm = 1}, {});
}

Id Builder::get(Id local, Id index) {
  return append_checked({.op = Op::Get, .type = type(local)}, std::array{local, index});
}

void Builder::set(Id local, Id index, Id value) {
  append_checked({.op = Op::Set}, std::array{local, index, value});
}

Id Builder::update(Op combine, Id local, Id index, Id value) {
  return append_checked({.op = Op::Update, .type = type(local), .combine = combine},
                        std::array{local, index, value});
}

Id Builder::append_access(Instruction instruction, Ids indices, Id component, Ids values) {
  ensure(instruction.ref < signature().buffers.size(), "no such buffer");
  instruction.type = module_.buffer(instruction.ref).type;
  Values operands(indices.begin(), indices.end());
  operands.push_back(component);
  operands.insert(operands.end(), values.begin(), values.end());
  return append_checked(instruction, operands);
}

Values Builder::append_results(Id access) {
  return append_markers(Op::Result, access, Values(module_[access].count, access));
}

Values Builder::append_markers(Op marker, Id owner, Ids like) {
  Values markers;
  markers.reserve(like.size());
  for (const Id value : like) {
    markers.push_back(append({.op = marker, .type = type(value), .ref = owner}));
  }
  return markers;
}

Values Builder::load(BufferId buffer, Ids indices, Id component, std::uint32_t count) {
  return append_results(
      append_access({.op = Op::Load, .count = count, .ref = buffer}, indices, component, {}));
}

void Builder::store(BufferId buffer, Ids indices, Id component, Ids values) {
  const auto count = static_cast<std::uint32_t>(values.size());
  append_access({.op = Op::Store, .count = count, .ref = buffer}, indices, component, values);
}

Values Builder::atomic(Op combine, BufferId buffer, Ids indices, Id component, Ids values,
                       Strategy strategy) {
  const auto count = static_cast<std::uint32_t>(combine == Op::Select ? 1 : values.size());
  return append_results(append_access(
      {.op = Op::Atomic, .combine = combine, .strategy = strategy, .count = count, .ref = buffer},
      indices, component, values));
}

std::uint32_t Builder::add_message(Message message, Ids values) {
  ensure(message.texts.size() == values.size() + 1, "a message needs a text around each value");
  message.formats.resize(values.size());
  message.types.clear();
  for (const Id value : values) message.types.push_back(type(value));
  message.location = location_;
  signature().messages.push_back(std::move(message));
  return static_cast<std::uint32_t>(signature().messages.size() - 1);
}

void Builder::report(Message message, Ids values) {
  report(add_message(std::move(message), values), values);
}

void Builder::report(std::uint32_t message, Ids values) {
  append_checked({.op = Op::Report, .ref = message}, values);
}

void Builder::check(Id holds, Message message, Ids values) {
  if (module_.integer(holds) == 1) return;
  message.kind = Message::Kind::Fault;
  check(holds, add_message(std::move(message), values), values);
}

void Builder::check(Id holds, std::uint32_t message, Ids values) {
  if (module_.integer(holds) == 1) return;
  Values operands{holds};
  operands.insert(operands.end(), values.begin(), values.end());
  append_checked({.op = Op::Check, .ref = message}, operands);
}

Id Builder::poison(Id holds, Id value, Message message) {
  if (module_.integer(holds) == 1) return value;
  message.kind = Message::Kind::Fault;
  return poison(holds, value, add_message(std::move(message), {}));
}

Id Builder::poison(Id holds, Id value, std::uint32_t message) {
  if (module_.integer(holds) == 1) return value;
  return append_checked({.op = Op::Poison, .type = type(value), .ref = message},
                        std::array{holds, value});
}

}  // namespace taichi_like::ir
