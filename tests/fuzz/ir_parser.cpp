// Any text gives a ParseError or a module, and a module's own text parses again.
#include <cstddef>
#include <cstdint>
#include <optional>

#include "codegen/errors.h"
#include "codegen/ir/parser.h"
#include "codegen/ir/printer.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace ir = taichi_like::ir;
  std::optional<ir::Module> module;
  try {
    module = ir::parse({reinterpret_cast<const char*>(data), size});
  } catch (const ir::ParseError&) {
    return 0;
  } catch (const taichi_like::codegen::CompileError&) {
    return 0;
  }
  ir::parse(ir::print(*module));
  return 0;
}
