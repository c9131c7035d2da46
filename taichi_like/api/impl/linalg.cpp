#include "taichi_like/api/linalg.h"

#include <fmt/format.h>

#include "taichi_like/api/impl/library.h"
#include "taichi_like/core/recording.h"
#include "taichi_like/library/solvers/krylov.h"

namespace taichi_like::detail::api {
namespace {

using library::Items;

static_assert(static_cast<int>(linalg::Method::kGmres) ==
                  static_cast<int>(library::Method::kGmres) &&
              static_cast<int>(linalg::Ending::kBrokeDown) ==
                  static_cast<int>(library::Ending::kBrokeDown));

void require_system(const Items& b, const Items& x, const linalg::Options& options) {
  Recording::forbid("a solve", "the host follows its progress, so call it between replays");
  if (b.describe() != x.describe()) {
    throw std::invalid_argument(
        fmt::format("b and x need one shape, not {} and {}", b.describe(), x.describe()));
  }
  if (!(options.tolerance >= 0) || options.max_iterations < 0 || options.restart < 1) {
    throw std::invalid_argument(
        "the tolerance and max_iterations must be 0 or more, and restart 1 or more");
  }
}

}  // namespace

linalg::Outcome run_solver(const Product& multiply, const Product& precondition, const Storage& b,
                           const Storage& x, const linalg::Options& options, Where where) {
  library::Outcome outcome{};
  without_derivatives("a solve", x.field()->context(), where, [&](library::Library& library) {
    library::System system{items_of(b), items_of(x)};
    require_system(system.b, system.x, options);
    system.state = library.temporary(ir::Type::F64, library::kSolverStateSize);
    if (b.field() == x.field()) {
      system.b = library.temporary_like(system.x);
      library.copy(system.x, system.b);
    }
    std::vector<Storage> work;
    system.vector = [&](int) {
      return items_of(work.emplace_back(library.temporary_like(system.x).owner));
    };
    const auto on_work = [&](const Product& product) -> library::Operator {
      if (!product) return {};
      return [&](int operand, int result) { product(work[operand], work[result]); };
    };
    system.multiply = on_work(multiply);
    system.precondition = on_work(precondition);
    outcome = solve(library, static_cast<library::Method>(options.method), system,
                    {options.tolerance, options.max_iterations, options.restart});
  });
  return {static_cast<linalg::Ending>(outcome.ending), outcome.iterations, outcome.residual};
}

}  // namespace taichi_like::detail::api
