#include "python/bindings/launcher.h"

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/stl.h>
#include <structmember.h>

#include <memory>

#include "codegen/errors.h"
#include "python/bindings/attribute_names.h"
#include "python/bindings/autodiff.h"
#include "python/bindings/call.h"
#include "python/bindings/expr.h"
#include "python/bindings/free_threading.h"
#include "taichi_like/core/launch/stream.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

struct Launcher {
  PyObject head;
  vectorcallfunc vectorcall;
  PyObject* attributes;
  PyObject* weak_references;
  Callee* callee;
};

// The Python values of a Version. It does not keep the kernel or its memory alive.
struct Watch {
  Guards guards;
  std::vector<abi::Word> hidden;
  std::vector<py::object> arrays;  // weak references
};

Launcher& as_launcher(PyObject* object) { return *reinterpret_cast<Launcher*>(object); }
Callee& callee_of(PyObject* object) { return *as_launcher(object).callee; }

// The parameters are described at the first call, since annotations may name later types.
Callee& prepared(PyObject* object) {
  Callee& callee = callee_of(object);
  if (callee.is_prepared) return callee;
  std::vector<Parameter> parameters;
  for (const py::handle parameter : ask(callee.definition, "described_parameters"))
    parameters.emplace_back(parameter);
  // Another thread may have done the same meanwhile, and be using them.
  if (!std::exchange(callee.is_prepared, true)) callee.parameters = std::move(parameters);
  return callee;
}

// Inside torch.compile, every Python frame that starts is traced.
bool is_in_torch_compile() {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) !=
             _PyEval_EvalFrameDefault &&
         PyDict_GetItemString(PyImport_GetModuleDict(), "torch._dynamo") != nullptr;
}

py::object call_outside_torch_compile(const py::object& action) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> caller;
  caller.call_once_and_store_result([] {
    const py::cpp_function plain([](const py::object& function) { return function(); });
    return py::module_::import("torch.compiler").attr("disable")(plain);
  });
  return caller.get_stored()(action);
}

// Like guarded(), but outside torch.compile's tracing. The translator, the guards and the export of
// a tensor must run as plain Python.
template <class Action>
PyObject* untraced(const Action& action) {
  return guarded([&]() -> py::object {
    const Exclusive exclusive;
    if (!is_in_torch_compile()) return action();
    return call_outside_torch_compile(py::cpp_function([&action] { return action(); }));
  });
}

// Called with a launcher and its arguments before each forward launch. Owned; see Exclusive.
PyObject* launch_hook = nullptr;

py::object launch_forward(PyObject* self, Arguments positional, PyObject* keywords,
                          detail::Stream* stream) {
  Callee& callee = prepared(self);
  const py::handle observer = launch_observer();
  if ((!observer && launch_hook == nullptr) || is_building())
    return launch(callee, positional, keywords, {.stream = stream});
  const py::object bound = bind_arguments(callee, positional, keywords);
  if (launch_hook != nullptr)
    py::reinterpret_borrow<py::object>(launch_hook)(py::handle(self), bound);
  if (observer) return observer(py::handle(self), bound);
  return launch(callee, {PySequence_Fast_ITEMS(bound.ptr()), callee.parameters.size()}, nullptr,
                {.stream = stream});
}

// A keyword that is not a parameter may name a stream, which the definition takes out.
PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  const Arguments positional(arguments, PyVectorcall_NARGS(count));
  return untraced([&]() -> py::object {
    if (keywords == nullptr || PySequence_Contains(keywords, attribute_names().qd_stream) != 1)
      return launch_forward(self, positional, keywords, nullptr);
    return ask(callee_of(self).definition, "call_on_stream", to_tuple(positional),
               to_dict(positional, keywords));
  });
}

// (stream, *args, **kwargs)
PyObject* call_on(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  return untraced([&] {
    codegen::ensure(count > 0, "a stream comes first");
    return launch_forward(self, Arguments(arguments + 1, count - 1), keywords,
                          py::handle(arguments[0]).cast<detail::Stream*>());
  });
}

// (is_adjoint, version, *args, **kwargs), where the version is None or a Version.
template <auto kAction>
PyObject* call_as(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  return untraced([&] {
    codegen::ensure(count > 1, "two more arguments come first");
    const Substitute substitute{py::handle(arguments[1]).cast<const Version*>(),
                                py::handle(arguments[0]).cast<bool>()};
    return kAction(prepared(self), Arguments(arguments + 2, count - 2), keywords, substitute);
  });
}

template <class Function>
PyMethodDef fast_method(const char* name, Function function, const char* description = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_FASTCALL | METH_KEYWORDS, description};
}

PyObject* inspect(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  const Arguments positional(arguments, count);
  return untraced([&] { return inspect_launch(prepared(self), positional, keywords); });
}

PyObject* written(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  const Arguments positional(arguments, count);
  return untraced([&] { return written_arrays(prepared(self), positional, keywords); });
}

