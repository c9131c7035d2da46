#include "python/bindings/call.h"

#include <pybind11/stl.h>

#include "python/bindings/attribute_names.h"
#include "python/bindings/autodiff.h"
#include "python/bindings/expr.h"
#include "python/bindings/foreign_arrays.h"
#include "python/bindings/storage.h"
#include "python/bindings/views.h"
#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/launch/stream.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/lang/errors.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

// One call's arguments, converted.
class Call {
 public:
  Call(Callee& callee, Arguments arguments, PyObject* keywords, const Version* version = nullptr)
      : callee_(callee), parameters_(callee.parameters), arguments_(arguments) {
    if (is_building()) {
      detail::syntax_error("a kernel cannot call another kernel: make the callee a @ti.func");
    }
    if (keywords || arguments.size() != parameters_.size()) bind(keywords);
    Key key;
    describe(key);
    if (version) {
      adopt(*version);
    } else {
      specialisation_ = callee.specialisations.find(key.span(), arguments_, hidden_);
      if (!specialisation_) specialisation_ = specialise(key);
    }
    own_arrays_ = arrays_.size();
    for (const auto [k, is_gradient] : specialisation_->later_arrays) {
      if (!is_gradient) {
        add_view(k, argument(k));
      } else if (!add_gradient(k)) {
        tell(k, "refuse_gradient");
      }
    }
  }

  py::object launch(Substitute substitute) {
    const std::shared_ptr<detail::Kernel> derived = derive(substitute.is_adjoint);
    detail::Kernel& kernel = derived ? *derived : primal(true);
    const ir::Signature& signature = kernel.signature();
    Words words;
    for (std::size_t k = 0; k < parameters_.size(); ++k) add_words(k, signature, words);
    for (const abi::Word word : hidden_.words.span()) words.add() = word;
    check_writes(kernel);
    detail::Stream* stream = substitute.stream;
    if (stream != nullptr) stream->context().require_open();
    ShortList<abi::Word, 16> results;
    while (results.size() < signature.results.size()) results.add() = 0;
    const std::size_t launched = views_.size();
    const bool is_followed = launched != 0 && detail::Differentiator::may_take(kernel.context());
    if (is_followed) describe_for_tape(kernel, derived != nullptr);
    foreign_.before_launch(kernel, views_.span());
    try {
      const Unlocked unlocked;
      kernel.launch(words.span(), views_.span().first(launched), results.span(), stream);
    } catch (const detail::KernelFailure&) {
      foreign_.after_launch(kernel);
      throw;
    }
    foreign_.after_launch(kernel);
    if (!specialisation_->guards.empty() && detail::Recording::current()) {
      ask_definition("note_captured", version(), to_tuple(arguments_));
    }
    if (substitute.is_adjoint) return py::none();
    const auto result = [&](std::size_t k) {
      return from_word(results.span()[k], signature.results[k]);
    };
    if (specialisation_->pack_results.is_none())
      return results.size() == 0 ? py::none() : result(0);
    py::list numbers;
    for (std::size_t k = 0; k < results.size(); ++k) numbers.append(result(k));
    return specialisation_->pack_results(numbers);
  }

  py::object inspect(bool is_adjoint) {
    const std::shared_ptr<detail::Kernel> derived = derive(is_adjoint);
    const detail::Kernel& kernel = derived ? *derived : primal(false);
    detail::Inspection inspection;
    {
      const Unlocked unlocked;
      inspection = kernel.inspect(views_.span());
    }
    py::list loops;
    for (const auto& loop : inspection.loops) {
      loops.append(py::make_tuple(loop.location, loop.lanes, loop.reason));
    }
    return ask_definition("report", inspection.ir, inspection.llvm_ir, inspection.assembly, loops,
                          inspection.hash);
  }

  py::object version() {
    Version made{specialisation_,
                 {hidden_.words.span().begin(), hidden_.words.span().end()},
                 hidden_.arrays};
    for (const Array& array : arrays_.span().first(own_arrays_)) made.arrays.push_back(array.kind);
    return py::cast(std::move(made));
  }

