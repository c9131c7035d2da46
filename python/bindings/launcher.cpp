#include "python/bindings/launcher.h"

#include <pybind11/stl.h>
#include <structmember.h>

#include <map>
#include <memory>
#include <optional>
#include <unordered_set>

#include "python/bindings/arguments.h"
#include "python/bindings/autodiff.h"
#include "python/bindings/convert.h"
#include "python/bindings/expr.h"
#include "python/bindings/foreign_arrays.h"
#include "python/bindings/storage.h"
#include "python/bindings/views.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/derivatives.h"
#include "taichi_like/core/validator.h"
#include "taichi_like/lang/errors.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using Arguments = std::span<PyObject* const>;

// The numbers are those of taichi_like._parameters.Passing.
enum class Passing : std::uint8_t { kScalar, kCompound, kTemplate, kArray, kStruct };

struct Parameter {
  Passing passing;
  detail::Shape shape;  // of a matrix; for an array, only the rank of its elements counts
  bool takes_gradient;  // of an array
};

struct Specialisation {
  std::shared_ptr<detail::Kernel> kernel;
  std::shared_ptr<detail::Context> context;
  py::object pack_results;          // None where there is at most one scalar
  std::vector<py::object> watches;  // weak references to the key's objects, where they allow one
  std::vector<std::size_t> gradients_used;  // the array parameters whose .grad the body names
  detail::DerivedKernels derived;
};

// What a launch runs in the kernel's place, if anything.
struct Substitute {
  std::optional<detail::Derivative> derivative;
  detail::Validator* validator = nullptr;
};

struct KeyOrder {
  using is_transparent = void;
  bool operator()(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b) const {
    return std::ranges::lexicographical_compare(a, b);
  }
};

// Guarded by the GIL. Dropping a specialisation can run Python code, so each is taken out first.
using Table = std::map<std::vector<std::uint64_t>, std::shared_ptr<Specialisation>, KeyOrder>;

struct State {
  std::vector<Parameter> parameters;
  std::shared_ptr<Table> table = std::make_shared<Table>();
  py::dict numbering;
};

struct Launcher {
  PyObject head;
  vectorcallfunc vectorcall;
  PyObject* definition;
  PyObject* attributes;
  PyObject* weak_references;
  State* state;
};

Launcher& as_launcher(PyObject* object) { return *reinterpret_cast<Launcher*>(object); }

// Never destroyed: launchers can die after static destructors have run.
std::unordered_set<State*>& all_states() {
  static auto* states = new std::unordered_set<State*>;
  return *states;
}

// Calls a method of the definition. Its exceptions are meant for the user, and show no frame of
// ours.
template <typename... Values>
py::object ask(const Launcher& launcher, const char* method, Values&&... values) {
  try {
    return py::handle(launcher.definition).attr(method)(std::forward<Values>(values)...);
  } catch (py::error_already_set& error) {
    if (!error.matches(py::module_::import("taichi_like._errors").attr("USER_ERRORS"))) throw;
    PyException_SetTraceback(error.value().ptr(), Py_None);
    PyErr_SetObject(error.type().ptr(), error.value().ptr());
  }
  throw py::error_already_set();
}

py::tuple to_tuple(Arguments arguments) {
  py::tuple tuple(arguments.size());
  for (std::size_t k = 0; k < arguments.size(); ++k) tuple[k] = py::handle(arguments[k]);
  return tuple;
}

// One argument for each parameter.
py::object bind_arguments(const Launcher& launcher, Arguments arguments, PyObject* keywords) {
  if (!keywords && arguments.size() == launcher.state->parameters.size())
    return to_tuple(arguments);
  const py::tuple names = keywords ? py::reinterpret_borrow<py::tuple>(keywords) : py::tuple();
  py::dict named;
  for (std::size_t k = 0; k < names.size(); ++k) {
    named[names[k]] = py::handle(arguments.data()[arguments.size() + k]);
  }
  return ask(launcher, "bind", to_tuple(arguments), named);
}

