#include "python/bindings/views.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "python/bindings/dlpack.h"
#include "python/bindings/released_gil.h"
#include "runtime/cuda/cuda_stream.h"
#include "taichi_like/core/autodiff/derivatives.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Field;
using Extents = std::vector<std::int64_t>;

std::atomic<bool> anything_was_lent = false;

// While it lives, our work is ordered with another library's stream. Any thread may destroy it.
class StreamLink {
 public:
  // `owner` keeps the stream from being destroyed.
  StreamLink(const detail::Context& context, runtime::Address stream, const py::object& owner)
      : ours_(context.cuda()->stream()), theirs_(runtime::host_pointer(stream)) {
    ours_->others().link(theirs_);
    if (!owner.is_none()) owner_ = owner.inc_ref().ptr();
  }
  ~StreamLink() {
    ours_->others().unlink(theirs_);
    if (owner_ == nullptr || !Py_IsInitialized()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(owner_);
    PyGILState_Release(state);
  }
  StreamLink(const StreamLink&) = delete;
  StreamLink& operator=(const StreamLink&) = delete;

 private:
  std::shared_ptr<runtime::CudaStream> ours_;
  runtime::cuda::Handle theirs_;
  PyObject* owner_ = nullptr;
};

// The stride of each axis in scalars, with the element's axes last. Nothing for a blocked layout.
std::optional<Extents> strides_of(const Field& field) {
  const ir::Buffer& layout = field.layout();
  Extents strides(layout.rank, 1);
  for (const ir::Digit& digit : layout.digits) {
    if (digit.extent > 1 && digit.divisor == 1) strides[digit.axis] = digit.stride;
  }
  for (const ir::Digit& digit : layout.digits) {
    if (digit.extent > 1 && digit.stride != strides[digit.axis] * digit.divisor) return {};
  }
  const detail::Shape element = field.element();
  if (element.rank == 2) strides.push_back(layout.component_stride * element.columns);
  if (element.rank > 0) strides.push_back(layout.component_stride);
  return strides;
}

// Notes that the field's memory is lent, and returns the address of its first scalar.
runtime::Address lend(const Field& field) {
  field.require_live();
  anything_was_lent = true;
  if (const runtime::CudaDevice* gpu = field.context()->cuda()) {
    gpu->stream()->others().lend(*field.binding().memory);
  }
  return field.address();
}

// While the result lives, a tape assumes that the field may change without notice.
std::shared_ptr<void> mark_lent(const Field& field) {
  const ReleasedGil release;
  const std::scoped_lock lock(field.context()->launch_mutex());
  std::shared_ptr<void> mark = field.binding().derivatives->loan.lock();
  if (!mark) field.binding().derivatives->loan = mark = std::make_shared<bool>();
  return mark;
}

// The state behind one DLPack export. It holds no Python object, so any thread may destroy it.
template <typename Export>
struct Loan {
  Export exported{};
  Extents shape;
  Extents strides;
  std::shared_ptr<runtime::Allocation> memory;
  std::shared_ptr<StreamLink> link;
  std::shared_ptr<void> mark;
};

template <typename Export>
py::capsule make_capsule(const Field& field, runtime::Address address, const Extents& shape,
                         const Extents& strides, std::shared_ptr<StreamLink> link, bool is_copy) {
  auto loan = std::make_unique<Loan<Export>>(
      Loan<Export>{{}, shape, strides, field.binding().memory, std::move(link), mark_lent(field)});
  const detail::Context& context = *field.context();
  Export& exported = loan->exported;
  exported.tensor = {
      .data = runtime::host_pointer(address),
      .device_kind = context.cuda() ? dlpack::DeviceKind::kCuda : dlpack::DeviceKind::kCpu,
      .device = context.cuda() ? context.device().info().device_id : 0,
      .axes = static_cast<std::int32_t>(shape.size()),
      .scalar = dlpack::scalar_of(field.layout().type),
      .shape = loan->shape.data(),
      .strides = loan->strides.data(),
      .byte_offset = 0};
  if constexpr (std::is_same_v<Export, dlpack::Export>) {
    exported.flags = is_copy ? Export::kCopied : 0;
  }
  exported.release = [](Export* self) { delete static_cast<Loan<Export>*>(self->owner); };
  // A consumer renames the capsule and releases the loan itself. Release only an unused capsule.
  py::capsule capsule(&exported, Export::kName, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, Export::kName)) return;
    auto* unused = static_cast<Export*>(PyCapsule_GetPointer(self, Export::kName));
    unused->release(unused);
  });
  exported.owner = loan.release();
  return capsule;
}

