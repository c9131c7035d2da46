// Specialises a kernel for the arrays of a launch. An array passed twice becomes one buffer, so
// that later passes see the true dependences and it still runs at full speed.
#include <numeric>

#include "codegen/errors.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class BindArrays : public Rewriter {
 public:
  BindArrays(const Module& module, std::span<const ArrayTraits> arrays)
      : Rewriter(module), canonical_(module.signature.buffers.size()) {
    std::iota(canonical_.begin(), canonical_.end(), 0);
    std::vector<BufferId> seen;
    for (BufferId id = 0; id < canonical_.size(); ++id) {
      Buffer& buffer = out.signature().buffers[id];
      if (buffer.kind != BufferKind::Array) continue;
      ensure(seen.size() < arrays.size(), "each array needs its traits");
      const ArrayTraits& traits = arrays[seen.size()];
      buffer.strided = traits.strided;
      buffer.large = traits.large;
      buffer.padded = traits.padded;
      buffer.aligned = traits.aligned;
      buffer.may_alias = traits.may_alias;
      buffer.uncopyable = traits.uncopyable;
      buffer.short_row = traits.short_row;
      if (traits.same_as >= 0) canonical_[id] = seen.at(traits.same_as);
      seen.push_back(id);
    }
  }

 private:
  void rewrite(Id id) override {
    if (!is_access(in.op(id))) return copy(id);
    copy_access(id, canonical_[in[id].ref], in[id].strategy);
  }

  std::vector<BufferId> canonical_;
};

}  // namespace

Module bind_arrays(const Module& module, std::span<const ArrayTraits> arrays) {
  return BindArrays(module, arrays).run();
}

}  // namespace taichi_like::codegen
