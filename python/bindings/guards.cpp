#include "python/bindings/guards.h"

#include <pybind11/numpy.h>

#include <array>
#include <bit>
#include <cstring>
#include <memory>

#include "python/bindings/convert.h"
#include "python/bindings/expr.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

// A read that raises is a failed guard: the next translation reports the error with its line.
void forget_error() {
  if (!PyErr_Occurred()) return;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  PyErr_Clear();
}

// Each of these reads returns a new reference, or null. Without the GIL, another thread could free
// a borrowed object at any moment.
#ifdef Py_GIL_DISABLED

PyObject* entry_of(PyObject* dict, PyObject* key, Py_ssize_t& /*position*/) {
  PyObject* value = nullptr;
  if (PyDict_Check(dict)) PyDict_GetItemRef(dict, key, &value);
  return value;
}

PyObject* item_of(PyObject* sequence, Py_ssize_t index) {
  if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) return nullptr;
  if (index < 0) index += PySequence_Fast_GET_SIZE(sequence);
  return PyList_Check(sequence) ? PyList_GetItemRef(sequence, index)
                                : Py_XNewRef(PyTuple_GetItem(sequence, index));
}

PyObject* class_entry(PyTypeObject* type, PyObject* name) { return _PyType_LookupRef(type, name); }

// `object` lives as long as the target of the weak reference does.
PyObject* while_alive(PyObject* reference, PyObject* object) {
  PyObject* owner = nullptr;
  if (PyWeakref_GetRef(reference, &owner) != 1) return nullptr;
  Py_INCREF(object);
  Py_DECREF(owner);
  return object;
}

#else

[[gnu::noinline]] PyObject* find_entry(PyObject* dict, PyObject* key, Py_ssize_t& position) {
  PyObject* wanted = PyDict_Check(dict) ? PyDict_GetItemWithError(dict, key) : nullptr;
  if (wanted == nullptr || position < 0) return wanted;
  constexpr Py_ssize_t kLongestSearch = 1024;
  PyObject* found = nullptr;
  for (Py_ssize_t next = 0; next < kLongestSearch && PyDict_Next(dict, &next, &found, nullptr);) {
    if (found != key) continue;
    position = next - 1;
    return wanted;
  }
  position = -1;  // the dict is long, or its key is equal but not identical
  return wanted;
}

// It tries the key's last position first, to avoid hashing.
[[gnu::always_inline]] inline PyObject* entry_of(PyObject* dict, PyObject* key,
                                                 Py_ssize_t& position) {
  PyObject* found = nullptr;
  PyObject* value = nullptr;
  Py_ssize_t next = position;
  if (PyDict_Next(dict, &next, &found, &value) && found == key) return Py_NewRef(value);
  return Py_XNewRef(find_entry(dict, key, position));
}

PyObject* item_of(PyObject* sequence, Py_ssize_t index) {
  if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) return nullptr;
  const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence);
  if (index < 0) index += size;
  return index >= 0 && index < size ? Py_NewRef(PySequence_Fast_GET_ITEM(sequence, index))
                                    : nullptr;
}

PyObject* class_entry(PyTypeObject* type, PyObject* name) {
  return Py_XNewRef(_PyType_Lookup(type, name));
}

PyObject* while_alive(PyObject* reference, PyObject* object) {
  return reinterpret_cast<PyWeakReference*>(reference)->wr_object != Py_None ? Py_NewRef(object)
                                                                             : nullptr;
}

#endif

bool have_same_bytes(PyObject* a, PyObject* b) {
  const py::buffer_info first = py::reinterpret_borrow<py::buffer>(a).request();
  const py::buffer_info second = py::reinterpret_borrow<py::buffer>(b).request();
  const py::ssize_t bytes = first.size * first.itemsize;
  return bytes == second.size * second.itemsize && std::memcmp(first.ptr, second.ptr, bytes) == 0;
}

// Floats are compared by their bits: a NaN equals itself, and -0 differs from 0.
bool are_equal(PyObject* value, PyObject* expected, bool by_bytes) {
  if (!Py_IS_TYPE(value, Py_TYPE(expected))) return false;
  if (PyFloat_Check(value)) {
    return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(value)) ==
           std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(expected));
  }
  if (by_bytes) return have_same_bytes(value, expected);
  return PyObject_RichCompareBool(value, expected, Py_EQ) == 1;
}

// `expected` is a NumPy array in C order.
bool is_like_array(PyObject* value, PyObject* expected, bool compares_contents) {
  if (!py::isinstance<py::array>(value)) return false;
  const auto given = py::reinterpret_borrow<py::array>(value);
  const auto wanted = py::reinterpret_borrow<py::array>(expected);
  if (given.ndim() != wanted.ndim() ||
      !std::equal(given.shape(), given.shape() + given.ndim(), wanted.shape()) ||
      !(given.dtype().is(wanted.dtype()) || given.dtype().equal(wanted.dtype()))) {
    return false;
  }
  if (!compares_contents) return true;
  const py::array packed =
      given.flags() & py::array::c_style ? given : py::array::ensure(given, py::array::c_style);
  return packed && std::memcmp(packed.data(), wanted.data(), wanted.nbytes()) == 0;
}

