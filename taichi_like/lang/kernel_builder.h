// The state of one kernel while a front end builds it: its IR, fields, scopes and warnings.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/ir/builder.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/kernel.h"
#include "taichi_like/core/launch/schedule.h"
#include "taichi_like/lang/known_values.h"
#include "taichi_like/lang/value.h"
#include "taichi_like/lang/variable_types.h"

namespace taichi_like::detail {

// A field or an array argument, as the kernel sees it.
struct Grid {
  ir::BufferId buffer = 0;
  Shape element;
  bool clamps = false;  // an index out of range means the nearest one in range
};

// Legal code that probably does not do what its author meant.
struct Warning {
  ir::Location location;
  std::string text;
};

class KernelBuilder {
 public:
  KernelBuilder(std::shared_ptr<Context> context, std::string name);

  ir::Builder& ir() { return ir_; }
  const std::shared_ptr<Context>& context() const { return context_; }
  ir::Type default_float() const { return default_float_; }
  ir::Type default_integer() const { return default_integer_; }
  // Whether assertions run.
  bool debug() const { return debug_; }
  bool checks_bounds() const { return checks_bounds_; }
  bool fast_math() const { return fast_math_; }

  // Constants.
  Value integer(ir::Type type, std::int64_t value) {
    return Value::scalar(type, ir_.integer(type, value));
  }
  // Flushes a denormal f32 to zero, as a kernel's arithmetic does.
  Value real(ir::Type type, double value);

  // A value's constant, if it follows from constants. Always empty inside a branch or a loop.
  std::optional<ir::Constant> known(ir::Id value) {
    // Once top-level code may repeat, a variable's last assignment no longer tells its value.
    if (!marks_.empty() && ir_.at_top_level()) return ir_.module().constant(value);
    return ir_.at_top_level() ? known_values_.of(ir_.module(), value) : std::nullopt;
  }

  VariableTypes& variable_types() { return variable_types_; }
  // Whether this local was declared outside the open parallel loop, whose iterations then share it.
  bool is_shared(ir::Id local);

  // Maps each index of a loop over a field with an offset to that offset. See cell_index().
  std::unordered_map<ir::Id, std::int64_t>& index_origins() { return index_origins_; }

  // Declares the next parameters, one for each entry.
  Value add_parameter(ir::Type type, Shape shape);
  // Declares the next array argument. `large` allows extents past 2^31.
  Grid add_array(ir::Type type, std::uint32_t rank, Shape element, bool large, std::string name);
  // The buffer for a field. It is added on first use, and shared by later ones.
  Grid use_field(const std::shared_ptr<Field>& field, const std::string& name);

  // The storage that a field's buffer is bound to. Null for an array.
  const FieldBinding* binding_of(ir::BufferId buffer) const;

  // Sets the source text of the current line, for debug mode's reports. Optional.
  void quote_source(std::string text) { quoted_source_ = std::move(text); }
  const std::string& quoted_source() const { return quoted_source_; }

  void warn(std::string text) { warnings_.push_back({ir_.location(), std::move(text)}); }
  const std::vector<Warning>& warnings() const { return warnings_; }

  // Each body of a run-time branch or loop is a numbered region, so that a front end can refuse a
  // value that is used after its region has closed.
  std::uint32_t region() const { return open_regions_.back(); }
  bool is_open(std::uint32_t region) const { return scopes_[region].end == ir::kNoId; }
  void enter_region();
  void leave_region();

  // A scope is a region, or a branch that was chosen at compile time.
  void enter_scope();
  void leave_scope();
  // Stops derivatives through all of the current scope's loads of this buffer, earlier ones too.
  void stop_gradient(ir::BufferId buffer) { stops_.emplace_back(buffer, open_scopes_.back()); }

  // Ends a segment of the kernel, at the top level. `repeats` is the u1 for the end of a loop.
  void mark(Mark kind, ir::Id repeats = ir::kNoId);

  // Returns the finished kernel. The builder must not be used afterwards.
  std::shared_ptr<Kernel> finish();

  // Grows with each change to this builder that writing the same instructions again would not
  // repeat.
  std::size_t count_side_effects() const;

 private:
  std::shared_ptr<Context> context_;
  ir::Builder ir_;
  KnownValues known_values_;
  ir::Type default_float_;
  ir::Type default_integer_;
  bool debug_;
  bool checks_bounds_;
  bool fast_math_;
  VariableTypes variable_types_;
  ir::Id last_parallel_ = 0;  // the latest Parallel, or 0 if there is none
  ir::Id scanned_ = 0;        // how far is_shared() has searched for it
  std::unordered_map<ir::Id, std::int64_t> index_origins_;
  std::unordered_map<std::shared_ptr<Field>, ir::BufferId> buffers_;
  std::vector<FieldBinding> bindings_;
  std::vector<Mark> marks_;
  std::shared_ptr<Field> flag_;  // which each mark stores to
  std::vector<Warning> warnings_;
  std::string quoted_source_;
  std::vector<std::uint32_t> open_regions_{0};
  std::vector<std::uint32_t> open_scopes_{0};
  // The instructions of each; kNoId ends an open one.
  std::vector<ir::Range> scopes_{{0, ir::kNoId}};
  std::vector<std::pair<ir::BufferId, std::uint32_t>> stops_;
};

}  // namespace taichi_like::detail