// One call's arguments, converted.
class Call {
 public:
  Call(Launcher& launcher, Arguments arguments, PyObject* keywords)
      : launcher_(launcher), parameters_(launcher.state->parameters), arguments_(arguments) {
    if (is_building()) {
      detail::syntax_error("a kernel cannot call another kernel: make the callee a @ti.func");
    }
    if (keywords || arguments.size() != parameters_.size()) bind(keywords);
    Key key;
    describe(key);
    const Table& table = *launcher.state->table;
    const auto found = table.find(key.span());
    const bool is_current = found != table.end() && found->second->context->is_open();
    specialisation_ = is_current ? found->second : specialise(key);
    for (const std::size_t k : specialisation_->gradients_used) {
      if (!add_gradient(k)) ask(launcher_, "refuse_gradient", k);
    }
  }

  py::object launch(Substitute substitute = {}) {
    const std::shared_ptr<detail::Kernel> derived = derive(substitute.derivative);
    detail::Kernel& kernel = derived ? *derived : *specialisation_->kernel;
    const ir::Signature& signature = kernel.signature();
    Words words;
    for (std::size_t k = 0; k < parameters_.size(); ++k) add_words(k, signature, words);
    check_writes(kernel);
    ShortList<abi::Word, 16> results;
    while (results.size() < signature.results.size()) results.add() = 0;
    foreign_.before_launch(kernel, views_.span());
    try {
      const Unlocked unlocked;
      substitute.validator
          ? substitute.validator->launch(kernel, words.span(), views_.span(), results.span())
          : kernel.launch(words.span(), views_.span(), results.span());
    } catch (const detail::KernelFailure&) {
      foreign_.after_launch(kernel);
      throw;
    }
    foreign_.after_launch(kernel);
    if (substitute.derivative == detail::Derivative::kGradient) return py::none();
    const auto result = [&](std::size_t k) {
      return from_word(results.span()[k], signature.results[k]);
    };
    if (specialisation_->pack_results.is_none())
      return results.size() == 0 ? py::none() : result(0);
    py::list numbers;
    for (std::size_t k = 0; k < results.size(); ++k) numbers.append(result(k));
    return specialisation_->pack_results(numbers);
  }

  py::object inspect(std::optional<detail::Derivative> derivative = {}) {
    const std::shared_ptr<detail::Kernel> derived = derive(derivative);
    detail::Inspection inspection;
    {
      const Unlocked unlocked;
      inspection = (derived ? derived : specialisation_->kernel)->inspect(views_.span());
    }
    py::list loops;
    for (const auto& loop : inspection.loops) {
      loops.append(py::make_tuple(loop.location, loop.lanes, loop.reason));
    }
    return ask(launcher_, "report", inspection.ir, inspection.llvm_ir, inspection.assembly, loops,
               inspection.hash);
  }

