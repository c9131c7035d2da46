// The code of one kernel for each kind of arguments that it has been launched with.
#pragma once

#include <cstdint>
#include <future>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "taichi_like/core/graph/candidates.h"
#include "taichi_like/core/launch/autotuner.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {

// What runs for one kind of arguments: whichever variant the autotuner picks.
class Specialisation {
 public:
  // Compiles, with no lock. The module and the fields must outlive this.
  Specialisation(Executor& executor, const ir::Module& module, std::span<const FieldBinding> fields,
                 codegen::CompileOptions options, TuningScope scope, bool wants_code);

  const codegen::CompileOptions& options() const { return options_; }
  // The variant that runs, or that will once autotuning has ended.
  const Variant& current() const { return tuner_.chosen(); }
  Autotuner& tuner() { return tuner_; }
  const Autotuner& tuner() const { return tuner_; }
  Candidates& candidates() { return candidates_; }

 private:
  codegen::CompileOptions options_;
  Autotuner tuner_;
  Candidates candidates_;
};

// Everything here needs the launch mutex.
class Specialisations {
 public:
  // What a kernel's specialisations are made from. It must outlive them, and not change.
  struct Source {
    Context& context;
    const ir::Module& module;
    std::span<const FieldBinding> fields;
    std::span<const ArrayParameter> parameters;
    std::size_t hidden_arrays = 0;  // the last parameters, which are the runtime's own memory
    bool is_rewritten =
        false;  // for sparse layouts or exact sums: it has its checks, and no tuning
  };

  explicit Specialisations(const Source& source) : source_(source) {}

  bool empty() const { return compiled_.empty(); }
  // The one that suits these arguments, or null. With no params, any of them is taken to suit.
  Specialisation* find(std::span<const abi::Word> params, std::span<const ArrayView> arrays) const;
  // What to compile if the lookup returns null.
  codegen::CompileOptions options_for(std::span<const abi::Word> params,
                                      std::span<const ArrayView> arrays) const;

  // Compiles with these options, or waits for a thread that is compiling for the same arrays. Look
  // again afterwards. With `may_unlock`, other threads go on launching meanwhile, so anything may
  // have changed. Throws ContextClosedError if the context has closed.
  void add(codegen::CompileOptions options, bool may_unlock);
  // One with no machine code, for `inspect`.
  std::unique_ptr<Specialisation> lower_only(codegen::CompileOptions options) const;

 private:
  // A compile under way.
  struct Pending {
    std::vector<codegen::ArrayTraits> arrays;
    std::uint32_t fork_generation;  // a child does not have its parent's compiling thread
    std::shared_future<std::shared_ptr<Specialisation>> result;
  };

  void classify(std::span<const ArrayView> arrays, std::span<codegen::ArrayTraits> traits) const;
  TuningScope tuning_scope() const;

  Source source_;
  std::vector<std::shared_ptr<Specialisation>> compiled_;
  std::list<Pending> pending_;
};

}  // namespace taichi_like::detail
