// From a lowered module to machine code. This header includes no LLVM.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/module.h"
#include "codegen/launch_plan.h"
#include "codegen/target.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen {

// What a person reads to see what became of a kernel.
struct Listing {
  std::string llvm_ir;   // optimised
  std::string assembly;  // x86 or PTX
};

// Not thread-safe.
class Backend {
 public:
  explicit Backend(Target target);
  ~Backend();
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  const Target& target() const { return target_; }

  // An ELF object, or PTX text, with one symbol for each task.
  std::string compile(const ir::Module& module, const LaunchPlan& plan);
  Listing list(const ir::Module& module, const LaunchPlan& plan);

 private:
  class Machine;

  Target target_;
  std::unique_ptr<Machine> machine_;
};

// Whether this PTX has a task so long that it was cut into a chain of functions.
bool is_in_pieces(std::string_view ptx);

// Links CPU code into the process. Not thread-safe.
class Jit {
 public:
  // The tasks can run while `library` lives, which must end before the Jit does.
  struct Loaded {
    std::vector<abi::CpuTask> tasks;
    std::shared_ptr<void> library;
  };

  Jit();
  ~Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;

  // Links an object from Backend::compile.
  Loaded load(const std::string& object, const std::vector<std::string>& symbols);

 private:
  struct Session;

  std::unique_ptr<Session> session_;
};

// A collision-resistant hash, in kDigestLength hexadecimal digits.
inline constexpr std::size_t kDigestLength = 40;
std::string digest(std::string_view bytes);

// The version of LLVM that is linked in.
std::string llvm_version();

}  // namespace taichi_like::codegen
