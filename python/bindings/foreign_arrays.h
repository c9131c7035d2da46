// Passes other libraries' arrays to one kernel call, through DLPack.
#pragma once

#include <pybind11/pybind11.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "python/bindings/arguments.h"
#include "python/bindings/dlpack.h"
#include "taichi_like/core/launch/array_traits.h"

namespace taichi_like::runtime {
class CudaStream;
}

namespace taichi_like::python {

// An array as its library describes it. The shape and strides last until Python code next runs.
struct Borrowed {
  dlpack::Tensor tensor;
  std::optional<void*> stream;  // the library's GPU stream, if known
  bool is_read_only = false;
};

// The fast path for a torch tensor, which runs no Python code. Returns nothing for any other
// object, and for a tensor that needs the slow path's checks.
std::optional<Borrowed> borrow_tensor(PyObject* argument);

class ForeignArrays {
 public:
  // Opens a taichi_like._interop.arguments.Loan, and keeps it until the call ends.
  Borrowed open(const pybind11::tuple& loan);

  // Describes the launch's array at this index. Returns null or an error code, like
  // describe_memory().
  const char* describe(const Borrowed& array, std::uint32_t element_rank, std::size_t index,
                       detail::ArrayView& view, ArrayKind& kind);

  // Whether the array of this index lies on a GPU that does not run the kernel.
  bool is_on_other_gpu(const detail::Kernel& kernel, std::size_t index) const;

  // Orders the launch after the libraries' work, and copies in what lies on another device.
  // Both need the GIL, and release it while they wait.
  void before_launch(const detail::Kernel& kernel, std::span<detail::ArrayView> views) {
    if (!on_gpus_.empty()) fetch(kernel, views);
  }
  // Orders the libraries' later work after the launch, and copies back.
  void after_launch(const detail::Kernel& kernel) {
    if (!on_gpus_.empty()) hand_back(kernel);
  }

 private:
  struct OnGpu {
    std::size_t index;
    int device;
    std::optional<void*> stream;
    detail::ByteRange range;
    std::byte* copy = nullptr;  // a host copy of the range
  };

  void fetch(const detail::Kernel& kernel, std::span<detail::ArrayView> views);
  void copy_in(std::span<OnGpu> arrays, std::span<detail::ArrayView> views);
  void hand_back(const detail::Kernel& kernel);

  std::vector<pybind11::object> loans_;
  std::vector<OnGpu> on_gpus_;
  std::vector<std::vector<std::byte>> copies_;
};

void bind_foreign_arrays(pybind11::module_& module);

}  // namespace taichi_like::python
