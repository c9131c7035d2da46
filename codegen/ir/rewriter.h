// The base of every pass: it reads one module and writes another through a builder.
#pragma once

#include <map>
#include <vector>

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

// Members that take an Id take one of the input, unless they say otherwise.
class Rewriter {
 public:
  explicit Rewriter(const Module& input);
  virtual ~Rewriter() = default;
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  Module run();

 protected:
  // Called for each instruction that is neither ambient nor a marker.
  virtual void rewrite(Id id) { copy(id); }
  virtual void rewrite_range(Range range);
  // Sets the location and calls rewrite(), if the instruction is one that it takes.
  void visit(Id id);
  // Writes the instruction as it is, rewriting its regions.
  void copy(Id id);
  // The same for an access, but to another buffer or with another strategy.
  void copy_access(Id id, BufferId buffer, Strategy strategy);

  // The same for a Recurse, which passes and gets back `extra` output values as well.
  Values copy_recursion(Id id, Ids extra = {});

  // The output value that stands for an input value.
  Id map(Id id);
  Values map(Ids ids);
  void bind(Id id, Id output) { mapped_[id] = output; }
  void bind_results(Id id, Ids outputs);
  // Binds a loop to the output loop, and its first `count` arguments to that one's.
  void bind_arguments(Id loop, Id output, std::size_t count);
  // Rewrites a region and gives what it yields.
  Values rewrite_region(Range region);

  const Module& in;
  Builder out;

 private:
  bool is_hoisted(Id id) const;
  void copy_if(Id id);
  void copy_loop(Id id);
  void copy_function(Id id);
  Id copy_pure(Id id);

  std::vector<Id> mapped_;
  std::multimap<Id, Id> hoisted_;  // locals, by the Block that they belong before
};

}  // namespace taichi_like::ir
