#include "python/bindings/foreign_arrays.h"

#include <algorithm>
#include <map>
#include <utility>

#include "python/bindings/attribute_names.h"
#include "python/bindings/convert.h"
#include "python/bindings/free_threading.h"
#include "runtime/cuda/probe.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using dlpack::DeviceKind;
using runtime::CudaStream;

constexpr std::size_t kMostAxes = detail::kMaxRank + 2;

// torch.Tensor's C interface, set once a tensor has taken the slow path. Guarded by the GIL.
PyTypeObject* tensor_type = nullptr;
const dlpack::Exchange* tensor_exchange = nullptr;

void know_tensors(const py::type& type, const py::object& capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), dlpack::Exchange::kName)) return;
  const auto* exchange = static_cast<const dlpack::Exchange*>(
      PyCapsule_GetPointer(capsule.ptr(), dlpack::Exchange::kName));
  if (exchange->major != 1 || exchange->describe == nullptr) return;
  const Exclusive exclusive;
  tensor_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  tensor_exchange = exchange;
}

bool is_on_gpu(const dlpack::Tensor& tensor) {
  return tensor.device_kind == DeviceKind::kCuda || tensor.device_kind == DeviceKind::kManaged;
}

// Does not rename the capsule, so the capsule still releases the export when it is destroyed.
Borrowed read_capsule(py::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::OldExport::kName)) {
    void* held = PyCapsule_GetPointer(capsule.ptr(), dlpack::OldExport::kName);
    return {static_cast<dlpack::OldExport*>(held)->tensor};
  }
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::Export::kName)) {
    const auto& held =
        *static_cast<dlpack::Export*>(PyCapsule_GetPointer(capsule.ptr(), dlpack::Export::kName));
    // A copy counts as read-only, since writes to it would be lost.
    constexpr std::uint64_t kUnwritable = dlpack::Export::kReadOnly | dlpack::Export::kCopied;
    if (held.major == 1) return {held.tensor, std::nullopt, (held.flags & kUnwritable) != 0};
  }
  throw py::buffer_error("its __dlpack__ gave no unused capsule of DLPack 0 or 1");
}

detail::ByteRange range_of(const StridedMemory& memory) {
  const std::int64_t size = ir::byte_size(memory.type);
  detail::ByteRange range{runtime::address_of(memory.data),
                          runtime::address_of(memory.data) + size};
  for (std::size_t axis = 0; axis < memory.shape.size(); ++axis) {
    if (memory.shape[axis] == 0) return {};
    (memory.strides[axis] < 0 ? range.begin : range.end) +=
        (memory.shape[axis] - 1) * memory.strides[axis];
  }
  return range;
}

// The stream that kernels run in, if they run on this GPU.
CudaStream* own_stream(const detail::Context& context, int device) {
  const bool is_ours = context.cuda() != nullptr && context.device().info().device_id == device;
  return is_ours ? context.cuda()->stream().get() : nullptr;
}

// A stream for copies from and to a GPU that does not run our kernels. Needs the GIL.
CudaStream& copying_stream(int device) {
  const Exclusive exclusive;
  // Leaked, to outlive the driver.
  static auto* streams = new std::map<int, std::shared_ptr<CudaStream>>;
  std::shared_ptr<CudaStream>& stream = (*streams)[device];
  if (!stream) stream = runtime::probe_gpu(device).stream;
  return *stream;
}

}  // namespace

std::optional<Borrowed> borrow_tensor(PyObject* argument) {
  if (tensor_type == nullptr || !PyObject_TypeCheck(argument, tensor_type)) return std::nullopt;
  const AttributeNames& names = attribute_names();
  const auto is = [&](PyObject* name, PyObject* value) {
    return checked(PyObject_GetAttr(argument, name)).ptr() == value;
  };
  if (checked(PyObject_CallMethodNoArgs(argument, names.is_neg)).ptr() == Py_True ||
      (is(names.requires_grad, Py_True) && is(names.is_leaf, Py_True) && is(names.grad, Py_None)) ||
      detail::Recording::current()) {
    return std::nullopt;
  }
  Borrowed array;
  const dlpack::Tensor& tensor = array.tensor;
  void* stream = nullptr;
  if (tensor_exchange->describe(argument, &array.tensor) != 0 ||
      (is_on_gpu(tensor) &&
       tensor_exchange->current_stream(tensor.device_kind, tensor.device, &stream) != 0)) {
    PyErr_Clear();
    return std::nullopt;
  }
  array.stream = stream;
  return array;
}

Borrowed ForeignArrays::open(const py::tuple& loan) {
  loans_.push_back(loan);
  Borrowed array = read_capsule(loan[0]);
  if (!loan[1].is_none()) array.stream = runtime::host_pointer(loan[1].cast<runtime::Address>());
  array.is_read_only |= loan[2].cast<bool>();
  return array;
}

