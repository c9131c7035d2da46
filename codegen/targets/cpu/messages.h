// Sends prints and failures to the launch's abi::MessageSink. A call would cost a loop its vector
// registers, so a task keeps its first fault on the stack, and sends it when it ends.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cpu {

class Messages {
 public:
  explicit Messages(Emission& e);

  void post(Emission& e, std::uint32_t message, ValueList words, Value* lane) const;
  // Called at the end of the task.
  void post_kept_fault(Emission& e) const;

 private:
  Value* fault_ = nullptr;  // null if the task checks nothing
};

}  // namespace taichi_like::codegen::cpu