  py::set written() {
    py::set positions;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const std::size_t position = arrays_.span()[k].parameter;
      if (position < parameters_.size() && specialisation_->kernel->writes_array(k))
        positions.add(position);
    }
    return positions;
  }

 private:
  using Unlocked = ReleasedGil;

  // The metadata of each entry of views_.
  struct Array {
    std::size_t parameter;
    ArrayKind kind;
    bool is_read_only;
    bool is_gradient;
  };

  // The hidden arrays count as further parameters.
  const Parameter& parameter(std::size_t k) const {
    return k < parameters_.size() ? parameters_[k]
                                  : specialisation_->hidden_arrays[k - parameters_.size()];
  }
  PyObject* argument(std::size_t k) const {
    return k < parameters_.size() ? arguments_[k] : hidden_.arrays[k - parameters_.size()].ptr();
  }
  Passing passing(std::size_t k) const { return parameters_[k].passing_of(arguments_[k]); }

  // Calls a method of the k-th parameter's Python object.
  template <typename... Values>
  py::object tell(std::size_t k, const char* method, Values&&... values) const {
    return ask(parameter(k).described, method, std::forward<Values>(values)...);
  }
  template <typename... Values>
  py::object ask_definition(const char* method, Values&&... values) const {
    return ask(callee_.definition, method, std::forward<Values>(values)...);
  }

  // Adds the view of an array for the k-th parameter: the argument, or its gradient.
  const Array& add_view(std::size_t k, PyObject* object, bool is_gradient = false) {
    detail::ArrayView& view = views_.add();
    // The list's memory is not initialised.
    view.gradient = nullptr;
    view.is_constant = false;
    view.version = 0;
    Array& array = arrays_.add();
    array.parameter = k;
    array.is_read_only = false;
    array.is_gradient = is_gradient;
    if (describe_ndarray(object, view, array.kind)) return array;
    const std::uint32_t element_rank = parameter(k).shape.rank;
    const char* fault = nullptr;
    if (is_numpy_array(object)) {
      fault = describe_numpy_array(object, element_rank, view, array.kind, array.is_read_only);
    } else {
      std::optional<Borrowed> other = borrow_tensor(object);
      if (!other) other = foreign_.open(tell(k, "borrow", py::handle(object)));
      array.is_read_only = other->is_read_only;
      fault = foreign_.describe(*other, element_rank, views_.size() - 1, view, array.kind);
    }
    if (fault) tell(k, "refuse", py::handle(object), fault);
    return array;
  }

  // Adds the view of an array argument's `.grad`, if it has one.
  bool add_gradient(std::size_t k) {
    const py::handle given = argument(k);
    const py::object gradient = storage_of_ndarray(given.ptr())
                                    ? py::getattr(given, attribute_names().grad, py::none())
                                    : ask_definition("gradient_of_array", given);
    if (gradient.is_none()) return false;
    gradients_.push_back(gradient);
    const Array added = add_view(k, gradient.ptr(), true);
    const auto primal = std::ranges::find(arrays_.span(), k, &Array::parameter);
    const auto shape = [&](std::size_t index) {
      return std::span(views_.span()[index].shape).first(added.kind.rank);
    };
    if (added.is_read_only || added.kind != primal->kind ||
        !std::ranges::equal(shape(primal - arrays_.span().begin()), shape(views_.size() - 1))) {
      tell(k, "refuse_gradient");
    }
    return true;
  }

  // Whether the gradient that was added last is also one of the first `count` views, as when the
  // body uses the array's `.grad`. An adjoint would then change its own input.
  bool is_gradient_used(std::size_t count) {
    const void* data = views_.span().back().data;
    for (std::size_t k = own_arrays_; k < count; ++k) {
      if (views_.span()[k].data == data) return true;
    }
    return false;
  }

  void check_writes(const detail::Kernel& kernel) {
    if (arrays_.size() == 0) return;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const Array& array = arrays_.span()[k];
      if (array.is_read_only && kernel.writes_array(k)) {
        tell(array.parameter, "refuse_read_only");
      }
    }
    if (const auto overlap = find_view_of_own_field(kernel, views_.span())) {
      tell(arrays_.span()[overlap->array].parameter, "refuse_view", overlap->field);
    }
  }

  // A torch tensor always counts, since it may get its gradient after the launch.
  bool may_have_gradient(std::size_t array) {
    const AttributeNames& names = attribute_names();
    const std::size_t k = arrays_.span()[array].parameter;
    const py::handle given = argument(k);
    if (!parameter(k).takes_gradient) return false;
    return py::hasattr(given, names.requires_grad) ||
           (py::hasattr(given, names.grad) && !py::getattr(given, names.grad).is_none());
  }

  detail::Kernel& primal(bool is_launched) {
    detail::Kernel& kernel = *specialisation_->kernel;
    const detail::ExtremumTargets& targets = kernel.extremum_targets();
    if (targets.empty()) return kernel;
    const bool in_array =
        std::ranges::any_of(targets.arrays, [&](std::size_t k) { return may_have_gradient(k); });
    const Unlocked unlocked;
    return kernel.derived().primal(in_array, is_launched);
  }

  // Fills in the views' members for a tape or forward mode, and makes those keep the arrays alive.
  void describe_for_tape(const detail::Kernel& kernel, bool is_adjoint) {
    std::vector<std::pair<std::size_t, std::size_t>> gradients;
    std::vector<py::object> owners;
    const std::size_t launched = views_.size();
    for (std::size_t k = 0; k < launched; ++k) {
      if (arrays_.span()[k].is_gradient) continue;
      const std::size_t position = arrays_.span()[k].parameter;
      const py::handle given = argument(position);
      const bool takes_gradient = parameter(position).takes_gradient;
      views_.span()[k].is_constant = !takes_gradient;
      const bool has_gradient = !is_adjoint && takes_gradient && add_gradient(position);
      if (has_gradient) gradients.emplace_back(k, views_.size() - 1);
      if (has_gradient && is_gradient_used(launched))
        ask_definition("check_second_order", parameter(position).described);
      if (views_.span()[k].owner != nullptr) continue;
      views_.span()[k].version = ask_definition("version_of_array", given).cast<std::uint64_t>();
      owners.push_back(py::reinterpret_borrow<py::object>(given));
      if ((has_gradient || kernel.writes_array(k)) && foreign_.is_on_other_gpu(kernel, k))
        tell(position, "refuse_other_device");
    }
    for (const auto& [own, gradient] : gradients)
      views_.span()[own].gradient = &views_.span()[gradient];
    if (owners.empty()) return;
    owners.insert(owners.end(), gradients_.begin(), gradients_.end());
    const std::shared_ptr<void> kept = keep_from_any_thread(py::cast(owners));
    const Unlocked unlocked;
    detail::Differentiator::keep(kernel.context(), kept);
  }

  std::shared_ptr<detail::Kernel> derive(bool is_adjoint) {
    if (!is_adjoint) return nullptr;
    std::vector<bool> has_gradient;
    const std::size_t launched = arrays_.size();
    for (std::size_t k = 0; k < launched; ++k) {
      const Array array = arrays_.span()[k];
      const Parameter& described = parameter(array.parameter);
      has_gradient.push_back(described.takes_gradient && add_gradient(array.parameter));
      if (array.is_gradient || (has_gradient.back() && is_gradient_used(launched)))
        ask_definition("refuse_second_order", described.described);
    }
    const Unlocked unlocked;
    return specialisation_->kernel->derived().adjoint(has_gradient);
  }

  void bind(PyObject* keywords) {
    bound_ = bind_arguments(callee_, arguments_, keywords);
    arguments_ = {PySequence_Fast_ITEMS(bound_.ptr()), parameters_.size()};
  }

  void describe(Key& key) {
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      const Passing how = passing(k);
      if (parameters_[k].templates) key.add() = static_cast<std::uint64_t>(how);
      if (how == Passing::kTemplate) {
        add_template(key, arguments_[k], callee_.specialisations.numbering(), nullptr);
      } else if (how == Passing::kArray) {
        add_array(key, add_view(k, arguments_[k]).kind);
      }
    }
  }

  void adopt(const Version& version) {
    if (!std::ranges::equal(version.arrays, arrays_.span(), {}, {}, &Array::kind)) {
      ask_definition("refuse_reshaped");
    }
    specialisation_ = version.specialisation;
    for (const abi::Word word : version.hidden) hidden_.words.add() = word;
    hidden_.arrays = version.hidden_arrays;
  }

  std::shared_ptr<Specialisation> specialise(Key& key) {
    Specialisations& known = callee_.specialisations;
    NewCall call;
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      if (parameters_[k].templates) call.key_by_type.add() = static_cast<std::uint64_t>(passing(k));
      if (passing(k) != Passing::kTemplate) continue;
      add_template(call.key_by_type, arguments_[k], known.numbering(), &call.identities);
      call.has_values |= call.identities.empty() || call.identities.back().ptr() != arguments_[k] ||
                         !PyType_SUPPORTS_WEAKREFS(Py_TYPE(arguments_[k]));
    }
    for (const Array& array : arrays_.span()) add_array(call.key_by_type, array.kind);
    if (auto shared = known.share(key.span(), call, arguments_, hidden_)) return shared;

    const py::object built = ask_definition("specialise", to_tuple(arguments_));
    auto made = std::make_shared<Specialisation>();
    made->kernel = built.attr("kernel").cast<std::shared_ptr<detail::Kernel>>();
    made->context = built.attr("context").cast<std::shared_ptr<detail::Context>>();
    made->guards = Guards(built.attr("guards"));
    made->pack_results = built.attr("pack_results");
    for (const py::handle later : built.attr("later_arrays")) {
      const auto [position, is_gradient] = later.cast<std::pair<std::size_t, bool>>();
      made->later_arrays.push_back({position, is_gradient});
    }
    // This launch uses the values the translation saw, even if another thread has changed them.
    const auto& types = made->kernel->signature().params;
    const py::list hidden = built.attr("hidden");
    for (std::size_t k = 0; k < hidden.size(); ++k) {
      hidden_.words.add() = to_word(hidden[k], types[types.size() - hidden.size() + k]);
    }
    for (const py::handle pair : built.attr("hidden_arrays")) {
      const auto [described, array] = pair.cast<std::pair<py::object, py::object>>();
      made->hidden_arrays.emplace_back(described);
      hidden_.arrays.push_back(array);
    }
    known.add(key.span(), call, made);
    return made;
  }

  void add_words(std::size_t k, const ir::Signature& signature, Words& words) {
    const Parameter& parameter = parameters_[k];
    if (parameter.passing == Passing::kTemplate || parameter.passing == Passing::kArray) return;
    if (parameter.shape.size() == 0) return;
    if (parameter.passing != Passing::kStruct &&
        add_numbers(words, arguments_[k], signature.params.at(words.size()), parameter.shape)) {
      return;
    }
    for (const py::handle number : tell(k, "flatten", py::handle(arguments_[k]))) {
      const abi::Word word = to_word(number, signature.params.at(words.size()));
      words.add() = word;
    }
  }

  Callee& callee_;
  const std::vector<Parameter>& parameters_;
  Arguments arguments_;
  py::object bound_;
  std::vector<py::object> gradients_;
  ShortList<detail::ArrayView, 8> views_;
  ShortList<Array, 8> arrays_;
  std::size_t own_arrays_ = 0;  // those of the parameters, which come first
  Hidden hidden_;
  ForeignArrays foreign_;
  std::shared_ptr<Specialisation> specialisation_;
};

}  // namespace

