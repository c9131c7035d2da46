#include "codegen/ir/refusal.h"

#include <fmt/format.h>

#include "codegen/errors.h"

namespace taichi_like::ir {

void refuse(const Signature& signature, Location location, std::string_view predicate) {
  const std::string place = describe(signature, location);
  throw codegen::CompileError(fmt::format("{}{}kernel `{}` {}", place, place.empty() ? "" : ": ",
                                          signature.name, predicate));
}

}  // namespace taichi_like::ir
