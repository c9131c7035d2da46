#include "taichi_like/core/autodiff/derivatives.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mutex>
#include <stdexcept>
#include <utility>

#include "codegen/errors.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail {
namespace {

std::vector<std::int64_t> origin_of(const ir::Buffer& layout) {
  return layout.origin.empty() ? std::vector<std::int64_t>(layout.rank) : layout.origin;
}

}  // namespace

void attach_derivative(const Field& field, Derivative kind, std::shared_ptr<Field> derivative) {
  const ir::Buffer& own = field.layout();
  const ir::Buffer& other = derivative->layout();
  if (own.shape != other.shape || origin_of(own) != origin_of(other)) {
    throw std::invalid_argument(fmt::format(
        "a field of shape ({}) and offset ({}) cannot have a derivative of shape ({}) and offset "
        "({}): place both alike",
        fmt::join(own.shape, ", "), fmt::join(origin_of(own), ", "), fmt::join(other.shape, ", "),
        fmt::join(origin_of(other), ", ")));
  }
  codegen::ensure(ir::is_float(own.type) && own.type == other.type &&
                      own.components == other.components &&
                      field.context() == derivative->context(),
                  "a derivative has its field's context and element");
  Context& context = *field.context();
  const std::scoped_lock lock(context.launch_mutex());
  FieldDerivatives::OfKind& facts = (*field.binding().derivatives)[kind];
  if (facts.attached == derivative) return;
  (*derivative->binding().derivatives)[kind].is_derivative = true;
  auto& all = context.derivatives()[static_cast<std::size_t>(kind)];
  if (all.size() == all.capacity()) std::erase_if(all, [](auto& old) { return old.expired(); });
  all.push_back(derivative);
  facts = {.attached = std::move(derivative), .is_derivative = facts.is_derivative};
}

void refuse_derivative(const Field& field, Derivative kind) {
  const std::scoped_lock lock(field.context()->launch_mutex());
  (*field.binding().derivatives)[kind].is_refused = true;
}

std::shared_ptr<Field> derivative_of(const Field& field, Derivative kind) {
  const std::scoped_lock lock(field.context()->launch_mutex());
  return (*field.binding().derivatives)[kind].attached;
}

void clear_derivatives(Context& context, Derivative kind) {
  std::vector<std::weak_ptr<Field>> all;
  {
    const std::scoped_lock lock(context.launch_mutex());
    all = context.derivatives()[static_cast<std::size_t>(kind)];
  }
  for (const std::weak_ptr<Field>& weak : all) {
    if (const auto field = weak.lock())
      field->fill(std::vector<abi::Word>(field->element().size()));
  }
}

}  // namespace taichi_like::detail