py::tuple to_tuple(Arguments arguments) {
  py::tuple tuple(arguments.size());
  for (std::size_t k = 0; k < arguments.size(); ++k) tuple[k] = py::handle(arguments[k]);
  return tuple;
}

py::dict to_dict(Arguments arguments, PyObject* keywords) {
  const py::tuple names = keywords ? py::reinterpret_borrow<py::tuple>(keywords) : py::tuple();
  py::dict named;
  for (std::size_t k = 0; k < names.size(); ++k) {
    named[names[k]] = py::handle(arguments.data()[arguments.size() + k]);
  }
  return named;
}

py::object bind_arguments(const Callee& callee, Arguments arguments, PyObject* keywords) {
  if (!keywords && arguments.size() == callee.parameters.size()) return to_tuple(arguments);
  return ask(callee.definition, "bind", to_tuple(arguments), to_dict(arguments, keywords));
}

py::object launch(Callee& callee, Arguments arguments, PyObject* keywords, Substitute substitute) {
  return Call(callee, arguments, keywords, substitute.version).launch(substitute);
}

py::object inspect_launch(Callee& callee, Arguments arguments, PyObject* keywords,
                          Substitute substitute) {
  return Call(callee, arguments, keywords, substitute.version).inspect(substitute.is_adjoint);
}

py::object current_version(Callee& callee, Arguments arguments, PyObject* keywords) {
  return Call(callee, arguments, keywords).version();
}

py::set written_arrays(Callee& callee, Arguments arguments, PyObject* keywords) {
  return Call(callee, arguments, keywords).written();
}

}  // namespace taichi_like::python