  // The positions of the array parameters that the kernel may write.
  py::set written() {
    py::set positions;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      if (specialisation_->kernel->writes_array(k)) positions.add(arrays_.span()[k].parameter);
    }
    return positions;
  }

 private:
  using Unlocked = py::gil_scoped_release;

  // What goes with each view.
  struct Array {
    std::size_t parameter;
    ArrayKind kind;
    bool is_read_only;
  };

  // Adds the view of an array for the k-th parameter: its argument, or that one's gradient.
  const Array& add_view(std::size_t k, PyObject* object) {
    detail::ArrayView& view = views_.add();
    Array& array = arrays_.add();
    array.parameter = k;
    array.is_read_only = false;
    if (describe_ndarray(object, view, array.kind)) return array;
    const std::uint32_t element_rank = parameters_[k].shape.rank;
    const char* fault = nullptr;
    if (is_numpy_array(object)) {
      fault = describe_numpy_array(object, element_rank, view, array.kind, array.is_read_only);
    } else {
      std::optional<Borrowed> other = borrow_tensor(object);
      if (!other) other = foreign_.open(ask(launcher_, "borrow_array", k, py::handle(object)));
      array.is_read_only = other->is_read_only;
      fault = foreign_.describe(*other, element_rank, views_.size() - 1, view, array.kind);
    }
    if (fault) ask(launcher_, "refuse_array", k, py::handle(object), fault);
    return array;
  }

  // Adds the view of an array argument's `.grad`, if it has one.
  bool add_gradient(std::size_t k) {
    const py::handle argument = arguments_[k];
    const py::object gradient = storage_of_ndarray(argument.ptr())
                                    ? py::getattr(argument, "grad", py::none())
                                    : ask(launcher_, "gradient_of_array", argument);
    if (gradient.is_none()) return false;
    gradients_.push_back(gradient);
    const Array added = add_view(k, gradient.ptr());
    const auto primal = std::ranges::find(arrays_.span(), k, &Array::parameter);
    const auto shape = [&](std::size_t index) {
      return std::span(views_.span()[index].shape).first(added.kind.rank);
    };
    if (added.is_read_only || added.kind != primal->kind ||
        !std::ranges::equal(shape(primal - arrays_.span().begin()), shape(views_.size() - 1))) {
      ask(launcher_, "refuse_gradient", k);
    }
    return true;
  }

  void check_writes(const detail::Kernel& kernel) {
    if (arrays_.size() == 0) return;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const Array& array = arrays_.span()[k];
      if (array.is_read_only && kernel.writes_array(k)) {
        ask(launcher_, "refuse_read_only", array.parameter);
      }
    }
    if (const auto overlap = find_view_of_own_field(kernel, views_.span())) {
      ask(launcher_, "refuse_view", arrays_.span()[overlap->array].parameter, overlap->field);
    }
  }

  std::shared_ptr<detail::Kernel> derive(std::optional<detail::Derivative> derivative) {
    if (!derivative) return nullptr;
    std::vector<bool> has_gradient;
    if (derivative == detail::Derivative::kGradient) {
      const auto& used = specialisation_->gradients_used;
      if (!used.empty()) ask(launcher_, "refuse_second_order", used.front());
      for (std::size_t k = 0; k < parameters_.size(); ++k) {
        if (parameters_[k].passing != Passing::kArray) continue;
        has_gradient.push_back(parameters_[k].takes_gradient && add_gradient(k));
      }
    }
    const Unlocked unlocked;
    return specialisation_->derived.get(*specialisation_->kernel, *derivative, has_gradient);
  }

  void bind(PyObject* keywords) {
    bound_ = bind_arguments(launcher_, arguments_, keywords);
    arguments_ = {PySequence_Fast_ITEMS(bound_.ptr()), parameters_.size()};
  }

  void describe(Key& key) {
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      if (parameters_[k].passing == Passing::kTemplate) {
        add_template(key, arguments_[k], launcher_.state->numbering, nullptr);
      } else if (parameters_[k].passing == Passing::kArray) {
        add_array(key, add_view(k, arguments_[k]).kind);
      }
    }
  }

  std::shared_ptr<Specialisation> specialise(Key& words) {
    Identities identities;
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      if (parameters_[k].passing != Passing::kTemplate) continue;
      Key unused;
      add_template(unused, arguments_[k], launcher_.state->numbering, &identities);
    }
    const std::vector<std::uint64_t> key(words.span().begin(), words.span().end());
    const std::shared_ptr<Table>& table = launcher_.state->table;
    const py::cpp_function forget([key, weak = std::weak_ptr(table)](py::handle /*reference*/) {
      if (const auto live = weak.lock()) const auto dropped = live->extract(key);
    });
    auto made = std::make_shared<Specialisation>();
    for (const py::handle object : identities) {
      made->watches.push_back(PyType_SUPPORTS_WEAKREFS(Py_TYPE(object.ptr()))
                                  ? py::weakref(object, forget)
                                  : py::reinterpret_borrow<py::object>(object));
    }
    const py::tuple parts = ask(launcher_, "specialise", to_tuple(arguments_));
    made->kernel = parts[0].cast<std::shared_ptr<detail::Kernel>>();
    made->context = parts[1].cast<std::shared_ptr<detail::Context>>();
    made->pack_results = parts[2];
    made->gradients_used = parts[3].cast<std::vector<std::size_t>>();
    // Another thread may have been quicker.
    std::shared_ptr<Specialisation>& entry = (*table)[key];
    if (!entry || !entry->context->is_open()) std::swap(entry, made);
    return entry;
  }

  void add_words(std::size_t k, const ir::Signature& signature, Words& words) {
    const Parameter& parameter = parameters_[k];
    if (parameter.passing == Passing::kTemplate || parameter.passing == Passing::kArray) return;
    if (parameter.shape.size() == 0) return;
    if (parameter.passing != Passing::kStruct &&
        add_numbers(words, arguments_[k], signature.params.at(words.size()), parameter.shape)) {
      return;
    }
    for (const py::handle number : ask(launcher_, "flatten", k, py::handle(arguments_[k]))) {
      const abi::Word word = to_word(number, signature.params.at(words.size()));
      words.add() = word;
    }
  }

  Launcher& launcher_;
  const std::vector<Parameter>& parameters_;
  Arguments arguments_;
  py::object bound_;
  std::vector<py::object> gradients_;
  ShortList<detail::ArrayView, 8> views_;
  ShortList<Array, 8> arrays_;
  ForeignArrays foreign_;
  std::shared_ptr<Specialisation> specialisation_;
};

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  const Arguments positional(arguments, PyVectorcall_NARGS(count));
  return guarded([&]() -> py::object {
    if (const py::handle observer = launch_observer(); observer && !is_building()) {
      return observer(py::handle(self), bind_arguments(as_launcher(self), positional, keywords));
    }
    return Call(as_launcher(self), positional, keywords).launch();
  });
}