const char* ForeignArrays::describe(const Borrowed& array, std::uint32_t element_rank,
                                    std::size_t index, detail::ArrayView& view, ArrayKind& kind) {
  const dlpack::Tensor& tensor = array.tensor;
  if (!is_on_gpu(tensor) && tensor.device_kind != DeviceKind::kCpu &&
      tensor.device_kind != DeviceKind::kPinned) {
    return "device";
  }
  const ir::Type type = dlpack::type_of(tensor.scalar);
  if (type == ir::Type::Void) return "dtype";
  const auto axes = static_cast<std::size_t>(tensor.axes);
  if (axes > kMostAxes) return "axes";
  std::array<std::int64_t, kMostAxes> strides;
  const std::int64_t size = ir::byte_size(type);
  std::int64_t scalars = 1;
  for (std::size_t axis = axes; axis-- > 0; scalars *= tensor.shape[axis]) {
    strides[axis] = size * (tensor.strides ? tensor.strides[axis] : scalars);
  }
  if (tensor.data == nullptr && scalars != 0) return "memory";
  const StridedMemory memory{
      runtime::host_pointer(runtime::address_of(tensor.data) + tensor.byte_offset),
      type,
      {tensor.shape, axes},
      {strides.data(), axes}};
  if (const char* fault = describe_memory(memory, element_rank, view, kind)) return fault;
  if (!is_on_gpu(tensor)) return nullptr;
  view.on_host = false;
  on_gpus_.push_back({index, tensor.device, array.stream, range_of(memory)});
  return nullptr;
}

bool ForeignArrays::is_on_other_gpu(const detail::Kernel& kernel, std::size_t index) const {
  const auto found = std::ranges::find(on_gpus_, index, &OnGpu::index);
  return found != on_gpus_.end() && own_stream(kernel.context(), found->device) == nullptr;
}

void ForeignArrays::fetch(const detail::Kernel& kernel, std::span<detail::ArrayView> views) {
  std::ranges::sort(on_gpus_, {},
                    [](const OnGpu& array) { return std::pair(array.device, array.range.begin); });
  std::optional<void*> followed;
  for (auto first = on_gpus_.begin(); first != on_gpus_.end();) {
    auto last = std::next(first);
    if (CudaStream* ours = own_stream(kernel.context(), first->device)) {
      if (first->stream && first->stream != followed) ours->others().follow(*first->stream);
      followed = first->stream;
    } else {  // arrays that overlap share one copy
      runtime::Address end = first->range.end;
      for (; last != on_gpus_.end() && last->device == first->device && last->range.begin < end;
           ++last) {
        end = std::max(end, last->range.end);
      }
      copy_in({first, last}, views);
    }
    first = last;
  }
}

void ForeignArrays::copy_in(std::span<OnGpu> arrays, std::span<detail::ArrayView> views) {
  detail::Recording::forbid("a launch with an array on another device",
                            "move the array to the device that runs the kernels");
  const runtime::Address begin = arrays.front().range.begin;
  const auto end_of = [](const OnGpu& array) { return array.range.end; };
  const std::size_t bytes = end_of(std::ranges::max(arrays, {}, end_of)) - begin;
  CudaStream& stream = copying_stream(arrays.front().device);
  const ReleasedGil release;
  const std::size_t skew = begin % alignof(std::max_align_t);  // keeps each scalar aligned
  std::byte* copy = copies_.emplace_back(skew + bytes + 1).data() + skew;
  for (OnGpu& array : arrays) {
    if (array.stream) stream.others().follow(*array.stream);
    array.copy = copy + (array.range.begin - begin);
    detail::ArrayView& view = views[array.index];
    view.data = bytes == 0 ? copy : copy + (runtime::address_of(view.data) - begin);
    view.on_host = true;
  }
  if (bytes == 0) return;
  stream.call(stream.driver().copy_to_host, copy, begin, bytes, stream.handle());
  stream.synchronize();
}

void ForeignArrays::hand_back(const detail::Kernel& kernel) {
  if (detail::Recording::current()) return;  // nothing has run
  bool must_wait = false;
  std::optional<void*> led;
  for (const OnGpu& array : on_gpus_) {
    if (array.copy == nullptr) {
      // Even an array that is only read must not be changed or freed before the kernel ends.
      must_wait |= !array.stream;
      if (array.stream && array.stream != led) {
        own_stream(kernel.context(), array.device)->others().lead(*array.stream);
      }
      led = array.stream;
    } else if (kernel.writes_array(array.index) && array.range.begin != array.range.end) {
      CudaStream& stream = copying_stream(array.device);
      const ReleasedGil release;
      stream.call(stream.driver().copy_from_host, array.range.begin, array.copy,
                  array.range.end - array.range.begin, stream.handle());
      stream.synchronize();
    }
  }
  if (!must_wait) return;
  const ReleasedGil release;
  kernel.context().device().synchronize();
}

void bind_foreign_arrays(py::module_& module) {
  module.def("know_tensors", know_tensors);
  module.def("dlpack_address", [](const py::object& capsule) {
    const dlpack::Tensor tensor = read_capsule(capsule).tensor;
    const bool is_empty = std::ranges::count(std::span(tensor.shape, tensor.axes), 0) != 0;
    return is_empty ? 0 : runtime::address_of(tensor.data) + tensor.byte_offset;
  });
  module.def("read_dlpack", [](const py::object& capsule) {
    const dlpack::Tensor tensor = read_capsule(capsule).tensor;
    py::tuple shape(tensor.axes);
    for (int axis = 0; axis < tensor.axes; ++axis) shape[axis] = tensor.shape[axis];
    return py::make_tuple(dlpack::type_of(tensor.scalar), shape);
  });
}

}  // namespace taichi_like::python
