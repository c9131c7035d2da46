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
#include "taichi_like/core/recording.h"
#include "taichi_like/lang/errors.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

py::tuple to_tuple(Arguments arguments) {
  py::tuple tuple(arguments.size());
  for (std::size_t k = 0; k < arguments.size(); ++k) tuple[k] = py::handle(arguments[k]);
  return tuple;
}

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
    for (const std::size_t k : specialisation_->gradients_used) {
      if (!add_gradient(k)) ask(callee_, "refuse_gradient", k);
    }
  }

  py::object launch(Substitute substitute) {
    const std::shared_ptr<detail::Kernel> derived = derive(substitute.is_adjoint);
    detail::Kernel& kernel = derived ? *derived : primal(true);
    const ir::Signature& signature = kernel.signature();
    Words words;
    for (std::size_t k = 0; k < parameters_.size(); ++k) add_words(k, signature, words);
    for (const abi::Word word : hidden_.span()) words.add() = word;
    check_writes(kernel);
    ShortList<abi::Word, 16> results;
    while (results.size() < signature.results.size()) results.add() = 0;
    const std::size_t launched = views_.size();
    const bool is_followed = launched != 0 && detail::Differentiator::may_take(kernel.context());
    if (is_followed) describe_for_tape(kernel, derived != nullptr);
    foreign_.before_launch(kernel, views_.span());
    try {
      const Unlocked unlocked;
      kernel.launch(words.span(), views_.span().first(launched), results.span());
    } catch (const detail::KernelFailure&) {
      foreign_.after_launch(kernel);
      throw;
    }
    foreign_.after_launch(kernel);
    if (!specialisation_->guards.empty() && detail::Recording::current()) {
      ask(callee_, "note_captured", version(), to_tuple(arguments_));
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
    return ask(callee_, "report", inspection.ir, inspection.llvm_ir, inspection.assembly, loops,
               inspection.hash);
  }

  py::object version() {
    Version made{specialisation_, {hidden_.span().begin(), hidden_.span().end()}, {}};
    for (const Array& array : arrays_.span().first(own_arrays_)) made.arrays.push_back(array.kind);
    return py::cast(std::move(made));
  }

  py::set written() {
    py::set positions;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      if (specialisation_->kernel->writes_array(k)) positions.add(arrays_.span()[k].parameter);
    }
    return positions;
  }

 private:
  using Unlocked = py::gil_scoped_release;

  // The metadata of each entry of views_.
  struct Array {
    std::size_t parameter;
    ArrayKind kind;
    bool is_read_only;
  };

  // Adds the view of an array for the k-th parameter: the argument, or its gradient.
  const Array& add_view(std::size_t k, PyObject* object) {
    detail::ArrayView& view = views_.add();
    // The list's memory is not initialised.
    view.gradient = nullptr;
    view.is_constant = false;
    view.version = 0;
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
      if (!other) other = foreign_.open(ask(callee_, "borrow_array", k, py::handle(object)));
      array.is_read_only = other->is_read_only;
      fault = foreign_.describe(*other, element_rank, views_.size() - 1, view, array.kind);
    }
    if (fault) ask(callee_, "refuse_array", k, py::handle(object), fault);
    return array;
  }

  // Adds the view of an array argument's `.grad`, if it has one.
  bool add_gradient(std::size_t k) {
    const py::handle argument = arguments_[k];
    const py::object gradient = storage_of_ndarray(argument.ptr())
                                    ? py::getattr(argument, attribute_names().grad, py::none())
                                    : ask(callee_, "gradient_of_array", argument);
    if (gradient.is_none()) return false;
    gradients_.push_back(gradient);
    const Array added = add_view(k, gradient.ptr());
    const auto primal = std::ranges::find(arrays_.span(), k, &Array::parameter);
    const auto shape = [&](std::size_t index) {
      return std::span(views_.span()[index].shape).first(added.kind.rank);
    };
    if (added.is_read_only || added.kind != primal->kind ||
        !std::ranges::equal(shape(primal - arrays_.span().begin()), shape(views_.size() - 1))) {
      ask(callee_, "refuse_gradient", k);
    }
    return true;
  }

  void check_writes(const detail::Kernel& kernel) {
    if (arrays_.size() == 0) return;
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const Array& array = arrays_.span()[k];
      if (array.is_read_only && kernel.writes_array(k)) {
        ask(callee_, "refuse_read_only", array.parameter);
      }
    }
    if (const auto overlap = find_view_of_own_field(kernel, views_.span())) {
      ask(callee_, "refuse_view", arrays_.span()[overlap->array].parameter, overlap->field);
    }
  }

  // A torch tensor always counts, since it may get its gradient after the launch.
  bool may_have_gradient(std::size_t array) {
    const AttributeNames& names = attribute_names();
    const std::size_t k = arrays_.span()[array].parameter;
    const py::handle argument = arguments_[k];
    if (!parameters_[k].takes_gradient) return false;
    return py::hasattr(argument, names.requires_grad) ||
           (py::hasattr(argument, names.grad) && !py::getattr(argument, names.grad).is_none());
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
    // If the kernel itself uses an array's `.grad`, its adjoint would modify that input.
    const auto& used = specialisation_->gradients_used;
    std::vector<std::pair<std::size_t, std::size_t>> gradients;
    std::vector<py::object> owners;
    for (std::size_t k = 0; k < own_arrays_; ++k) {
      const std::size_t parameter = arrays_.span()[k].parameter;
      const py::handle argument = arguments_[parameter];
      views_.span()[k].is_constant = !parameters_[parameter].takes_gradient;
      const bool has_gradient =
          !is_adjoint && parameters_[parameter].takes_gradient && add_gradient(parameter);
      if (has_gradient) gradients.emplace_back(k, views_.size() - 1);
      if (has_gradient && std::ranges::count(used, parameter) != 0)
        ask(callee_, "check_second_order", parameter);
      if (views_.span()[k].owner != nullptr) continue;
      views_.span()[k].version = ask(callee_, "version_of_array", argument).cast<std::uint64_t>();
      owners.push_back(py::reinterpret_borrow<py::object>(argument));
      if ((has_gradient || kernel.writes_array(k)) && foreign_.is_on_other_gpu(kernel, k))
        ask(callee_, "refuse_other_device", parameter);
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
    const auto& used = specialisation_->gradients_used;
    if (!used.empty()) ask(callee_, "refuse_second_order", used.front());
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      if (parameters_[k].passing != Passing::kArray) continue;
      has_gradient.push_back(parameters_[k].takes_gradient && add_gradient(k));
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
      if (parameters_[k].passing == Passing::kTemplate) {
        add_template(key, arguments_[k], callee_.specialisations.numbering(), nullptr);
      } else if (parameters_[k].passing == Passing::kArray) {
        add_array(key, add_view(k, arguments_[k]).kind);
      }
    }
  }

  void adopt(const Version& version) {
    if (!std::ranges::equal(version.arrays, arrays_.span(), {}, {}, &Array::kind)) {
      ask(callee_, "refuse_reshaped");
    }
    specialisation_ = version.specialisation;
    for (const abi::Word word : version.hidden) hidden_.add() = word;
  }

  std::shared_ptr<Specialisation> specialise(Key& key) {
    Specialisations& known = callee_.specialisations;
    NewCall call;
    for (std::size_t k = 0; k < parameters_.size(); ++k) {
      if (parameters_[k].passing != Passing::kTemplate) continue;
      add_template(call.key_by_type, arguments_[k], known.numbering(), &call.identities);
      call.has_values |= call.identities.empty() || call.identities.back().ptr() != arguments_[k] ||
                         !PyType_SUPPORTS_WEAKREFS(Py_TYPE(arguments_[k]));
    }
    for (const Array& array : arrays_.span()) add_array(call.key_by_type, array.kind);
    if (auto shared = known.share(key.span(), call, arguments_, hidden_)) return shared;

    const py::object built = ask(callee_, "specialise", to_tuple(arguments_));
    auto made = std::make_shared<Specialisation>();
    made->kernel = built.attr("kernel").cast<std::shared_ptr<detail::Kernel>>();
    made->context = built.attr("context").cast<std::shared_ptr<detail::Context>>();
    made->guards = Guards(built.attr("guards"));
    made->pack_results = built.attr("pack_results");
    made->gradients_used = built.attr("gradients_used").cast<std::vector<std::size_t>>();
    // This launch uses the values the translation saw, even if another thread has changed them.
    const auto& types = made->kernel->signature().params;
    const py::list hidden = built.attr("hidden");
    for (std::size_t k = 0; k < hidden.size(); ++k) {
      hidden_.add() = to_word(hidden[k], types[types.size() - hidden.size() + k]);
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
    for (const py::handle number : ask(callee_, "flatten", k, py::handle(arguments_[k]))) {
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
  std::size_t own_arrays_ = 0;  // gradients follow them
  Words hidden_;
  ForeignArrays foreign_;
  std::shared_ptr<Specialisation> specialisation_;
};

}  // namespace

py::object bind_arguments(const Callee& callee, Arguments arguments, PyObject* keywords) {
  if (!keywords && arguments.size() == callee.parameters.size()) return to_tuple(arguments);
  const py::tuple names = keywords ? py::reinterpret_borrow<py::tuple>(keywords) : py::tuple();
  py::dict named;
  for (std::size_t k = 0; k < names.size(); ++k) {
    named[names[k]] = py::handle(arguments.data()[arguments.size() + k]);
  }
  return ask(callee, "bind", to_tuple(arguments), named);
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
