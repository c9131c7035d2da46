// Infers the types of "untyped" variables. One that starts as a literal, as in `s = 0`, widens if a
// later use needs that. By then its declaration has been emitted, so the front end builds the
// kernel again, with the types that the previous build wanted.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "codegen/ir/builder.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::detail {

class VariableTypes {
 public:
  // Identifies a variable across builds: its file, its line, and its position within that line.
  using Declaration = std::tuple<std::string, std::uint32_t, std::uint32_t>;
  using Types = std::map<Declaration, ir::Type>;

  VariableTypes(ir::Builder& ir, ir::Type default_float, ir::Type default_integer)
      : ir_(ir), default_float_(default_float), default_integer_(default_integer) {}

  // assume() takes the types that an earlier build wanted. wanted() returns any that this one adds.
  void assume(Types types) { assumed_ = std::move(types); }
  const Types& wanted() const { return wanted_; }

  // Declares a local of `type`, or of the wider assumed type if it is untyped.
  ir::Id declare(ir::Type type, std::uint32_t count, ir::Id block, bool is_untyped);

  bool has_assumptions() const { return !assumed_.empty(); }
  // How many times a variable has been found to need a wider type.
  std::size_t widenings() const { return widenings_; }

  // A replayed call must count its declarations too, so that later ones keep their numbers. It
  // repeats those in [first, end), which were made for a call at `origin`.
  std::size_t declarations() const { return declarations_.size(); }
  void repeat_declarations(std::size_t first, std::size_t end, ir::Location origin);

  bool is_untyped(ir::Id local) const { return untyped_.contains(local); }
  // Whether this is an f32 local that has so far held only weak floats and integers.
  bool is_weak(ir::Id local) const;

  // Call these for each write to a local, before converting the value to the local's type.
  void note_assignment(ir::Id local, const Value& value);
  void note_accumulation(ir::Id local, const Value& value);
  // Call this when the f64 form of a weak float is used: the weak variables that it reads must
  // widen.
  void note_digits(ir::Ids wide);

 private:
  struct Untyped {
    Declaration declaration;
    bool is_weak = false;
    ir::Values wide;  // the f64 forms of the weak floats that were assigned to it
  };

  Declaration count_declaration(ir::Location location);
  void note_value(ir::Id local, const Value& value);
  void want(ir::Id local, ir::Type type);
  bool reads(ir::Id local, ir::Id value) const;
  bool is_sum_with(ir::Id local, ir::Id value) const;
  bool is_product_with(ir::Id local, Term term) const;
  bool is_under_comparison_with(ir::Id local) const;

  ir::Builder& ir_;
  ir::Type default_float_;
  ir::Type default_integer_;
  Types assumed_;
  Types wanted_;
  std::map<std::pair<std::string, std::uint32_t>, std::uint32_t> declared_;
  std::vector<ir::Location> declarations_;
  std::size_t widenings_ = 0;
  std::unordered_map<ir::Id, Untyped> untyped_;
  std::unordered_set<ir::Id> followed_;
};

}  // namespace taichi_like::detail
