// Fields of structs, and fields with offsets.
#include "tests/cpp/api_test.h"

namespace taichi_like {
namespace {

using Int = Expr<int>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct State {
  vec2 x;
  bool is_free = true;
  TAICHI_LIKE_STRUCT(State, x, is_free)
  bool operator==(const State&) const = default;
};

struct Body {
  double size;
  State state;
  std::int16_t id;
  TAICHI_LIKE_STRUCT(Body, size, state, id)
  bool operator==(const Body&) const = default;
};

Expr<double> reach_of(const Expr<Body>& body) { return body.size + body.state.x[0]; }

class CppStructs : public ApiTest {};
INSTANTIATE_FOR_EACH_ARCH(CppStructs);

TEST_P(CppStructs, MembersAndWholeElementsAreReadAndWritten) {
  for (const Layout layout : {Layout::kAos, Layout::kSoa}) {
    const Field<Body> bodies(context(), 3, layout);
    const std::vector<Body> given{{1, {{1, 2}, true}, 7}, {2, {{3, 4}, false}, 8}, {}};
    bodies.copy_from(given);
    EXPECT_EQ(bodies.to_vector(), given);
    const double total = run([&] {
      const auto first = bodies[0];
      bodies[0] = bodies[1];
      Var changed = first;
      changed.state.x[1] += 10;
      bodies[1] = changed;
      bodies[2] = Body{.size = 5, .id = 9};
      Var<double> sum;
      parallel_for(bodies, [&](const Int& i) {
        if_(bodies[i].state.is_free, [&] { bodies[i].state.x *= 2; });
        sum += reach_of(bodies[i]);
      });
      return sum;
    });
    EXPECT_EQ(total, 13);
    EXPECT_THAT(bodies.to_vector(),
                ElementsAre(given[1], Body{1, {{2, 24}, true}, 7}, Body{5, {}, 9}));
    EXPECT_THAT(bodies.members().size.to_vector(), ElementsAre(2, 1, 5));
    EXPECT_THAT(bodies.id.to_vector(), ElementsAre(8, 7, 9));
  }
}

TEST_P(CppStructs, TheyTakeAnyRankSparseCellsAndGradients) {
  const Field<State, 2> grid(context(), {2, 3}, {-1, 4});
  const Field<State, 0> single(context());
  const Field<State> sparse(Cells<1>(context()).pointer(4).dense(2));
  const auto loss = Field<float, 0>(context()).with_grad();
  grid.fill({{1, 2}, false});
  grid.set({-1, 6}, {{3, 4}, true});
  grid.x.with_grad();
  const Kernel measure(context(), [&] {
    parallel_for(grid, [&](const Int& i, const Int& j) { loss() += norm_sqr(grid(i, j).x); });
  });
  tape(loss, [&] { measure(); });
  EXPECT_EQ(grid.x.grad().get({-1, 6}), (vec2{6, 8}));
  run([&] {
    single() = grid(-1, 6);
    sparse[5] = single();
  });
  EXPECT_EQ(sparse.get(5), grid.get({-1, 6}));
}

TEST_P(CppStructs, AnOffsetMovesEveryIndex) {
  const Field<int, 2> x(context(), {2, 2}, {-1, 10});
  const int sum = run([&] {
    parallel_for(x, [&](const Int& i, const Int& j) { x(i, j) = 100 * i + j; });
    Var total = 0;
    serial_for(x, [&](const Int& i, const Int& j) { total += x(i, j); });
    return total + x(-1, 10);
  });
  EXPECT_EQ(sum, -248);
  EXPECT_THAT(x.to_vector(), ElementsAre(-90, -89, 10, 11));
  EXPECT_EQ(x.get({x.offset(0), x.offset(1)}), -90);
  EXPECT_THROW(x.get({1, 10}), ArgumentError);
  EXPECT_THAT([&] { Field<int>(context(), 10, INT32_MAX - 5); },
              ThrowsMessage<ArgumentError>(HasSubstr("do not fit an int")));
}

}  // namespace
}  // namespace taichi_like
