// y = a x + y, on the context's arrays and on the program's own.
#include <algorithm>
#include <cmath>
#include <vector>

#include "example.h"

void saxpy_example(const ti::Context& context) {
  const ti::Kernel saxpy(context,
                         [](ti::Expr<float> a, ti::Array<const float> x, ti::Array<float> y) {
                           ti::parallel_for(y, [&](auto i) { y[i] = a * x[i] + y[i]; });
                         });

  const int n = 1 << 20;
  std::vector<float> x(n);
  for (int i = 0; i < n; ++i) x[i] = std::sin(static_cast<float>(i));

  // The CPU works on a std::vector in place. An Ndarray stays on the device between launches.
  const ti::Ndarray<float> y(context, n);
  y.fill(1);
  saxpy(2, x, y);
  saxpy(0.5, y, x);

  const std::vector<float> result = y.to_vector();
  double error = 0;
  for (int i = 0; i < n; ++i) {
    const double sine = std::sin(i);
    error =
        std::max({error, std::abs(result[i] - (2 * sine + 1)), std::abs(x[i] - (2 * sine + 0.5))});
  }
  check("largest error", error, 1e-6);
}

int main(int argc, char** argv) { return run(argc, argv, saxpy_example); }
