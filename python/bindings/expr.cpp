#include "python/bindings/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <variant>

#include "taichi_like/lang/errors.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/subscript.h"
#include "taichi_like/lang/weak.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using detail::Binary;
using detail::Index;
using detail::KernelBuilder;
using detail::Place;
using detail::Shape;
using detail::Unary;
using detail::Value;
using ir::Type;

// Enough for a matrix in a list; it also stops a list that holds itself.
constexpr int kDeepestNesting = 4;
// A slice's step is clamped to this. It exceeds any vector's length but cannot overflow an index.
constexpr std::int64_t kLongestStep = std::int64_t{1} << 32;

struct Expr {
  PyObject head;
  std::variant<Value, Place> content;
  std::uint64_t kernel;
  std::uint32_t region;

  Shape shape() const {
    return std::visit([](const auto& held) { return held.shape; }, content);
  }
  Type type() const {
    return std::visit([](const auto& held) { return held.type; }, content);
  }
};

PyTypeObject* expr_type = nullptr;
thread_local KernelBuilder* builder = nullptr;
thread_local std::uint64_t kernel_number = 0;

Expr& as_expr(PyObject* object) { return *reinterpret_cast<Expr*>(object); }

const Expr& visible(PyObject* object) {
  const Expr& expr = as_expr(object);
  if (!builder || expr.kernel != kernel_number) {
    detail::syntax_error(
        "this value belongs to another kernel: return it, or keep it in a field, to use it here");
  }
  if (!builder->is_open(expr.region)) {
    detail::syntax_error(
        "this value was made inside a run-time branch or loop that has ended: assign it to a "
        "variable declared before that branch or loop");
  }
  return expr;
}

template <typename Content>
py::object make_expr(Content content) {
  const std::uint32_t region = current_builder().region();
  Expr* expr = PyObject_New(Expr, expr_type);
  if (!expr) throw py::error_already_set();
  new (&expr->content) decltype(Expr::content)(std::move(content));
  expr->kernel = kernel_number;
  expr->region = region;
  return py::reinterpret_steal<py::object>(&expr->head);
}

Value integer_literal(KernelBuilder& kernel, py::handle number, Type type) {
  const abi::Word word = to_word(number, type);
  if (ir::is_integer(type) && !from_word(word, type).equal(number)) {
    detail::type_error(
        fmt::format("the integer {} does not fit in {}: give it a type that holds it, as in "
                    "ti.i64(...) or ti.u32(...)",
                    py::str(number).cast<std::string>(), ir::name(type)));
  }
  return Value::scalar(type, kernel.ir().constant({type, word}));
}

// `literal` makes the constant for a Python int or float, given its nesting depth in sequences.
template <typename Literal>
Value convert(py::handle object, const Literal& literal, int depth = 0) {
  KernelBuilder& kernel = current_builder();
  PyObject* raw = object.ptr();
  if (Py_IS_TYPE(raw, expr_type)) {
    const auto& content = visible(raw).content;
    const auto* place = std::get_if<Place>(&content);
    return place ? load(kernel, *place) : std::get<Value>(content);
  }
  if (PyLong_Check(raw) || PyFloat_Check(raw)) return literal(kernel, object, depth);
  if (depth < kDeepestNesting) {
    if (PyList_Check(raw) || PyTuple_Check(raw)) {
      std::vector<Value> parts;
      for (const py::handle item : object) parts.push_back(convert(item, literal, depth + 1));
      return stack(kernel, parts);
    }
    for (const char* method : {"_as_operand", "tolist"}) {
      if (PyType_Check(raw) || !py::hasattr(object, method)) continue;
      const py::object plain = object.attr(method)();
      if (!Py_IS_TYPE(plain.ptr(), Py_TYPE(raw))) return convert(plain, literal, depth);
    }
  }
  detail::type_error(
      object.is_none()
          ? "expected a number, a vector or a matrix, not None: does a func lack its 'return'?"
          : fmt::format("expected a number, a vector or a matrix, not a Python '{}'",
                        Py_TYPE(raw)->tp_name));
}