// (substitute, *args, **kwargs), where the substitute is None, a Derivative or a Validator.
template <bool kInspects>
PyObject* call_as(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  return guarded([&] {
    codegen::ensure(count > 0, "the substitute comes first");
    const py::handle first = arguments[0];
    Substitute substitute;
    if (PyLong_Check(first.ptr())) {
      substitute.derivative = static_cast<detail::Derivative>(first.cast<int>());
    } else {
      substitute.validator = first.cast<detail::Validator*>();
    }
    Call call(as_launcher(self), Arguments(arguments + 1, count - 1), keywords);
    return kInspects ? call.inspect(substitute.derivative) : call.launch(substitute);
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
  return guarded([&] { return Call(as_launcher(self), positional, keywords).inspect(); });
}

PyObject* written(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  const Arguments positional(arguments, count);
  return guarded([&] { return Call(as_launcher(self), positional, keywords).written(); });
}

// Launcher(definition, [(passing, shape, takes_gradient), ...])
PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  return guarded([&] {
    const auto [definition, parameters] = py::cast<std::pair<py::object, py::list>>(arguments);
    auto state = std::make_unique<State>();
    for (const py::handle parameter : parameters) {
      const auto [passing, shape, takes_gradient] =
          parameter.cast<std::tuple<int, detail::Shape, bool>>();
      state->parameters.push_back({static_cast<Passing>(passing), shape, takes_gradient});
    }
    py::object self = checked(type->tp_alloc(type, 0));
    Launcher& launcher = as_launcher(self.ptr());
    launcher.vectorcall = call;
    launcher.definition = definition.inc_ref().ptr();
    launcher.state = state.release();
    all_states().insert(launcher.state);
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_launcher(self).definition);
  Py_VISIT(as_launcher(self).attributes);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Launcher& launcher = as_launcher(self);
  PyObject_GC_UnTrack(self);
  if (launcher.weak_references) PyObject_ClearWeakRefs(self);
  all_states().erase(launcher.state);
  delete launcher.state;
  Py_XDECREF(launcher.definition);
  Py_XDECREF(launcher.attributes);
  type->tp_free(self);
  Py_DECREF(type);
}

// `object.kernel(...)` skips this, and passes the object as the first argument.
PyObject* bind_to(PyObject* self, PyObject* owner, PyObject* /*type*/) {
  if (!owner || owner == Py_None) return Py_NewRef(self);
  return guarded(
      [&] { return ask(as_launcher(self), "bound", py::handle(self), py::handle(owner)); });
}

PyObject* get_gradient(PyObject* self, void* /*closure*/) {
  return guarded([&] { return ask(as_launcher(self), "gradient", py::handle(self)); });
}

void forget_specialisations() {
  std::vector<Table> dropped;
  std::vector<py::dict> numberings;
  for (State* state : all_states()) dropped.push_back(std::exchange(*state->table, {}));
  for (State* state : all_states()) numberings.push_back(state->numbering);
  for (py::dict& numbering : numberings) numbering.clear();
}

// Lets go of a destroyed field's memory.
void forget_users(const detail::Field& field) {
  std::vector<Table::node_type> dropped;
  for (State* state : all_states()) {
    for (auto next = state->table->begin(); next != state->table->end();) {
      const auto entry = next++;
      if (entry->second->kernel->uses(*field.binding().memory)) {
        dropped.push_back(state->table->extract(entry));
      }
    }
  }
}

}  // namespace

void bind_launcher(py::module_& module) {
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
      fast_method("_launch_as", call_as<false>), fast_method("_inspect_as", call_as<true>),
      fast_method("_written", written), PyMethodDef{}};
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
  module.def("forget_specialisations", forget_specialisations);
  module.def("forget_users", forget_users);
}

}  // namespace taichi_like::python
