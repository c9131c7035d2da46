#include "python/bindings/errors.h"

#include <fmt/format.h>

#include "codegen/autodiff/autodiff.h"
#include "python/bindings/convert.h"
#include "runtime/errors.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/interruption.h"
#include "taichi_like/lang/errors.h"
#include "taichi_like/library/library.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

void set_error(const char* class_name, std::string_view text) {
  py::set_error(py::module_::import("taichi_like._base.errors").attr(class_name), decode(text));
}

void set_error_at_users_line(const char* class_name, std::string_view text) {
  const py::object place = py::module_::import("taichi_like._base.scope").attr("user_location")();
  const py::bytes bytes = place.attr("encode")("utf-8", "replace");
  set_error(class_name, fmt::format("{}: {}", std::string_view(bytes), text));
}

// pybind11 tries the latest registration first, so base classes are registered before derived ones.
void bind_runtime_errors(py::module_& module) {
  const auto bind = [&]<typename Exception>(const char* name, py::handle bases, const char* doc) {
    py::object type = py::register_local_exception<Exception>(module, name, bases);
    type.attr("__module__") = "taichi_like";
    type.attr("__doc__") = doc;
    return type;
  };
  py::register_local_exception_translator([](std::exception_ptr pending) {
    try {
      std::rethrow_exception(std::move(pending));
    } catch (const detail::UnknownSettingError& error) {
      py::set_error(PyExc_KeyError, decode(error.what()));
    } catch (const SettingError& error) {
      py::set_error(PyExc_ValueError, decode(error.what()));
    }
  });
  bind.operator()<ArchUnavailableError>("ArchUnavailableError", PyExc_RuntimeError,
                                        "The arch that was asked for cannot run here.");
  bind.operator()<OutOfMemoryError>(
      "OutOfMemoryError",
      py::make_tuple(py::handle(PyExc_MemoryError), py::handle(PyExc_RuntimeError)),
      "An allocation does not fit. Existing data is intact.");
  const py::object device_error = bind.operator()<DeviceError>(
      "DeviceError", PyExc_RuntimeError, "The GPU's driver reported a failure.");
  bind.operator()<DeviceLostError>("DeviceLostError", device_error,
                                   "The GPU cannot be used again in this process.");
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
      set_error_at_users_line("CaptureError", error.what());
    } catch (const detail::library::BadArgument& error) {
      set_error_at_users_line("BadValueError", error.what());
    } catch (const detail::ContextClosedError& error) {
      set_error("TaichiRuntimeError", error.what());
    }
  });
}

}  // namespace

void bind_errors(py::module_& module) {
  bind_runtime_errors(module);
  translate_language_errors();
}

}  // namespace taichi_like::python
