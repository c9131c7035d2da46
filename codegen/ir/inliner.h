// A front end translates a function once, at its first call, and writes a Call for each later one.
// The passes that take such calls copy the callee's code to them, through this class.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codegen/ir/rewriter.h"

namespace taichi_like::ir {

// The values from before `range` that its code and `outputs` use, in order, if it is
// self-contained; else nothing. Self-contained code uses only `inputs` and pure functions of
// ambient values, and calls no function around it. So it can run anywhere.
std::optional<Values> imports_of(const Module& module, Range range, Ids inputs = {},
                                 Ids outputs = {});

// The instructions of a Function from its parameters to its Yield.
inline Range whole_body(const Module& module, Id function) {
  return {function, module[function].ref + 1};
}

class Inliner : public Rewriter {
 protected:
  using Rewriter::Rewriter;

  // Inlines a later call, and copies anything else.
  void rewrite(Id id) override;
  // Writes a self-contained Function's body for a call at `site`, and returns its results.
  Values inline_function(Id function, Ids arguments, Location site);

  // Between these two, code that was translated for a call at `origin` gets frames and messages of
  // its own, as if it were called at `site`.
  void begin_relocation(Location origin, Location site);
  void end_relocation() { relocations_.pop_back(); }

  // The copy in the output of an instruction of the input.
  Location location_of(Id id) { return map_location(in[id].location); }
  // The later calls that are being inlined, the outermost first.
  const Values& open_calls() const { return open_calls_; }

 private:
  struct Relocation {
    std::uint32_t caller_frame;
    Location site;
    std::map<std::uint32_t, std::uint32_t> frames;
    std::map<std::uint32_t, std::uint32_t> messages;
  };

  Location map_location(Location location) final;
  std::uint32_t map_message(std::uint32_t message) final;

  std::vector<Relocation> relocations_;
  Values open_calls_;
  std::map<Id, Values> imports_;  // by function
};

}  // namespace taichi_like::ir
