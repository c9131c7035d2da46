#include "taichi_like/core/validator.h"

#include <algorithm>
#include <mutex>

#include "codegen/sparse/lower_sparse.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

// The buffers that have gradients, and any other that the adjoint reads, such as one of indices.
std::vector<bool> watched_buffers(const Kernel& kernel, const std::vector<bool>& is_ndarray) {
  PairedModule paired(kernel);
  const std::scoped_lock lock(kernel.context().launch_mutex());
  for (std::size_t k = 0; k < kernel.fields().size(); ++k) {
    const auto& gradient = (*kernel.fields()[k].derivatives)[Derivative::kGradient];
    if (gradient) paired.pair_field(k, *gradient, "");
  }
  for (std::size_t k = 0; k < is_ndarray.size(); ++k) {
    const ir::Type type = paired.module.buffer(paired.array_buffers[k]).type;
    if (is_ndarray[k] && ir::is_float(type)) paired.pair_array(k, type, "");
  }
  std::vector<bool> watched;
  for (const ir::BufferId pair : paired.pairs) watched.push_back(pair != codegen::kNoBuffer);
  const ir::Module adjoint = codegen::reverse_mode(paired.module, paired.pairs);
  for (const ir::Instruction& at : adjoint.instructions) {
    if (at.op == ir::Op::Load && at.ref < watched.size()) watched[at.ref] = true;
  }
  return watched;
}

}  // namespace

const Field& Validator::marks_for(Context& context, const FieldBinding& binding,
                                  const ir::Buffer& layout) {
  std::shared_ptr<Field>& marks = marks_[binding.derivatives];
  if (marks) return *marks;
  const Shape element = Shape::vector(layout.components);
  ir::Buffer packed = packed_layout(ir::Type::I32, layout.shape, element);
  packed.origin = layout.origin;
  marks = std::make_shared<Field>(context.shared_from_this(), std::move(packed), element,
                                  "the marks of a tape's validation");
  return *marks;
}

std::shared_ptr<Kernel> Validator::instrument(const Kernel& kernel,
                                              const std::vector<bool>& is_ndarray) {
  PairedModule paired(kernel);
  for (std::size_t k = 0; k < kernel.fields().size(); ++k) {
    // The other buffers of a sparse layout stand for its structure, and hold no values.
    const FieldBinding& field = kernel.fields()[k];
    if (field.tree && field.role != codegen::sparse::Role::kData) continue;
    const ir::Buffer& layout = kernel.module().buffer(paired.field_buffers[k]);
    paired.pair_field(k, marks_for(kernel.context(), field, layout), "");
  }
  for (std::size_t k = 0; k < is_ndarray.size(); ++k) {
    if (!is_ndarray[k]) continue;
    paired.pair_array(k, ir::Type::I32, "");
    paired.module.signature.buffers.back().columns = 1;
  }
  const auto site_of = [&](ir::Location location) {
    const std::string site = ir::describe(kernel.signature(), location);
    if (std::ranges::count(sites_, site) == 0) sites_.push_back(site);
    return static_cast<int>(std::ranges::find(sites_, site) - sites_.begin()) + 1;
  };
  return paired.bind(kernel,
                     codegen::validate_accesses(paired.module, paired.pairs,
                                                watched_buffers(kernel, is_ndarray), site_of));
}

void Validator::launch(Kernel& kernel, std::span<const abi::Word> params,
                       std::span<const ArrayView> arrays, std::span<abi::Word> results) {
  Recording::forbid("a tape with validation", "validate the step once, outside the capture");
  std::vector<ArrayView> views(arrays.begin(), arrays.end());
  std::vector<bool> is_ndarray;
  for (const ArrayView& array : arrays) {
    is_ndarray.push_back(array.owner != nullptr);
    if (array.owner == nullptr) continue;
    const Field& marks = marks_for(kernel.context(), array.owner->binding(), array.owner->layout());
    marks.view(views.emplace_back());
  }
  std::shared_ptr<Kernel>& checked = kernels_[{kernel.shared_from_this(), is_ndarray}];
  if (!checked) checked = instrument(kernel, is_ndarray);
  try {
    checked->launch(params, views, results);
  } catch (const KernelFailure& failure) {
    std::string text = failure.what();
    const std::size_t begin = text.find(codegen::kSiteMark);
    const std::size_t end = text.rfind(codegen::kSiteMark);
    if (begin == end) throw;
    text.replace(begin, end + 1 - begin, sites_.at(std::stoul(text.substr(begin + 1)) - 1));
    throw KernelFailure(text);
  }
}

}  // namespace taichi_like::detail
