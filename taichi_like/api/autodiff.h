// Automatic differentiation of the kernels that a function launches. Give the parameters and the
// loss a derivative with with_grad() or with_dual(); intermediate fields get hidden ones.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "taichi_like/api/arrays.h"
#include "taichi_like/api/field.h"

namespace taichi_like {

struct TapeOptions {
  bool clear_gradients = true;  // first zero the gradients of the context's fields and ndarrays
  bool validation = false;      // has no effect, because the tape restores overwritten values
  std::optional<std::size_t>
      memory_bytes{};  // the budget for overwritten values; the default depends on the memory cap
};

namespace detail::api {

TAICHI_LIKE_API void run_tape(const Storage& loss, Callback body, TapeOptions options, Where where);
TAICHI_LIKE_API void run_forward_mode(Callback body, Where where);
// An empty `backward` means no derivative in either mode.
TAICHI_LIKE_API void run_replaced(Callback forward, std::function<void()> backward);
TAICHI_LIKE_API void stop_gradient(Node grid);

}  // namespace detail::api

// Zeroes the loss and calls `body`. Then runs the adjoints of the kernels that this thread launched
// meanwhile, from the last to the first, which leaves the loss's gradient in each grad(). The
// fields end with the values that `body` left. A View that a kernel writes must outlive `body`.
template <std::floating_point T, class Body>
void tape(const detail::api::HostAccess<T, 0>& loss, Body body, TapeOptions options = {},
          detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  run_tape(Access::storage(loss), Callback([&] { body(); }), options, where);
}

// Calls `body`, whose kernels also compute the dual() of each field that they write. The existing
// duals are the seed, so first clear them all and set those of the parameter.
template <class Body>
void forward_mode(Body body, detail::api::Where where = detail::api::Where::current()) {
  detail::api::run_forward_mode(detail::api::Callback([&] { body(); }), where);
}

// Calls `forward`. A tape calls a copy of `backward` in place of the adjoints of its kernels.
template <class Forward, class Backward>
void grad_replaced(Forward forward, Backward backward) {
  detail::api::run_replaced(detail::api::Callback([&] { forward(); }), std::move(backward));
}

// Calls `body`, whose kernels are not differentiated.
template <class Body>
void no_grad(Body body) {
  detail::api::run_replaced(detail::api::Callback([&] { body(); }), {});
}

// In a kernel: what the enclosing block reads from this field or array counts as constant.
template <class Grid, class T, int Rank>
void stop_grad(const detail::api::KernelAccess<Grid, T, Rank>& grid,
               detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::stop_gradient(detail::api::Access::grid(static_cast<const Grid&>(grid)));
}

}  // namespace taichi_like
