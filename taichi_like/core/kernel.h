// A kernel specialisation: IR bound to its fields, compiled on demand for the arrays of a launch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codegen/ir/module.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen::sparse {
enum class Role : std::uint8_t;
}

namespace taichi_like::runtime {
class Allocation;
struct LaunchNote;
}  // namespace taichi_like::runtime

namespace taichi_like::detail {

class Context;
class DerivedKernels;
class Field;
struct FieldDerivatives;
class Schedule;
struct Packing;
class SparseTree;
class Stream;
struct Variant;

// The maximum rank of a field or an array, not counting the axes of its elements.
inline constexpr std::size_t kMaxRank = 12;

// Where the first scalar of a field lies. The kernel keeps the memory alive.
struct FieldBinding {
  std::shared_ptr<runtime::Allocation> memory;
  std::size_t byte_offset = 0;
  std::shared_ptr<FieldDerivatives> derivatives;  // may be attached after the kernel is built
  // A buffer of a sparse layout has no memory of its own: `memory` then holds the tree's counters.
  std::shared_ptr<SparseTree> tree;
  std::uint32_t node = 0;
  codegen::sparse::Role role{};
  // Nor has a quantised field, whose entries lie in the words of other fields.
  std::shared_ptr<const Packing> packing;
};

// An array argument of one launch. The caller has checked its type, rank and element shape.
struct ArrayView {
  void* data = nullptr;  // the scalar at index zero, aligned to its size
  bool on_host = true;   // a CUDA launch copies host memory to the device, and back if it writes
  bool padded = false;   // the memory came from Device::allocate
  std::array<std::int64_t, kMaxRank> shape;    // only `rank` entries are read
  std::array<std::int64_t, kMaxRank> strides;  // in scalars; may be negative or zero
  std::int64_t row_stride = 0;                 // within a vector or matrix element
  std::int64_t column_stride = 0;              // within a matrix element
  const Field* owner = nullptr;                // set for an ndarray

  // For a tape or forward mode.
  const ArrayView* gradient = nullptr;
  bool is_constant = false;   // no derivative passes through it
  std::uint64_t version = 0;  // changes whenever the host changes the array; 0 if unknown
};

// A failed assert, or a fault such as a write out of range. The text has the user's file and line.
class KernelFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct LoopReport {
  std::string location;  // "file:line"
  int lanes = 1;
  std::string reason;
};

struct Inspection {
  std::string ir;  // after all passes
  std::string llvm_ir;
  std::string assembly;  // the CPU's, or PTX
  std::vector<LoopReport> loops;
  std::string hash;  // see codegen::ir_hash
};

// A launch with every argument filled in except its random key and its scratch memory.
struct PreparedLaunch {
  const Variant* variant = nullptr;
  std::vector<abi::Word> arguments;
  bool draws = false;     // it draws random numbers
  bool is_final = false;  // the autotuner will not replace the variant
};

// With kRepeatable, a value has the same bits in every kernel that computes it: fast math is off,
// and a parallel loop's sums into variables are exact.
enum class Rounding : std::uint8_t { kAsSettings, kRepeatable };

// The targets of float atomic minima and maxima, by position among the fields or the arrays.
struct ExtremumTargets {
  std::vector<std::size_t> fields;
  std::vector<std::size_t> arrays;

  bool empty() const { return fields.empty() && arrays.empty(); }
};

// A quantised field of real numbers that a kernel writes. No derivative can pass through it.
struct QuantisedTarget {
  std::string name;
  std::shared_ptr<FieldDerivatives> derivatives;
};

class Kernel : public std::enable_shared_from_this<Kernel> {
 public:
  // `fields` has an entry for each Field buffer of the module, in order.
  Kernel(std::shared_ptr<Context> context, ir::Module module, std::vector<FieldBinding> fields,
         Rounding rounding = Rounding::kAsSettings);
  ~Kernel();
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  // Makes launches run the schedule's segments in place of the module. Call it before the first.
  void set_schedule(std::unique_ptr<Schedule> schedule);
  bool has_schedule() const;

  // Takes a word for each param and a view for each Array buffer, in order, and fills a word for
  // each result. Safe from any thread, and does not need the GIL. On CUDA it waits only for
  // results, host arrays and unconditional prints, so it may throw an earlier launch's fault. While
  // this thread is capturing, it only records the launch. On a `stream`, it may overlap with the
  // launches of other streams.
  void launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
              std::span<abi::Word> results, Stream* stream = nullptr);
  // Like launch(), but bypasses tapes and forward mode. With an `earlier_key`, it draws the same
  // random numbers as the launch that had this key.
  void run(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
           std::span<abi::Word> results, std::optional<abi::Word> earlier_key = {},
           Stream* stream = nullptr);

  DerivedKernels& derived();

  // Compiles for these arguments without running. Other threads can launch meanwhile, unless the
  // caller holds the launch mutex.
  void compile(std::span<const abi::Word> params, std::span<const ArrayView> arrays);
  // Like compile(), and also fills in the argument block. Needs the launch mutex.
  PreparedLaunch prepare(std::span<const abi::Word> params, std::span<const ArrayView> arrays);

  // A launch as fusion sees it: see graph/candidates.h. Needs the launch mutex.
  struct Description {
    std::shared_ptr<const runtime::LaunchNote> note;
    std::string obstacle;  // a sentence, if the note has no kernel
  };
  Description describe_for_fusion(std::span<const abi::Word> params,
                                  std::span<const ArrayView> arrays);

  // Describes the code that a launch with these arrays would run.
  Inspection inspect(std::span<const ArrayView> arrays) const;

  // Whether it uses memory whose address can change between launches: sparse pools, or exact sums.
  bool has_moving_memory() const;
  // Whether the kernel may write its k-th array.
  bool writes_array(std::size_t k) const;
  // Whether one of its fields lies in this memory.
  bool uses(const runtime::Allocation& memory) const;
  const ExtremumTargets& extremum_targets() const;
  const std::vector<QuantisedTarget>& quantised_targets() const;
  // The constructor's arguments, with words in place of quantised fields.
  const ir::Module& module() const;
  const std::vector<FieldBinding>& fields() const;
  Rounding rounding() const;
  const ir::Signature& signature() const;
  Context& context() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taichi_like::detail
