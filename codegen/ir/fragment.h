// A piece of a kernel that is being built, which can be written again with other inputs. That is
// far quicker than having the front end translate it again.
#pragma once

#include <optional>

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

class Fragment {
 public:
  // The instructions of `range`, which hold whole regions and were written for a call at `origin`.
  // Nothing unless they are self-contained (see inliner.h) and hold no function and no call.
  static std::optional<Fragment> cut(const Module& module, Range range, Ids inputs, Ids outputs,
                                     Location origin);

  // Writes them for a call at the builder's location, and returns the outputs.
  Values replay(Builder& kernel, Ids inputs) const;

 private:
  class Replay;

  Module code_;  // with no signature: it uses the kernel's
  Values inputs_;
  Values outputs_;
  Location origin_;
};

}  // namespace taichi_like::ir
