#include "python/bindings/mpi_buffers.h"

#include <memory>

#include "codegen/errors.h"
#include "python/bindings/convert.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/plain_buffer.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Field;
using runtime::PlainBuffer;

runtime::CudaDevice& gpu_of(const detail::Context& context) {
  context.require_open();
  codegen::ensure(context.cuda() != nullptr, "only a GPU has plain buffers and a CUDA context");
  return *context.cuda();
}

std::unique_ptr<PlainBuffer> buffer_like(const Field& array) {
  array.require_live();
  return std::make_unique<PlainBuffer>(gpu_of(*array.context()), array.packed_bytes());
}

// The device that copies between the two.
runtime::CudaDevice& copier(const PlainBuffer& buffer, const Field& array) {
  array.require_live();
  codegen::ensure(array.packed_bytes() == buffer.size(), "a buffer is as large as its array");
  return gpu_of(*array.context());
}

}  // namespace

void bind_mpi_buffers(py::module_& module) {
  py::class_<PlainBuffer>(module, "PlainBuffer")
      .def(py::init(&buffer_like))
      .def_property_readonly("address", &PlainBuffer::address)
      .def(
          "copy_from",
          [](const PlainBuffer& self, const Field& array) {
            copier(self, array).copy(self.address(), array.address(), self.size());
          },
          WithoutGil())
      .def(
          "copy_to",
          [](const PlainBuffer& self, const Field& array) {
            copier(self, array).copy(array.address(), self.address(), self.size());
          },
          WithoutGil());
  module.def("call_in_gpu_context", [](const detail::Context& context, const py::object& call) {
    const runtime::CudaStream::Current current(*gpu_of(context).stream());
    return call();
  });
}

}  // namespace taichi_like::python