PyObject* version(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  const Arguments positional(arguments, count);
  return untraced([&] { return current_version(prepared(self), positional, keywords); });
}

// Launcher(definition)
PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  return guarded([&] {
    const Exclusive exclusive;
    auto callee = std::make_unique<Callee>();
    callee->definition = py::reinterpret_borrow<py::tuple>(arguments)[0];
    py::object self = checked(type->tp_alloc(type, 0));
    Launcher& launcher = as_launcher(self.ptr());
    launcher.vectorcall = call;
    launcher.callee = callee.release();
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(callee_of(self).definition.ptr());
  for (const Parameter& parameter : callee_of(self).parameters) Py_VISIT(parameter.described.ptr());
  Py_VISIT(as_launcher(self).attributes);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Launcher& launcher = as_launcher(self);
  PyObject_GC_UnTrack(self);
  if (launcher.weak_references) PyObject_ClearWeakRefs(self);
  {
    const Exclusive exclusive;
    delete launcher.callee;
  }
  Py_XDECREF(launcher.attributes);
  type->tp_free(self);
  Py_DECREF(type);
}

// The descriptor's __get__. A direct `object.kernel(...)` skips it, and passes the object as the
// first argument.
PyObject* bind_to(PyObject* self, PyObject* owner, PyObject* /*type*/) {
  if (!owner || owner == Py_None) return Py_NewRef(self);
  return guarded([&] {
    return ask(callee_of(self).definition, "bound", py::handle(self), py::handle(owner));
  });
}

PyObject* get_gradient(PyObject* self, void* /*closure*/) {
  return guarded([&] { return ask(callee_of(self).definition, "gradient", py::handle(self)); });
}

}  // namespace

void bind_launcher(py::module_& module) {
  attribute_names();  // now, so that no thread waits for another to make them
  static std::array members{
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, vectorcall), READONLY},
      PyMemberDef{"__dictoffset__", T_PYSSIZET, offsetof(Launcher, attributes), READONLY},
      PyMemberDef{"__weaklistoffset__", T_PYSSIZET, offsetof(Launcher, weak_references), READONLY},
      PyMemberDef{}};
  static std::array properties{
      PyGetSetDef{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
      PyGetSetDef{"grad", get_gradient}, PyGetSetDef{}};
  static std::array methods{
      fast_method(
          "inspect", inspect,
          "Compiles the kernel for these arguments, and shows the result without running it."),
      fast_method("_launch_as", call_as<launch>),
      fast_method("_inspect_as", call_as<inspect_launch>),
      fast_method("_launch_on", call_on),
      fast_method("_written", written),
      fast_method("_version", version),
      PyMethodDef{}};
  std::array slots{PyType_Slot{Py_tp_new, reinterpret_cast<void*>(create)},
                   PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                   PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                   PyType_Slot{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                   PyType_Slot{Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                   PyType_Slot{Py_tp_members, members.data()},
                   PyType_Slot{Py_tp_getset, properties.data()},
                   PyType_Slot{Py_tp_methods, methods.data()},
                   PyType_Slot{0, nullptr}};
  PyType_Spec spec{"taichi_like._core.Launcher", sizeof(Launcher), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  module.attr("Launcher") = checked(PyType_FromSpec(&spec));
  py::class_<Watch>(module, "Watch").def("compare", [](const Watch& self, const py::tuple& given) {
    const Exclusive exclusive;
    return self.guards.compare({PySequence_Fast_ITEMS(given.ptr()), given.size()}, self.hidden,
                               self.arrays);
  });
  py::class_<Version>(module, "Version")
      .def_property_readonly("serial",
                             [](const Version& self) { return self.specialisation->serial; })
      .def_readonly("hidden_arrays", &Version::hidden_arrays)
      .def("uses",
           [](const Version& self, const detail::Field& field) {
             return std::ranges::any_of(
                 self.specialisation->kernel->fields(),
                 [&](const auto& used) { return used.derivatives == field.binding().derivatives; });
           })
      .def("watch", [](const Version& self) {
        const Exclusive exclusive;
        Watch watch{self.specialisation->guards, self.hidden};
        for (const py::object& array : self.hidden_arrays)
          watch.arrays.push_back(py::weakref(py::handle(array)));
        return watch;
      });
  py::class_<detail::Stream>(module, "Stream")
      .def(py::init<std::shared_ptr<detail::Context>>())
      .def("follow", &detail::Stream::follow, WithoutGil());
  module.def("hook_launches", [](const py::object& next) {
    const Exclusive exclusive;
    Py_XDECREF(std::exchange(launch_hook, next.is_none() ? nullptr : next.inc_ref().ptr()));
  });
  module.def("forget_specialisations", Specialisations::forget_all);
  module.def("forget_users", Specialisations::forget_users);
}

}  // namespace taichi_like::python
