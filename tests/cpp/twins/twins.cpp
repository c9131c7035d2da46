// Prints the name and the hash of each kernel that test_twins.py also has in Python.
#include <taichi_like/taichi_like.h>

#include <cstdio>
#include <string_view>

#include "examples/cpp/mpm.h"

namespace ti = taichi_like;
using ti::Array, ti::Expr, ti::Field, ti::Kernel, ti::Var, ti::mat3, ti::vec3;

int main(int argc, char** argv) {
  const bool on_gpu = argc > 1 && std::string_view(argv[1]) == "cuda";
  const ti::Context context({.arch = on_gpu ? ti::Arch::kCuda : ti::Arch::kCpu});
  const auto show = [&](const char* name, const auto& kernel, const auto&... arguments) {
    std::printf("%s %s\n", name, kernel.inspect(arguments...).hash.c_str());
  };
  const Field<float, 2> u(context, {64, 48}), next(context, {64, 48});
  const Field<vec3> x(context, 100), v(context, 100);
  const Field<mat3> m(context, 100);
  const Field<int> steps(context, 100);

  const Kernel saxpy(context,
                     [](const Expr<float>& a, const Array<float>& p, const Array<float>& q) {
                       ti::parallel_for(q, [&](auto i) { q[i] = a * p[i] + q[i]; });
                     });
  show("saxpy", saxpy, 2.0F, ti::Ndarray<float>(context, 8), ti::Ndarray<float>(context, 8));

  show("heat", Kernel(context, [&] {
         ti::parallel_for(ti::ndrange(ti::range(1, 63), ti::range(1, 47)), [&](auto i, auto j) {
           next(i, j) = u(i, j) + 0.24 * (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) -
                                          4 * u(i, j));
         });
       }));

  show("nbody",
       Kernel(context,
              [&](const Expr<float>& dt) {
                ti::parallel_for(x, [&](auto i) {
                  Var<vec3> pull;
                  ti::serial_for(100, [&](auto j) {
                    const auto gap = x[j] - x[i];
                    pull += pow(norm_inv(gap, 0.01), 3) * gap;
                  });
                  v[i] += dt * pull;
                });
              }),
       0.1F);

  show("collatz", Kernel(context, [&] {
         ti::parallel_for(steps, [&](auto i) {
           Var n = i + 1;
           ti::while_([&] { return n != 1; },
                      [&] {
                        ti::if_(steps[i] > 50, [] { ti::break_(); });
                        ti::if_(
                            mod(n, 2) == 0, [&] { n = floor_div(n, 2); }, [&] { n = 3 * n + 1; });
                        steps[i] += 1;
                      });
         });
       }));

  show("energy", Kernel(context, [&] {
         Var total = 0.0F;
         ti::parallel_for(x, [&](auto i) { total += norm_sqr(v[i]) / 2 - x[i][1] * ti::random(); });
         return total;
       }));

  show("strain", Kernel(context, [&] {
         ti::parallel_for(m, [&](auto i) {
           const auto a = x[i], b = v[i];
           const auto [left, sigma, right] = svd(m[i] + outer_product(a, b) + outer_product(b, a));
           m[i] = left * transpose(right) * sigma(0, 0);
         });
       }));

  show("mpm", mpm::Simulation{context, 500, 32}.step);
}