Value typed_by_default(KernelBuilder& kernel, py::handle number, int depth) {
  PyObject* raw = number.ptr();
  if (PyFloat_Check(raw)) {
    Value value = kernel.real(kernel.default_float(), PyFloat_AS_DOUBLE(raw));
    if (value.type == Type::F32) value.wide = kernel.real(Type::F64, PyFloat_AS_DOUBLE(raw)).ids;
    return value;
  }
  if (PyBool_Check(raw) && depth == 0) return kernel.integer(Type::U1, raw == Py_True);
  return weak(kernel, integer_literal(kernel, number, kernel.default_integer()));
}

Value default_literal(KernelBuilder& kernel, py::handle number, int depth) {
  Value value = typed_by_default(kernel, number, depth);
  value.is_literal = true;
  return value;
}

// Clamps an integer to 64 bits. A clamped value is still out of range for any index.
std::int64_t saturated(py::handle integer) {
  const Py_ssize_t value = PyNumber_AsSsize_t(integer.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

Index to_axis_index(py::handle key, std::uint32_t extent) {
  PyObject* raw = key.ptr();
  if (PySlice_Check(raw)) {
    const auto bound = [&](const char* name, std::int64_t otherwise) {
      const py::object value = key.attr(name);
      if (!value.is_none() && !PyIndex_Check(value.ptr())) {
        throw codegen::CompileError("the bounds of a slice must be compile-time integers");
      }
      return value.is_none() ? otherwise : saturated(value);
    };
    const std::int64_t step = std::clamp(bound("step", 1), -kLongestStep, kLongestStep);
    const std::int64_t stop = bound("stop", step < 0 ? -1 : std::int64_t{extent});
    std::vector<std::int64_t> list;
    if (stop < 0 && step > 0) return stop;  // refused like any other negative index
    for (std::int64_t k = bound("start", step < 0 ? extent - 1 : 0);
         step != 0 && (step < 0 ? k > stop : k < stop); k += step) {
      list.push_back(k);
      if (k < 0 || k >= extent) break;  // refused later
    }
    return list;
  }
  if (PyLong_Check(raw)) return saturated(key);
  return to_index(key);
}

py::object part_of(PyObject* self, std::span<const Index> indices) {
  return std::visit([&](const auto& held) { return wrap(subscript(*builder, held, indices)); },
                    visible(self).content);
}

PyObject* get_item(PyObject* self, PyObject* key) {
  return guarded([&] {
    const Shape shape = as_expr(self).shape();
    std::vector<Index> indices;
    const auto add = [&](py::handle item) {
      Index index = to_axis_index(item, indices.empty() ? shape.rows : shape.columns);
      const auto* vector = std::get_if<Value>(&index);
      if (!vector || vector->shape.rank != 1) return indices.push_back(std::move(index));
      for (std::size_t k = 0; k < vector->ids.size(); ++k) indices.emplace_back(vector->entry(k));
    };
    if (!PyTuple_Check(key)) add(key);
    for (Py_ssize_t k = 0; PyTuple_Check(key) && k < PyTuple_GET_SIZE(key); ++k) {
      add(PyTuple_GET_ITEM(key, k));
    }
    return part_of(self, indices);
  });
}

// The entries of a vector, or the rows of a matrix, from one load.
PyObject* iterate(PyObject* self) {
  return guarded([&] {
    const Value value = to_value(self);
    if (value.shape.is_scalar()) detail::type_error("a scalar cannot be unpacked or iterated over");
    const Shape part = value.shape.rank == 2 ? Shape::vector(value.shape.columns) : Shape{};
    py::list parts;
    for (std::uint32_t row = 0; row < value.shape.rows; ++row) {
      parts.append(
          wrap(gather(value, part, [&](auto k) { return row * value.shape.columns + k; })));
    }
    return py::iter(parts);
  });
}

Py_ssize_t length(PyObject* self) {
  const Shape shape = as_expr(self).shape();
  if (!shape.is_scalar()) return shape.rows;
  PyErr_SetString(PyExc_TypeError, "a scalar has no len()");
  return -1;
}

PyObject* get_attribute(PyObject* self, PyObject* name) {
  return guarded([&]() -> py::object {
    const auto text = py::handle(name).cast<std::string_view>();
    const Expr& expr = as_expr(self);
    const Shape shape = expr.shape();
    if (const auto index = detail::swizzle(text, shape)) return part_of(self, {&*index, 1});
    if (text == "_shape") return from_shape(shape);
    if (text == "_type") return py::cast(expr.type());
    if (text == "n" && !shape.is_scalar()) return py::int_(shape.rows);
    if (text == "m" && !shape.is_scalar()) return py::int_(shape.columns);
    if (PyObject* found = PyObject_GenericGetAttr(self, name)) return checked(found);
    PyErr_Clear();
    throw py::attribute_error(fmt::format("{} has no attribute '{}'", describe(shape), text));
  });
}

PyObject* represent(PyObject* self) {
  const Expr& expr = as_expr(self);
  return guarded([&] {
    return py::str(fmt::format("<run-time {}>", describe(Value{expr.type(), expr.shape(), {}})));
  });
}

PyObject* needs_constant(PyObject* /*self*/) {
  return guarded([]() -> py::object {
    detail::type_error(
        "Python code needs a value that is known only when the kernel runs: use ti's own "
        "function in place of math's or NumPy's, or decorate your function with @ti.func");
  });
}

int to_bool(PyObject* self) { return needs_constant(self) ? 0 : -1; }

PyObject* apply(Binary op, PyObject* left, PyObject* right) {
  return guarded([&] {
    const Value first = to_value(left);
    return wrap(binary(*builder, op, first, to_value(right)));
  });
}

template <Binary kOp>
PyObject* binary_slot(PyObject* left, PyObject* right) {
  return apply(kOp, left, right);
}

template <Unary kOp>
PyObject* unary_slot(PyObject* operand) {
  return guarded([&] { return wrap(unary(current_builder(), kOp, to_value(operand))); });
}

PyObject* positive(PyObject* operand) {
  return guarded([&] { return wrap(to_value(operand)); });
}

PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? apply(Binary::kPower, base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* multiply_matrices(PyObject* left, PyObject* right) {
  return guarded([&] {
    const Value first = to_value(left);
    const Value second = to_value(right);
    // As in Taichi, only a dot product sums narrow integers in their own type.
    const bool is_dot = first.shape.rank == 1 && second.shape.rank == 1;
    return wrap(
        matmul(*builder, first, second, is_dot ? ir::Type::U1 : builder->default_integer()));
  });
}

PyObject* compare(PyObject* left, PyObject* right, int relation) {
  // In the order of Py_LT to Py_GE.
  constexpr std::array kOps{Binary::kLess,     Binary::kLessEqual, Binary::kEqual,
                            Binary::kNotEqual, Binary::kGreater,   Binary::kGreaterEqual};
  return apply(kOps[relation], left, right);
}

void destroy(PyObject* self) {
  std::destroy_at(&as_expr(self).content);
  PyObject_Free(self);
  Py_DECREF(expr_type);
}

template <typename Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

void set_current_builder(std::unique_ptr<KernelBuilder> next) {
  static std::atomic<std::uint64_t> kernels_begun = 0;
  delete std::exchange(builder, next.release());
  kernel_number = ++kernels_begun;
}

bool is_building() { return builder != nullptr; }

KernelBuilder& current_builder() {
  if (!builder) detail::syntax_error("this works only inside a @ti.kernel or a @ti.func");
  return *builder;
}

Value to_value(py::handle object) { return convert(object, default_literal); }

Value to_index(py::handle object) {
  return convert(object, [](KernelBuilder& kernel, py::handle number, int depth) {
    if (PyFloat_Check(number.ptr())) return default_literal(kernel, number, depth);
    const auto value = static_cast<std::int64_t>(to_word(number, Type::I64));
    return integer_literal(kernel, number, std::in_range<int>(value) ? Type::I32 : Type::I64);
  });
}

Value to_exact_value(py::handle object, Type type) {
  const Value value = convert(object, [type](KernelBuilder& kernel, py::handle number, int) {
    return Value::scalar(type, kernel.ir().constant({type, to_word(number, type)}));
  });
  return cast(*builder, value, type);
}

std::vector<Value> each(py::handle objects, Value (*conversion)(py::handle)) {
  std::vector<Value> values;
  for (const py::handle object : objects) values.push_back(conversion(object));
  return values;
}

bool is_place(py::handle object) {
  return Py_IS_TYPE(object.ptr(), expr_type) &&
         std::holds_alternative<Place>(visible(object.ptr()).content);
}

const Place& to_place(py::handle object) {
  if (Py_IS_TYPE(object.ptr(), expr_type)) {
    if (const auto* place = std::get_if<Place>(&visible(object.ptr()).content)) return *place;
  }
  detail::syntax_error(
      "this cannot be changed: kernel arguments, Python values and the results of expressions are "
      "read-only, so copy it to a variable or keep it in a field");
}

py::object rounded(py::handle object) {
  const bool has_terms = Py_IS_TYPE(object.ptr(), expr_type) &&
                         std::holds_alternative<Value>(as_expr(object.ptr()).content) &&
                         !std::get<Value>(as_expr(object.ptr()).content).terms.empty();
  return has_terms ? wrap(detail::rounded(to_value(object)))
                   : py::reinterpret_borrow<py::object>(object);
}

py::object wrap(Value value) {
  value.is_literal = false;
  return make_expr(std::move(value));
}

py::object wrap(Place place) { return make_expr(std::move(place)); }

py::object wrap_unscoped(Place place) {
  py::object expr = make_expr(std::move(place));
  as_expr(expr.ptr()).region = 0;
  return expr;
}

void bind_expr(py::module_& module) {
  std::array slots{
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_hash, PyBaseObject_Type.tp_hash),
      slot(Py_tp_repr, represent),
      slot(Py_tp_getattro, get_attribute),
      slot(Py_tp_richcompare, compare),
      slot(Py_tp_iter, iterate),
      slot(Py_mp_subscript, get_item),
      slot(Py_mp_length, length),
      slot(Py_nb_bool, to_bool),
      slot(Py_nb_int, needs_constant),
      slot(Py_nb_float, needs_constant),
      slot(Py_nb_positive, positive),
      slot(Py_nb_negative, unary_slot<Unary::kNegate>),
      slot(Py_nb_absolute, unary_slot<Unary::kAbs>),
      slot(Py_nb_invert, unary_slot<Unary::kBitNot>),
      slot(Py_nb_add, binary_slot<Binary::kAdd>),
      slot(Py_nb_subtract, binary_slot<Binary::kSubtract>),
      slot(Py_nb_multiply, binary_slot<Binary::kMultiply>),
      slot(Py_nb_true_divide, binary_slot<Binary::kDivide>),
      slot(Py_nb_floor_divide, binary_slot<Binary::kFloorDivide>),
      slot(Py_nb_remainder, binary_slot<Binary::kModulo>),
      slot(Py_nb_and, binary_slot<Binary::kBitAnd>),
      slot(Py_nb_or, binary_slot<Binary::kBitOr>),
      slot(Py_nb_xor, binary_slot<Binary::kBitXor>),
      slot(Py_nb_lshift, binary_slot<Binary::kShiftLeft>),
      slot(Py_nb_rshift, binary_slot<Binary::kShiftRight>),
      slot(Py_nb_power, power),
      slot(Py_nb_matrix_multiply, multiply_matrices),
      PyType_Slot{0, nullptr},
  };
  PyType_Spec spec{"taichi_like._core.Expr", sizeof(Expr), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  py::object type = checked(PyType_FromSpec(&spec));
  expr_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  type.attr("__array_ufunc__") = py::none();  // so that a NumPy scalar defers `a * expr` to us
  module.attr("Expr") = type;
}

}  // namespace taichi_like::python
