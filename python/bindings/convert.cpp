#include "python/bindings/convert.h"

#include <fmt/format.h>

#include "codegen/autodiff/autodiff.h"
#include "runtime/errors.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/interruption.h"
#include "taichi_like/lang/errors.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

// Far more than any kernel could compile, and a guard against overflow.

void set_error(const char* class_name, std::string_view text) {
  const py::object type = py::module_::import("taichi_like._errors").attr(class_name);
  py::set_error(type, py::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"));
}

}  // namespace

abi::Word to_word(py::handle number, ir::Type type) {
  PyObject* object = number.ptr();
  if (ir::is_integer(type) && PyLong_Check(object)) {
    if (type == ir::Type::U1) return PyObject_IsTrue(object);
    return ir::Constant::of_bits(type, PyLong_AsUnsignedLongLongMask(object)).bits;
  }
  if (ir::is_integer(type) && PyIndex_Check(object)) {
    if (PyObject* index = PyNumber_Index(object)) return to_word(checked(index), type);
    PyErr_Clear();  // every NumPy array has __index__, though only some can answer
  }
  const double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return ir::Constant::of_float(type, value).bits;
}

py::object from_word(abi::Word word, ir::Type type) {
  const auto constant = ir::Constant::of_bits(type, word);
  if (ir::is_float(type)) return py::float_(constant.as_float());
  return ir::is_signed(type) ? py::int_(constant.as_int()) : py::int_(constant.bits);
}

detail::Shape to_shape(py::handle extents) {
  std::array<std::int64_t, 2> sizes{1, 1};
  std::uint32_t rank = 0;
  for (const py::handle extent : extents) {
    if (rank == 2) detail::type_error("an element has at most two axes");
    if (!PyIndex_Check(extent.ptr())) {
      detail::type_error("the size of a vector or a matrix must be a Python integer");
    }
    const auto size = sizes[rank++] = extent.cast<std::int64_t>();
    if (size < 0 || size > kMostEntries || sizes[0] * sizes[1] > kMostEntries) {
      detail::type_error(
          fmt::format("a vector or a matrix has from 1 to {} entries", kMostEntries));
    }
  }
  return {rank, static_cast<std::uint32_t>(sizes[0]), static_cast<std::uint32_t>(sizes[1])};
}

py::tuple from_shape(detail::Shape shape) {
  if (shape.rank == 0) return py::tuple();
  if (shape.rank == 1) return py::make_tuple(shape.rows);
  return py::make_tuple(shape.rows, shape.columns);
}

void translate_language_errors() {
  py::register_local_exception_translator([](std::exception_ptr pending) {
    try {
      std::rethrow_exception(std::move(pending));
    } catch (const detail::LanguageError& error) {
      constexpr std::array kClasses{"TaichiTypeError", "TaichiSyntaxError", "TaichiIndexError"};
      set_error(kClasses[static_cast<std::size_t>(error.kind())], error.what());
    } catch (const codegen::NotDifferentiable& error) {
      set_error("NotDifferentiableError", error.what());
    } catch (const codegen::CompileError& error) {
      set_error("TaichiCompilationError", error.what());
    } catch (const codegen::InternalError& error) {
      set_error("InternalCompilerError",
                fmt::format("{}\nThis is a fault in taichi_like, not in your program. Please "
                            "report it with the kernel that caused it.",
                            error.what()));
    } catch (const detail::Interrupted&) {
      PyErr_SetNone(PyExc_KeyboardInterrupt);
    } catch (const detail::KernelFailure& error) {
      set_error("TaichiAssertionError", error.what());
    } catch (const detail::ElementIndexError& error) {
      set_error("ElementIndexError", error.what());
    } catch (const CaptureError& error) {
      const py::object place = py::module_::import("taichi_like._scope").attr("user_location")();
      const py::bytes bytes = place.attr("encode")("utf-8", "replace");
      set_error("CaptureError", fmt::format("{}: {}", std::string_view(bytes), error.what()));
    } catch (const ContextClosedError& error) {
      set_error("TaichiRuntimeError", error.what());
    }
  });
}

}  // namespace taichi_like::python