// Uses the C API, since sys.setprofile cannot restore a profiler written in C, such as cProfile.
py::object call_with_profiler(const py::object& profiler, const py::object& call) {
  const PyThreadState& thread = *PyThreadState_Get();
  const Py_tracefunc outer = thread.c_profilefunc;
  const auto outer_state = py::reinterpret_borrow<py::object>(thread.c_profileobj);
  py::module_::import("sys").attr("setprofile")(profiler);
  PyObject* result = PyObject_CallNoArgs(call.ptr());
  {
    const py::error_scope pending;
    PyEval_SetProfile(outer, outer_state.ptr());
  }
  return checked(result);
}

}  // namespace

// Registers own their objects, since a call may change what an earlier step read.
class Guards::Registers {
 public:
  explicit Registers(std::size_t count) {
    if (count > stack_.size()) objects_ = (heap_ = std::make_unique<PyObject*[]>(count)).get();
  }
  ~Registers() {
    while (size_ != 0) Py_DECREF(objects_[--size_]);
  }
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;

  PyObject* operator[](std::uint32_t k) const { return objects_[k]; }
  // Steals the reference. Returns false if it is null.
  bool take(PyObject* object) {
    if (object != nullptr) objects_[size_++] = object;
    return object != nullptr;
  }

 private:
  std::array<PyObject*, 128> stack_;
  std::unique_ptr<PyObject*[]> heap_;
  PyObject** objects_ = stack_.data();
  std::size_t size_ = 0;
};

Guards::Guards(py::handle steps) {
  for (const py::handle given : steps) {
    const auto parts = py::reinterpret_borrow<py::tuple>(given);
    Step& step = steps_.emplace_back(Step{static_cast<Op>(parts[0].cast<int>())});
    for (const py::handle input : parts[1]) step.others.push_back(input.cast<std::uint32_t>());
    if (!step.others.empty()) step.input = step.others.front();
    if (!step.others.empty()) step.others.erase(step.others.begin());
    const py::object operand = parts[2];
    const py::object owner = parts[3];
    step.operand = operand.ptr();
    step.is_weak = !owner.is_none();
    step.kept = step.is_weak ? py::weakref(owner) : operand;
    step.name = parts[4];
    if (step.op == Op::kArgument || step.op == Op::kItem || step.op == Op::kParameter) {
      step.number = operand.cast<Py_ssize_t>();
    } else if (step.op == Op::kEqual) {
      step.number = py::isinstance(operand, py::module_::import("numpy").attr("inexact"));
    } else if (step.op == Op::kArray) {
      step.number = operand.is_none() ? -1 : std::ssize(kinds_);
      if (!operand.is_none()) {
        const auto [type, rank, element, is_large] =
            operand.cast<std::tuple<ir::Type, std::uint32_t, detail::Shape, bool>>();
        kinds_.push_back({type, rank, element, is_large});
      }
    }
    register_count_ += step.is_read();
  }
  find_shortcuts();
}

void Guards::find_shortcuts() {
  std::uint32_t reads = 0;
  for (std::size_t k = 0; k < steps_.size(); reads += steps_[k++].is_read()) {
    const auto is_followed_by = [&](std::size_t distance, Op op) {
      return k + distance < steps_.size() && steps_[k + distance].op == op &&
             steps_[k + distance].input == reads;
    };
    if (steps_[k].op != Op::kEntry) continue;
    if (is_followed_by(1, Op::kIs) || is_followed_by(1, Op::kEqual)) {
      steps_[k].shortcut = Shortcut::kSameObject;
    } else if (is_followed_by(1, Op::kType) && is_followed_by(2, Op::kParameter) &&
               steps_[k + 1].operand == reinterpret_cast<PyObject*>(&PyFloat_Type) &&
               static_cast<ir::Type>(steps_[k + 2].number) == ir::Type::F64) {
      steps_[k].shortcut = Shortcut::kFloat;
    }
  }
}

inline bool Guards::Step::is_alive() const {
  return !is_weak || reinterpret_cast<PyWeakReference*>(kept.ptr())->wr_object != Py_None;
}

std::vector<py::object> Guards::weak_references() const {
  std::vector<py::object> references;
  for (const Step& step : steps_) {
    if (step.is_weak) references.push_back(step.kept);
  }
  return references;
}

