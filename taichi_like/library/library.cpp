#include "taichi_like/library/library.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "taichi_like/core/context.h"

namespace taichi_like::detail::library {

bool Items::can_view(const Field& field) {
  return !field.is_indirect() && std::ranges::all_of(field.layout().digits, [&](const auto& digit) {
    return digit.extent == 1 || digit.extent == field.layout().shape[digit.axis];
  });
}

Items Items::of(const std::shared_ptr<Field>& field) {
  field->require_live();
  if (!can_view(*field)) {
    throw BadArgument(
        "this takes plain fields, not sparse or blocked ones: copy the field into a plain one");
  }
  const ir::Buffer& layout = field->layout();
  Items items{
      .type = layout.type, .rank = layout.rank, .element = field->element(), .owner = field};
  ArrayView& view = items.view;
  view.data = runtime::host_pointer(field->address());
  view.on_host = field->context()->cpu() != nullptr;
  view.padded = true;
  view.owner = field.get();
  view.column_stride = layout.component_stride;
  view.row_stride = layout.component_stride * items.element.columns;
  std::ranges::copy(layout.shape, view.shape.begin());
  for (const ir::Digit& digit : layout.digits) {
    if (digit.extent == layout.shape[digit.axis]) view.strides[digit.axis] = digit.stride;
  }
  return items;
}

Items Items::on_host(const void* data, Type type, Shape element, std::int64_t length) {
  Items items{.type = type, .element = element};
  items.view.data = const_cast<void*>(data);
  items.view.shape[0] = length;
  items.view.strides[0] = element.size();
  items.view.row_stride = element.columns;
  items.view.column_stride = 1;
  return items;
}

Items Items::first(std::int64_t count) const {
  Items part = *this;
  part.view.shape[0] = count;
  return part;
}

Items Items::as_vectors() const {
  if (rank != 2 || !element.is_scalar()) return *this;
  Items list = *this;
  list.rank = 1;
  list.element = Shape::vector(view.shape[1]);
  list.view.row_stride = view.strides[1];
  return list;
}

std::string Items::describe() const {
  return fmt::format("({}) x {}", fmt::join(std::span(view.shape).first(rank), ", "),
                     detail::describe(Value{type, element, {}}));
}

bool Library::on_gpu() const { return context_->cuda() != nullptr; }

int Library::cpu_threads() const { return context_->device().info().cpu_threads; }

void Library::Call::add(const Items& items) {
  key.insert(key.end(), {static_cast<std::int64_t>(items.type), items.rank, items.element.rank,
                         items.element.rows, items.element.columns});
  views.push_back(items.view);
}

void Library::Call::add(const std::vector<Items>& list) {
  key.push_back(std::ssize(list));
  for (const Items& items : list) add(items);
}

void Library::Call::add(double number) { words.push_back(std::bit_cast<abi::Word>(number)); }

void Library::Call::add(const std::array<double, 3>& vector) {
  for (const double number : vector) add(number);
}

Expr Library::declare(const std::array<double, 3>& vector) {
  return vector_of(3, [&](int k) { return declare(vector[k]); });
}

Array Library::declare(const Items& items) {
  return Array(kernel().add_array(items.type, items.rank, items.element, false, "an array"));
}

std::vector<Array> Library::declare(const std::vector<Items>& list) {
  std::vector<Array> arrays;
  arrays.reserve(list.size());
  for (const Items& items : list) arrays.push_back(declare(items));
  return arrays;
}

Library::Results Library::launch(std::string_view name, const Call& call, const Body& write) {
  context_->require_open();
  for (const ArrayView& view : call.views) {
    if (view.owner == nullptr || view.owner->context() == context_) continue;
    throw BadArgument("the fields belong to different contexts: copy them into one");
  }
  std::shared_ptr<Kernel> built;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = kernels_.find(call.key); found != kernels_.end()) built = found->second;
  }
  if (!built) {
    KernelBuilder builder(context_, std::string(name));
    builder.ir().add_frame({"", std::string(name), {}});
    const Writing writing(builder);
    write();
    built = builder.finish();
    const std::lock_guard lock(mutex_);
    kernels_.emplace(call.key, built);
  }
  Results results{};
  built->launch(call.words, call.views,
                std::span(results).first(built->signature().results.size()));
  return results;
}

Items Library::temporary(Type type, Shape element, const std::vector<std::int64_t>& shape) {
  context_->require_open();
  ir::Buffer layout = packed_layout(type, shape, element);
  const FieldBinding binding{
      context_->device().allocate_uninitialized(checked_bytes(layout), "an algorithm's workspace")};
  return Items::of(std::make_shared<Field>(context_, std::move(layout), element, binding));
}

Items Library::temporary_like(const Items& items) {
  const auto shape = std::span(items.view.shape).first(items.rank);
  return temporary(items.type, items.element, {shape.begin(), shape.end()});
}

void Library::copy(const Items& source, const Items& target) {
  const auto write = [](const Array& from, const Array& to) {
    to.for_each([&](const Expr& at) { to[at] = from[at]; });
  };
  run("copy", write, source, target);
}

}  // namespace taichi_like::detail::library
