// The autotuner's decisions, on times that the tests make up.
#include "taichi_like/core/launch/trials.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace taichi_like::detail {
namespace {

using testing::ElementsAre;

constexpr double kMillisecond = 1e-3;

// Plays the autotuner's part until the trials end.
struct Simulation {
  using Timing = std::function<std::vector<TaskSample>(std::size_t candidate, int launch)>;

  std::vector<std::size_t> run(std::size_t tasks, const Timing& timing) {
    Trials trials(4, tasks);
    while (!trials.finished()) {
      const std::size_t next = trials.next();
      if (compiled.insert(next).second) {
        trials.add_compile(next, compile_seconds, std::vector<bool>(tasks, !same.contains(next)));
      } else {
        order.push_back(next);
        trials.add_launch(timing(next, static_cast<int>(order.size())));
      }
    }
    has_compared = trials.has_compared();
    return trials.winners();
  }

  double compile_seconds = 0.01;
  std::set<std::size_t> same;  // candidates that turn out to be the default
  std::set<std::size_t> compiled;
  std::vector<std::size_t> order;
  bool has_compared = false;
};

std::vector<TaskSample> one_task(double milliseconds, double iterations = 1) {
  return {{milliseconds * kMillisecond, iterations}};
}

TEST(Trials, EachTaskHasItsOwnWinner) {
  Simulation simulation;
  const auto winners = simulation.run(3, [](std::size_t candidate, int) {
    return std::vector<TaskSample>{{candidate == 2 ? 0.001 : 0.002},
                                   {candidate == 3 ? 0.001 : 0.002},
                                   {candidate == 0 ? 0.001 : 0.002}};
  });
  EXPECT_THAT(winners, ElementsAre(2, 3, 0));
  EXPECT_LE(simulation.order.size(), 23U);
  EXPECT_THAT(std::span(simulation.order).first(3), testing::Each(0U));
  EXPECT_TRUE(simulation.has_compared);
}

TEST(Trials, NeitherANarrowLeadNorOneLuckyLaunchWins) {
  bool was_lucky = false;
  const auto winners = Simulation().run(1, [&](std::size_t candidate, int) {
    if (candidate == 2 && !std::exchange(was_lucky, true)) return one_task(0.1);
    return one_task(candidate == 1 ? 0.99 : 1);
  });
  EXPECT_THAT(winners, ElementsAre(0));
}

TEST(Trials, AClearLoserRunsOnceIfLaunchesAreLongAndTwiceIfTheyAreShort) {
  for (const auto& [milliseconds, turns] : {std::pair(10.0, 1), std::pair(1.0, 2)}) {
    Simulation simulation;
    simulation.run(1, [&, usual = milliseconds](std::size_t candidate, int) {
      return one_task(candidate == 2 ? 2 * usual : usual);
    });
    EXPECT_EQ(std::ranges::count(simulation.order, 2U), turns);
  }
}

TEST(Trials, SizesInACycleAreComparedWithTheirLike) {
  const auto winners = Simulation().run(1, [](std::size_t candidate, int launch) {
    const double size = 1 << (3 * (launch % 4));
    // Candidate 1 is the best by far on small launches, which hardly matter.
    const double rate = candidate == 1 ? (size < 100 ? 0.2 : 1.1) : candidate == 3 ? 0.8 : 1;
    return one_task(0.01 * rate * size, size);
  });
  EXPECT_THAT(winners, ElementsAre(3));
}

TEST(Trials, SizesThatNeverRepeatEndWithTheDefault) {
  Simulation simulation;
  double size = 1;
  const auto winners = simulation.run(1, [&](std::size_t, int) { return one_task(1, size *= 2); });
  EXPECT_THAT(winners, ElementsAre(0));
  EXPECT_EQ(simulation.order.size(), Trials::kMostLaunches);
}

TEST(Trials, TinyLaunchesCompileNothing) {
  Simulation simulation;
  simulation.run(1, [](std::size_t, int launch) { return one_task(launch == 1 ? 5 : 0.002); });
  EXPECT_THAT(simulation.compiled, ElementsAre(0));
  EXPECT_EQ(simulation.order.size(), 16U);
  EXPECT_FALSE(simulation.has_compared);
}

TEST(Trials, CompilesStayInTheBudget) {
  const auto timing = [](std::size_t, int) { return one_task(1); };
  Simulation slow{.compile_seconds = 0.4};
  slow.run(1, timing);
  EXPECT_EQ(slow.compiled.size(), 3U);
  Simulation too_slow{.compile_seconds = 3};
  too_slow.run(1, timing);
  EXPECT_THAT(too_slow.compiled, ElementsAre(0));
}

TEST(Trials, SlowCandidatesUseUpTheBudget) {
  Simulation simulation;
  const auto winners = simulation.run(
      1, [](std::size_t candidate, int) { return one_task(candidate == 0 ? 3000 : 4200); });
  EXPECT_THAT(winners, ElementsAre(0));
  EXPECT_EQ(std::ssize(simulation.order) - std::ranges::count(simulation.order, 0U), 2);
}

TEST(Trials, ACandidateThatChangesNothingNeverRuns) {
  Simulation simulation{.same = {1, 3}};
  simulation.run(1, [](std::size_t, int) { return one_task(1); });
  EXPECT_THAT(std::set(simulation.order.begin(), simulation.order.end()), ElementsAre(0, 2));
}

}  // namespace
}  // namespace taichi_like::detail
