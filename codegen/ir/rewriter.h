// The base of every pass: it reads one module and writes another through a builder.
#pragma once

#include <map>
#include <optional>
#include <utility>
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
  // Writes into a module that is still being built, and so cannot run().
  Rewriter(const Module& input, Builder& output);

  // Called for each instruction that is neither ambient nor a marker.
  virtual void rewrite(Id id) { copy(id); }
  virtual void rewrite_range(Range range);
  // What a source location, and a message's number, become in the output.
  virtual Location map_location(Location location) { return location; }
  virtual std::uint32_t map_message(std::uint32_t message) { return message; }
  // Sets the location and calls rewrite(), if the instruction is one that it takes.
  void visit(Id id);
  // Writes the instruction as it is, rewriting its regions.
  void copy(Id id);
  // The same for an access, but to another buffer or with another strategy.
  void copy_access(Id id, BufferId buffer, Strategy strategy);

  // The same for a Call, which also passes the output values `extra`, and gets as many back.
  Values copy_call(Id id, Ids extra = {});
  // The types of a Call's results.
  std::vector<Type> result_types(Id call) const;

  // The output value that stands for an input value.
  Id map(Id id);
  Values map(Ids ids);
  void bind(Id id, Id output) { mapped_[id] = output; }
  // The same, giving the earlier binding, or kNoId.
  Id rebind(Id id, Id output) { return std::exchange(mapped_[id], output); }
  void bind_results(Id id, Ids outputs);
  // Binds a loop to the output loop, and its first `count` arguments to that one's.
  void bind_arguments(Id loop, Id output, std::size_t count);
  // Rewrites a region and gives what it yields.
  Values rewrite_region(Range region);

 private:
  std::optional<Builder> own_output_;

 protected:
  const Module& in;
  Builder& out;

 private:
  void find_hoisted_locals();
  bool is_hoisted(Id id) const;
  void copy_if(Id id);
  void copy_loop(Id id);
  void copy_function(Id id);
  Id copy_pure(Id id);

  std::vector<Id> mapped_;
  std::multimap<Id, Id> hoisted_;  // locals, by the Block that they belong before
};

}  // namespace taichi_like::ir
