// Finds the shape from which a string was let go, given only what two pickups heard afterwards.
#include <cmath>
#include <vector>

#include "example.h"

constexpr int kPoints = 96;
constexpr int kSteps = 400;
constexpr int kRounds = 150;
constexpr int kPickups = 2;
constexpr float kCourantSquared = 0.5F;
constexpr float kRate = 0.12F;
constexpr float kMomentum = 0.8F;

// Prints a bar that fills as the rounds go by, on one line.
void show_progress(int round, float loss) {
  constexpr int kWidth = 30;
  const int filled = kWidth * round / kRounds;
  std::printf("\r  [%s%s] round %3d, loss %.2e", std::string(filled, '#').c_str(),
              std::string(kWidth - filled, ' ').c_str(), round, loss);
  std::fflush(stdout);
}

// Prints the losses from left to right, on a logarithmic scale.
void plot(const std::vector<float>& losses) {
  constexpr int kRoundsPerColumn = 3;
  std::printf("\n");
  const int top = static_cast<int>(std::ceil(std::log10(losses.front())));
  for (int decade = top; decade >= std::floor(std::log10(losses.back())); --decade) {
    std::printf("  1e%+03d |", decade);
    for (std::size_t round = 0; round < losses.size(); round += kRoundsPerColumn) {
      std::putchar(std::lround(std::log10(losses[round])) == decade ? '*' : ' ');
    }
    std::printf("\n");
  }
}

void wave_example(const ti::Context& context) {
  // Every step has a row of its own, since the backward pass reads them all again.
  const auto height = ti::Field<float, 2>(context, {kSteps + 1, kPoints}).with_grad();
  const auto shape = ti::Field<float>(context, kPoints).with_grad();
  const auto loss = ti::Field<float, 0>(context).with_grad();
  const ti::Field<float, 2> heard(context, {kSteps + 1, kPickups});
  const ti::Field<float> velocity(context, kPoints);
  const auto inside = [] { return ti::range(1, kPoints - 1); };
  const auto pickup = [](auto k) { return 13 + 46 * k; };

  const ti::Kernel let_go(context, [&] {
    ti::parallel_for(inside(), [&](auto i) {
      height(0, i) = shape[i];
      height(1, i) = shape[i];
    });
  });
  const ti::Kernel advance(context, [&](const ti::Expr<int>& t) {
    ti::parallel_for(inside(), [&](auto i) {
      const auto bend = height(t, i - 1) - 2 * height(t, i) + height(t, i + 1);
      height(t + 1, i) = 2 * height(t, i) - height(t - 1, i) + kCourantSquared * bend;
    });
  });
  const ti::Kernel listen(context, [&] {
    ti::parallel_for(heard, [&](auto t, auto k) { heard(t, k) = height(t, pickup(k)); });
  });
  const ti::Kernel compare(context, [&] {
    ti::parallel_for(heard, [&](auto t, auto k) {
      const auto miss = height(t, pickup(k)) - heard(t, k);
      loss() += miss * miss / 2;
    });
  });
  const ti::Kernel descend(context, [&] {
    ti::parallel_for(inside(), [&](auto i) {
      velocity[i] = kMomentum * velocity[i] - kRate * shape.grad()[i];
      shape[i] += velocity[i];
    });
  });
  const auto simulate = [&] {
    let_go();
    for (int t = 1; t < kSteps; ++t) advance(t);
  };

  std::vector<float> truth(kPoints);
  for (int i = 1; i < kPoints - 1; ++i) {
    const auto bump = [&](double at, double width) {
      return std::exp(-std::pow((i - at) / width, 2));
    };
    truth[i] = static_cast<float>(bump(30, 6) - (0.6 * bump(70, 4)));
  }
  shape.copy_from(truth);
  simulate();
  listen();
  shape.fill(0);

  std::vector<float> losses;
  for (int round = 1; round <= kRounds; ++round) {
    ti::tape(loss, [&] {
      simulate();
      compare();
    });
    descend();
    losses.push_back(loss.get());
    if (round % (kRounds / 10) == 0) show_progress(round, losses.back());
  }
  plot(losses);

  float error = 0;
  const std::vector<float> found = shape.to_vector();
  for (int i = 0; i < kPoints; ++i) error = std::max(error, std::abs(found[i] - truth[i]));
  check("largest error of the shape", error, 0.01);
}

int main(int argc, char** argv) { return run(argc, argv, wave_example); }
