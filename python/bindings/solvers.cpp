// The iterative solvers, and the sparse Cholesky factorisation.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "python/bindings/library.h"
#include "taichi_like/library/solvers/cholesky.h"
#include "taichi_like/library/solvers/krylov.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using namespace detail::library;

template <class T>
using List = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> span_of(const List<T>& list) {
  return {list.data(), static_cast<std::size_t>(list.size())};
}

template <class Real>
void bind_cholesky(py::module_& module, const char* name) {
  using Factors = SparseCholesky<Real>;
  py::class_<Factors>(module, name)
      .def(py::init([](const List<std::int32_t>& starts, const List<std::int32_t>& columns) {
        const ReleasedGil released;
        return std::make_unique<Factors>(span_of(starts), span_of(columns));
      }))
      .def("order", &Factors::order)
      .def("density", &Factors::density)
      .def("factorise",
           [](Factors& factors, const List<Real>& values) {
             std::vector<Real> pivots;
             {
               const ReleasedGil released;
               pivots = factors.factorise(span_of(values));
             }
             return List<Real>(std::ssize(pivots), pivots.data());
           })
      .def("solve", [](const Factors& factors, const List<Real>& side) {
        List<Real> x(side.size(), side.data());
        const std::span entries(x.mutable_data(), static_cast<std::size_t>(x.size()));
        {
          const ReleasedGil released;
          factors.solve(entries);
        }
        return x;
      });
}

// `system` is a taichi_like.linalg._krylov.System.
py::tuple solve_system(Library& library, Method method, py::handle system, double tolerance,
                       int most, int restart, const decltype(Effort::watch)& watch) {
  System native;
  const auto take = [&]<class Part>(Part& part, const char* name) {
    part = system.attr(name).cast<Part>();
  };
  take(native.b, "b");
  take(native.x, "x");
  take(native.state, "state");
  take(native.vector, "vector");
  take(native.multiply, "multiply");
  take(native.weights, "weights");
  take(native.precondition, "precondition");
  take(native.multiply_and_project, "multiply_and_project");
  take(native.find_residual, "find_residual");
  take(native.record, "record");
  Outcome outcome{};
  {
    const ReleasedGil released;
    outcome = solve(library, method, native, {tolerance, most, restart, watch});
  }
  return py::make_tuple(outcome.ending, outcome.iterations, outcome.residual);
}

}  // namespace

void bind_solvers(py::module_& module) {
  py::native_enum<Method>(module, "Method", "enum.Enum")
      .value("CG", Method::kCg)
      .value("BICGSTAB", Method::kBicgstab)
      .value("GMRES", Method::kGmres)
      .finalize();
  py::native_enum<Ending>(module, "Ending", "enum.Enum")
      .value("CONVERGED", Ending::kConverged)
      .value("RAN_OUT", Ending::kRanOut)
      .value("STALLED", Ending::kStalled)
      .value("BROKE_DOWN", Ending::kBrokeDown)
      .finalize();
  module.attr("solver_state_size") = kSolverStateSize;
  module.attr("solver_status") = kSolverStatus;
  module.attr("solver_projection") = kSolverProjection;
  module.def("solve_system", solve_system);
  bind_cholesky<float>(module, "CholeskyF32");
  bind_cholesky<double>(module, "CholeskyF64");
}

}  // namespace taichi_like::python
