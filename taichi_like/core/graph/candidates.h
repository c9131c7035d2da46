// Finds the launches that could be fused with their neighbours, and describes them for that.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codegen/fusion/outline.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {

namespace fusion = codegen::fusion;

// How a kernel uses one view's memory.
struct ViewUse {
  std::uint64_t layout = 0;  // a hash, equal for views of the same shape and strides
  std::int64_t bytes = 0;    // from its first scalar to its last
  // It touches only the first `record` bytes of each `pitch`, so other fields may lie between.
  std::int64_t record = 0;
  std::int64_t pitch = 0;
  // A hash of the indices, if each iteration of the only loop uses one element of its own; or 0.
  std::uint64_t own_element = 0;
};

// An outline, with what can be tested of it at every launch.
struct Fusible {
  explicit Fusible(fusion::Outline code);

  // A launch's words are its params, and then the address of each view.
  std::size_t param_count() const { return outline.module.signature.params.size(); }
  const std::string& name() const { return outline.module.signature.name; }

  const fusion::Outline outline;
  const std::uint64_t id;  // never used again
  std::vector<ViewUse> uses;
  std::uint64_t bounds = 0;     // a hash of those of its loop, if it has exactly one; or 0
  std::int64_t iterations = 0;  // of its longest loop
  bool is_stencil = false;      // a loop of 2 or 3 axes reads beyond its own element
  double bytes = 0;             // of all its views

  // Its last launch in a batch was part of a block of sweeps, so the next is worth holding for one.
  mutable std::atomic<bool> was_blocked = false;
};

// One launch of a Fusible.
struct Candidate {
  const Fusible* kernel = nullptr;
  std::span<const abi::Word> words;
  const std::shared_ptr<const void>* owner = nullptr;  // of `kernel`

  explicit Candidate(const runtime::LaunchNote& note)
      : kernel(static_cast<const Fusible*>(note.kernel.get())),
        words(note.words),
        owner(&note.kernel) {}
  std::span<const abi::Word> params() const { return words.first(kernel->param_count()); }
  runtime::Address address(std::size_t view) const { return words[kernel->param_count() + view]; }
};

// A quick guess at the length of a launch's longest loop: the most elements in any of its buffers.
std::int64_t most_iterations(const Variant& variant, std::span<const ArrayView> arrays);

// The outlines of one specialisation of a kernel. Needs the launch mutex.
class Candidates {
 public:
  struct Source {
    Executor& executor;
    const ir::Module& module;
    const codegen::CompileOptions& options;
    const Variant& variant;
  };

  // Fills in the note's kernel and words. Its kernel is null if the launch cannot be fused.
  runtime::LaunchNote& describe(const Source& source, std::span<const abi::Word> arguments,
                                std::span<const ArrayView> arrays);
  // Why the last launch cannot be fused. It follows the kernel's name in a sentence.
  const std::string& obstacle() const { return obstacle_; }
  // Counts a launch, and says whether there have been enough to pay for an outline.
  bool is_worth_describing(const Variant& variant, std::span<const ArrayView> arrays);

 private:
  struct Known {
    std::shared_ptr<const Fusible> kernel;
    std::vector<std::int64_t> arrays;  // their shapes, and whether each is padded
  };

  const Known& find(const Source& source, std::span<const abi::Word> params,
                    std::span<const ArrayView> arrays);
  bool add_addresses(const Fusible& kernel, const Variant& variant,
                     std::span<const abi::Word> arguments);

  std::vector<Known> known_;
  std::vector<std::int64_t> arrays_;
  bool is_hopeless_ = false;
  std::string obstacle_;
  std::int64_t work_ = 0;
  runtime::LaunchNote note_;
};

}  // namespace taichi_like::detail
