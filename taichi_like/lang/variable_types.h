// A variable that starts as a literal, as in `s = 0`, takes a wider type if its later uses need
// one. Those come too late, so a front end builds the kernel again with the types that were wanted.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/ir/builder.h"
#include "taichi_like/lang/value.h"

namespace taichi_like::detail {

class VariableTypes {
 public:
  // A file, a line, and how many variables that line has declared before.
  using Declaration = std::tuple<std::string, std::uint32_t, std::uint32_t>;
  using Types = std::map<Declaration, ir::Type>;

  VariableTypes(ir::Builder& ir, ir::Type default_float, ir::Type default_integer)
      : ir_(ir), default_float_(default_float), default_integer_(default_integer) {}

  // What an earlier build wanted, and what this one wants on top of that.
  void assume(Types types) { assumed_ = std::move(types); }
  const Types& wanted() const { return wanted_; }

  // Makes a local, of `type` or of the wider one that is assumed. Only an untyped one can widen.
  ir::Id declare(ir::Type type, std::uint32_t count, ir::Id block, bool is_untyped);

  // Whether it is an f32 that has been given only weak floats and integers so far.
  bool is_weak(ir::Id local) const;

  // Each comes before the value is converted to the local's type.
  void note_assignment(ir::Id local, const Value& value);
  void note_accumulation(ir::Id local, const Value& value);
  // The f64 form of a weak float is used, so the variables that it reads must keep their digits.
  void note_digits(ir::Ids wide);

 private:
  struct Untyped {
    Declaration declaration;
    bool is_weak = false;
    ir::Values wide;  // of the weak floats that it has been given
  };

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
  std::unordered_map<ir::Id, Untyped> untyped_;
  std::unordered_set<ir::Id> followed_;
};

}  // namespace taichi_like::detail
