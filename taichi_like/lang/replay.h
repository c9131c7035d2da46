// Lets a front end translate an inlined func once for each kind of call. It records the IR of the
// first call, and replays that for later ones whose arguments differ only in run-time values. The
// front end must know that its own state would give the same code; this checks the builder's.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/ir/fragment.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::detail {

// What the code of a func can depend on in one of its variables.
struct ParameterKind {
  ir::Type type = ir::Type::Void;
  Shape shape;
  bool is_untyped = false;

  bool operator==(const ParameterKind&) const = default;
};

// The kinds of a call's parameters, if a replay could stand for that call here: each must be a
// whole variable of its own, which only this thread can reach.
std::optional<std::vector<ParameterKind>> kinds_for_replay(KernelBuilder& kernel,
                                                           std::span<const Place> parameters);

class RecordedCall {
 public:
  // Begins at the start of the func's body.
  RecordedCall(KernelBuilder& kernel, std::span<const Place> parameters);
  // False if the body did anything but add instructions, so that it cannot be replayed.
  bool end(KernelBuilder& kernel, std::vector<Value> results);

  // Gives the results; nothing, and adds nothing, if the code uses other values of its caller.
  std::optional<std::vector<Value>> replay(KernelBuilder& kernel,
                                           std::span<const Place> parameters);

 private:
  ir::Values inputs_;
  ir::Location origin_;
  ir::Range range_;
  std::size_t side_effects_;
  std::size_t first_declaration_;
  std::size_t end_declaration_ = 0;
  std::vector<Value> results_;
  bool is_cut_ = false;  // only at the first replay, since most calls are never repeated
  std::optional<ir::Fragment> fragment_;
};

}  // namespace taichi_like::detail