// Returns a new reference, or null.
[[gnu::always_inline]] inline PyObject* Guards::read(const Step& step,
                                                     std::span<PyObject* const> arguments,
                                                     const Registers& registers) {
  if (step.op == Op::kArgument) return Py_NewRef(arguments[step.number]);
  if (step.op == Op::kConstant)
    return step.is_weak ? while_alive(step.kept.ptr(), step.operand) : Py_NewRef(step.operand);
  PyObject* input = registers[step.input];
  switch (step.op) {
    case Op::kNamespace:
      return PyObject_GenericGetDict(input, nullptr);
    case Op::kEntry:
      return entry_of(input, step.operand, step.number);
    case Op::kInherited:
      return class_entry(Py_TYPE(input), step.operand);
    case Op::kClassEntry:
      if (!PyType_Check(input)) return nullptr;
      return class_entry(reinterpret_cast<PyTypeObject*>(input), step.operand);
    case Op::kCell:
      return PyCell_Check(input) ? PyCell_Get(input) : nullptr;
    case Op::kAttribute:
      return PyObject_GetAttr(input, step.operand);
    case Op::kItem:
      return item_of(input, step.number);
    case Op::kLength: {
      const Py_ssize_t length = PyObject_Size(input);
      return length < 0 ? nullptr : PyLong_FromSsize_t(length);
    }
    default: {
      ShortList<PyObject*, 8> passed;
      for (const std::uint32_t k : step.others) passed.add() = registers[k];
      return PyObject_Vectorcall(input, passed.span().data(), passed.size(), nullptr);
    }
  }
}

[[gnu::always_inline]] inline bool Guards::check(const Step& step, const Registers& registers,
                                                 Hidden& hidden) const {
  PyObject* value = registers[step.input];
  switch (step.op) {
    case Op::kAbsent:
      return PyDict_Check(value) && PyDict_Contains(value, step.operand) == 0;
    case Op::kIs:
      return value == step.operand && step.is_alive();
    case Op::kSame:
      return value == registers[step.others.front()];
    case Op::kType:
      return reinterpret_cast<PyObject*>(Py_TYPE(value)) == step.operand && step.is_alive();
    case Op::kEqual:
      return value == step.operand || are_equal(value, step.operand, step.number);
    case Op::kForm:
      return is_like_array(value, step.operand, false);
    case Op::kContents:
      return is_like_array(value, step.operand, true);
    case Op::kArray:
      hidden.arrays.push_back(py::reinterpret_borrow<py::object>(value));
      return step.number < 0 || is_ndarray_of(value, kinds_[step.number]);
    default: {
      if (!PyNumber_Check(value)) return false;
      const auto word = fitting_word(value, static_cast<ir::Type>(step.number));
      if (word) hidden.words.add() = *word;
      return word.has_value();
    }
  }
}

bool Guards::hold(std::span<PyObject* const> arguments, Hidden& hidden) const {
  Registers registers(register_count_);
  const Step* const end = steps_.data() + steps_.size();
  for (const Step* step = steps_.data(); step != end; ++step) {
    // Most guards check that a dict's entry is the same object, or pass a float as an argument.
    if (step->shortcut != Shortcut::kNone) {
      PyObject* value = entry_of(registers[step->input], step->operand, step->number);
      if (step->shortcut == Shortcut::kSameObject && value == step[1].operand &&
          step[1].is_alive()) {
        registers.take(value);
        step += 1;
        continue;
      }
      if (step->shortcut == Shortcut::kFloat && value != nullptr && PyFloat_CheckExact(value)) {
        registers.take(value);
        hidden.words.add() = std::bit_cast<abi::Word>(PyFloat_AS_DOUBLE(value));
        step += 2;
        continue;
      }
      Py_XDECREF(value);
      forget_error();
    }
    if (step->is_read() ? registers.take(read(*step, arguments, registers))
                        : check(*step, registers, hidden)) {
      continue;
    }
    forget_error();
    hidden.words.clear();
    hidden.arrays.clear();
    return false;
  }
  return true;
}

py::dict Guards::compare(std::span<PyObject* const> arguments, std::span<const abi::Word> words,
                         std::span<const py::object> arrays) const {
  py::dict verdicts;
  Registers registers(register_count_);
  auto next_word = words.begin();
  auto next_array = arrays.begin();
  for (const Step& step : steps_) {
    Hidden now;
    bool holds = step.is_read() ? registers.take(read(step, arguments, registers))
                                : check(step, registers, now);
    forget_error();
    if (step.op == Op::kParameter) {
      const abi::Word earlier = *next_word++;
      holds = holds && now.words.span().front() == earlier;
    } else if (step.op == Op::kArray) {
      holds = now.arrays.front().is((*next_array++)());
    }
    if (!holds || (!step.is_read() && !verdicts.contains(step.name))) verdicts[step.name] = holds;
    if (!holds && step.is_read()) break;
  }
  return verdicts;
}

void bind_guards(py::module_& module) {
  module.def("call_with_profiler", call_with_profiler);
  // Returns a position, since a parameter is valid in every region but an Expr for it is not.
  module.def("add_hidden_parameter", [](ir::Type type) {
    current_builder().ir().add_param(type);
    return current_builder().ir().signature().params.size() - 1;
  });
  module.def("parameter_at", [](std::uint32_t position) {
    ir::Builder& builder = current_builder().ir();
    const ir::Id parameter = builder.param(position);
    return detail::Value::scalar(builder.type(parameter), parameter);
  });
}

}  // namespace taichi_like::python
