#include "codegen/targets/cpu/jit.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include "codegen/llvm/checked.h"
#include "codegen/targets/cpu/host.h"

// Declared here, since sleef.h depends on the compiler's target.
extern "C" double Sleef_sin_u10(double);  // NOLINT(readability-identifier-naming)

namespace taichi_like::codegen::cpu {
namespace {

namespace orc = llvm::orc;

// A wheel carries SLEEF under a name of its own, so it is found by the address of a function.
void* vector_math_library() {
  static void* const library = [] {
    Dl_info found{};
    dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &found);
    return dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }();
  return library;
}

}  // namespace

bool has_vector_math(const std::string& symbol) {
  return dlsym(vector_math_library(), symbol.c_str()) != nullptr;
}

struct Jit::Session {
  orc::ExecutionSession execution{check(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer linker{execution};
  orc::JITDylib& system = execution.createBareJITDylib("system");
  std::size_t objects = 0;
};

Jit::Jit() : session_(std::make_unique<Session>()) {
  session_->execution.setErrorReporter(
      [](llvm::Error error) { llvm::consumeError(std::move(error)); });
  const auto search = [&](void* library) {
    session_->system.addGenerator(std::make_unique<orc::DynamicLibrarySearchGenerator>(
        llvm::sys::DynamicLibrary(library), '\0'));
  };
  for (const char* name : {"libm.so.6", "libc.so.6"}) search(dlopen(name, RTLD_LAZY));
  search(vector_math_library());
  for (const auto [name, address] : host_helpers()) {
    check(session_->system.define(orc::absoluteSymbols(
        {{session_->execution.intern(name),
          {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported}}})));
  }
}

Jit::~Jit() { llvm::consumeError(session_->execution.endSession()); }

Jit::Loaded Jit::load(std::span<const std::string> objects,
                      const std::vector<std::string>& symbols) {
  orc::ExecutionSession& execution = session_->execution;
  orc::JITDylib& library = execution.createBareJITDylib(std::to_string(session_->objects++));
  const auto unload = [&execution](orc::JITDylib* ended) {
    llvm::consumeError(execution.removeJITDylib(*ended));
  };
  Loaded loaded{.library = std::shared_ptr<orc::JITDylib>(&library, unload)};
  library.addToLinkOrder(session_->system);
  for (const std::string& object : objects)
    check(session_->linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (const std::string& symbol : symbols) {
    loaded.tasks.push_back(
        check(execution.lookup({&library}, symbol)).getAddress().toPtr<abi::CpuTask>());
  }
  return loaded;
}

}  // namespace taichi_like::codegen::cpu
