#include "codegen/errors.h"

#include <fmt/format.h>

namespace taichi_like::codegen {

void internal_error(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  throw InternalError(fmt::format(
      "internal compiler error at {}:{}: {}. Please report it with the kernel that caused it.",
      path.substr(path.rfind('/') + 1), where.line(), what));
}

}  // namespace taichi_like::codegen
