// Connects launches and host writes to this thread's tape() or forward_mode().
#pragma once

#include <memory>

#include "taichi_like/core/field.h"

namespace taichi_like::detail::api {

// Whether this thread is inside one, and not inside a no_grad() or a replaced gradient.
bool is_differentiated();
// Call this before each launch or write. Throws std::invalid_argument if a tape is open on another
// context.
void observe(const std::shared_ptr<detail::Context>& context);
// Throws std::invalid_argument if a derivative would have to pass to another context.
void forbid_differentiated_copy(const Field& source);

}  // namespace taichi_like::detail::api