bool writes(const ir::Module& module, ir::BufferId buffer) {
  return std::ranges::any_of(module.instructions, [&](const ir::Instruction& at) {
    return (at.op == ir::Op::Store || at.op == ir::Op::Atomic) && at.ref == buffer;
  });
}

ir::BufferId nth_buffer(const ir::Signature& signature, ir::BufferKind kind, std::size_t n) {
  ir::BufferId id = 0;
  while (signature.buffers[id].kind != kind || n-- > 0) ++id;
  return id;
}

}  // namespace

std::optional<Overlap> find_view_of_own_field(const detail::Kernel& kernel,
                                              std::span<const detail::ArrayView> arrays) {
  if (!anything_was_lent) return std::nullopt;
  const std::vector<detail::FieldBinding>& fields = kernel.fields();
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (arrays[k].owner != nullptr) continue;
    for (std::size_t f = 0; f < fields.size(); ++f) {
      if (fields[f].tree) continue;
      const runtime::Allocation& memory = *fields[f].memory;
      if (runtime::address_of(arrays[k].data) - memory.address() >= memory.size()) continue;
      const ir::Signature& signature = kernel.signature();
      const ir::BufferId id = nth_buffer(signature, ir::BufferKind::Field, f);
      const ir::Buffer& field = signature.buffers[id];
      const ir::Buffer& array = signature.buffers[nth_buffer(signature, ir::BufferKind::Array, k)];
      const runtime::Address first = memory.address() + fields[f].byte_offset;
      if (range_of(array, arrays[k]).intersects({first, first + detail::checked_bytes(field)}) &&
          (kernel.writes_array(k) || writes(kernel.module(), id))) {
        return Overlap{k, field.name};
      }
    }
  }
  return std::nullopt;
}

void bind_views(py::module_& module) {
  py::class_<StreamLink, std::shared_ptr<StreamLink>>(module, "StreamLink")
      .def(py::init<const detail::Context&, runtime::Address, const py::object&>());
  module.def("context_of", [](const Field& field) {
    field.require_live();
    return field.context();
  });
  module.def("is_sparse", &Field::is_sparse);
  module.def("strides_of", strides_of);
  module.def("lend", lend);
  module.def("mark_lent", [](const Field& field) {
    using Mark = std::shared_ptr<void>;
    return py::capsule(new Mark(mark_lent(field)),
                       [](void* mark) { delete static_cast<Mark*>(mark); });
  });
  module.def("gpu_of", [](const detail::Context& context) -> py::object {
    if (context.cuda() == nullptr) return py::none();
    // Launches that another library could see never wait in the batch.
    return py::make_tuple(context.device().info().device_id,
                          runtime::address_of(context.cuda()->stream()->unflushed_handle()));
  });
  module.def("lead_stream", [](const detail::Context& context, runtime::Address stream) {
    context.cuda()->stream()->others().lead(runtime::host_pointer(stream));
  });
  module.def("make_dlpack", [](const Field& field, runtime::Address address, const Extents& shape,
                               const Extents& strides, std::shared_ptr<StreamLink> link,
                               bool is_versioned, bool is_copy) {
    const auto make = is_versioned ? make_capsule<dlpack::Export> : make_capsule<dlpack::OldExport>;
    return make(field, address, shape, strides, std::move(link), is_copy);
  });
}

}  // namespace taichi_like::python
