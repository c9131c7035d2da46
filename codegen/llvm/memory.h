// Emits loads and stores: uniform, contiguous across lanes, or with a separate row for each lane.
#pragma once

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen {

// A run of consecutive scalars in a flat buffer, at an offset that may vary between lanes. All
// values are passed in their memory representation.
class Place {
 public:
  // The places of an access: one, or one for each component if those are not adjacent.
  static std::vector<Place> of(Emission& e, ir::Id access);

  ir::BufferId buffer() const { return buffer_; }
  ir::Id offset() const { return offset_; }
  // The range of the access' components that it covers.
  int first() const { return first_; }
  int count() const { return count_; }
  Place part(int first, int count) const;

  bool is_uniform() const { return stride_ == 0; }
  // Whether no two lanes share a scalar.
  bool lanes_are_disjoint() const { return stride_ && std::abs(*stride_) >= count_; }
  // The known alignment of a uniform address.
  llvm::Align alignment() const;

  // The address in lane 0. The offset must have a constant stride.
  Value* address() const;
  // The address for another value of the offset.
  Value* address_at(Value* offset) const;
  // The address in one lane, whose number may be a run-time value.
  Value* address_in(Value* lane) const;
  // The address in each lane. Lanes that are dead under `mask` get some valid address.
  ValueList lane_addresses(Value* mask) const;

  Value* displaced(Value* address, std::int64_t scalars) const;

  // Returns scalars if the place is uniform, and vectors otherwise.
  ValueList load() const;
  void store_scalars(const ValueList& values) const;
  void store_vectors(const ValueList& values) const;

  Value* load_row(Value* address, int length) const;
  void store_row(Value* address, Value* row) const;
  // The values that the access writes, as scalars or as vectors.
  ValueList operands(bool as_scalars) const;

 private:
  Place(Emission& e, ir::Id access);

  bool is_dense() const;
  bool ignores_mask() const;
  bool masks_cheaply() const;
  Value* widened_mask() const;
  ValueList load_scalars() const;
  ValueList load_dense(Value* mask) const;
  ValueList load_rows() const;
  ValueList load_scattered() const;
  bool gathers() const;
  Value* address_vector() const;
  Value* gather() const;
  ValueList load_nearly_consecutive() const;
  ValueList access_each_lane(const ValueList& stored) const;
  void store_span(Value* span) const;
  void store_dense(const ValueList& values, Value* mask) const;
  void store_rows(const ValueList& values) const;

  Emission* e_;
  ir::Id access_;
  ir::BufferId buffer_;
  llvm::Type* type_;
  ir::Id offset_;
  std::optional<std::int64_t> stride_;
  std::int64_t displacement_;
  int first_ = 0;
  int count_;
};

void emit_load(Emission& e, ir::Id id);
void emit_store(Emission& e, ir::Id id);
// Emits a Local that lives in memory, or a Get or Set of one.
void emit_local(Emission& e, ir::Id id);

}  // namespace taichi_like::codegen
