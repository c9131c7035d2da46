#include <fmt/format.h>

#include "taichi_like/api/errors.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/api/storage.h"

namespace taichi_like::detail::api {

void refuse_number(long double number, Kind element, Where where) {
  throw ArgumentError(
      fmt::format("{}: {} does not fit in {}: use an element type that holds it, or clamp it",
                  describe(where), number, ir::name(static_cast<ir::Type>(element.type))));
}

}  // namespace taichi_like::detail::api
