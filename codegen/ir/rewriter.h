// The base of every pass: it reads one module and writes another through a builder.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/ir/builder.h"

namespace taichi_like::ir {

// An Id parameter refers to the input module, unless stated otherwise.
class Rewriter {
 public:
  explicit Rewriter(const Module& input);
  virtual ~Rewriter() = default;
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  Module run();

 protected:
  // Appends to a module that is still being built. Such a rewriter must not call run().
  Rewriter(const Module& input, Builder& output);

  // Called for each instruction that is neither ambient nor a marker.
  virtual void rewrite(Id id) { copy(id); }
  virtual void rewrite_range(Range range);
  // Map a source location, a message's number and a loop's lanes to the output.
  virtual Location map_location(Location location) { return location; }
  virtual std::uint32_t map_message(std::uint32_t message) { return message; }
  virtual LoopLanes map_lanes(LoopLanes lanes) { return lanes; }
  // Sets the location and calls rewrite(). Skips ambient values, Nops and hoisted locals.
  void visit(Id id);
  // Copies the instruction to the output, rewriting its regions.
  void copy(Id id);
  // Copies both sides of an If unconditionally, and selects between their values.
  void copy_as_selects(Id id);
  // Copies an access, with another buffer or strategy.
  void copy_access(Id id, BufferId buffer, Strategy strategy);

  // Copies a Call, appending the output values `extra` to its arguments and as many results.
  Values copy_call(Id id, Ids extra = {});
  // The types of a Call's results.
  std::vector<Type> result_types(Id call) const;

  // The output value that an input value is bound to.
  Id map(Id id);
  Values map(Ids ids);
  void bind(Id id, Id output) { mapped_[id] = output; }
  // Like bind(), but returns the previous binding, or kNoId.
  Id rebind(Id id, Id output) { return std::exchange(mapped_[id], output); }
  void bind_results(Id id, Ids outputs);
  // Binds a loop, and its first `count` arguments, to the output loop and its arguments.
  void bind_arguments(Id loop, Id output, std::size_t count);
  // Rewrites a region and returns the values that it yields.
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
  std::multimap<Id, Id> hoisted_;  // locals, by the Block that they are hoisted above
};

}  // namespace taichi_like::ir
