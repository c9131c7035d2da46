#include "codegen/targets/cpu/jit.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include "codegen/llvm/checked.h"

namespace taichi_like::codegen::cpu {

namespace orc = llvm::orc;

struct Jit::Session {
  orc::ExecutionSession execution{check(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer linker{execution};
  orc::JITDylib& system = execution.createBareJITDylib("system");
  std::size_t objects = 0;
};

Jit::Jit() : session_(std::make_unique<Session>()) {
  session_->execution.setErrorReporter(
      [](llvm::Error error) { llvm::consumeError(std::move(error)); });
  // libgcc has the conversions of f16 that a CPU may lack. Only the vector library is optional.
  for (const char* name : {"libm.so.6", "libc.so.6", "libgcc_s.so.1", kVectorMathLibrary}) {
    void* handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) continue;
    session_->system.addGenerator(std::make_unique<orc::DynamicLibrarySearchGenerator>(
        llvm::sys::DynamicLibrary(handle), '\0'));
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
