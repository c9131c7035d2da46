#include "codegen/llvm/memory.h"

#include <algorithm>
#include <numeric>

#include "codegen/ir/bounds.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/windows.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kRow = 4;  // the scalars that one lane moves at a time

llvm::Align natural_alignment(llvm::Type* type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

// A power of two that divides the value.
std::int64_t known_multiple(const Module& m, Id value, int depth = 4) {
  if (const auto constant = m.integer(value))
    return std::gcd(*constant % kAlignedBytes, kAlignedBytes);
  const Op op = m.op(value);
  if (depth == 0 || (op != Op::Add && op != Op::Mul)) return 1;
  const std::int64_t a = known_multiple(m, m.operand(value, 0), depth - 1);
  const std::int64_t b = known_multiple(m, m.operand(value, 1), depth - 1);
  return std::gcd(op == Op::Add ? std::gcd(a, b) : a * b, kAlignedBytes);
}

// Whether an offset is a product with a constant that cannot overflow. The layout's own stride
// cannot make a valid index overflow, but a user's factor, as in a hash, can.
bool is_exact_product(const Module& m, Id offset, const Buffer& buffer) {
  if (m.op(offset) != Op::Mul || !m.constant(m.operand(offset, 1))) return false;
  const std::int64_t element = buffer.digits.empty()
                                   ? buffer.components
                                   : std::ranges::min(buffer.digits, {}, &Digit::stride).stride;
  return m.integer(m.operand(offset, 1)) == element || upper_bound(m, offset);
}

bool is_padded(const Buffer& buffer) {
  return buffer.padded && (buffer.kind == BufferKind::Field || buffer.kind == BufferKind::Array);
}

// The stride of an offset in the lanes that no clamp or wrap affects.
std::optional<std::int64_t> stride_inside(const Emission& e, Id value, int depth = 8) {
  if (const auto stride = e.variance.stride(value)) return stride;
  const Op op = e.m.op(value);
  if (depth == 0 || (op != Op::Add && op != Op::Select && op != Op::Min && op != Op::Max))
    return std::nullopt;
  const Ids sides = e.m.operands(value).last(2);
  if (e.variance.is_uniform(sides[0])) return stride_inside(e, sides[1], depth - 1);
  return e.variance.is_uniform(sides[1]) ? stride_inside(e, sides[0], depth - 1) : std::nullopt;
}

}  // namespace

Place::Place(Emission& e, Id access)
    : e_(&e),
      access_(access),
      buffer_(e.m[access].ref),
      type_(e.lanes.memory_type(e.m.type(access))),
      offset_(e.m.operand(access, 0)),
      stride_(e.variance.stride(offset_)),
      displacement_(e.m.integer(e.m.operand(access, 1)).value_or(0)),
      count_(static_cast<int>(e.m[access].count)) {}

std::vector<Place> Place::of(Emission& e, Id access) {
  const Place whole(e, access);
  if (e.m.buffer(whole.buffer_).component_stride == 1) return {whole};
  std::vector<Place> places;
  places.reserve(whole.count_);
  for (int k = 0; k < whole.count_; ++k) places.push_back(whole.part(k, 1));
  return places;
}

Place Place::part(int first, int count) const {
  Place part = *this;
  part.displacement_ += first * e_->m.buffer(buffer_).component_stride;
  part.first_ += first;
  part.count_ = count;
  return part;
}

llvm::Align Place::alignment() const {
  const llvm::Align natural = natural_alignment(type_);
  if (!e_->m.buffer(buffer_).aligned) return natural;
  const std::int64_t scalars = std::gcd(known_multiple(e_->m, offset_), displacement_);
  return llvm::Align(std::min<std::uint64_t>(scalars * natural.value(), kAlignedBytes));
}

Value* Place::displaced(Value* address, std::int64_t scalars) const {
  return scalars == 0 ? address : e_->b.CreateConstGEP1_64(type_, address, scalars);
}

Value* Place::address_at(Value* offset) const {
  llvm::IRBuilder<>& b = e_->b;
  Value* wide = b.CreateSExt(offset, offset->getType()->getWithNewBitWidth(64));
  return displaced(b.CreateGEP(type_, e_->base(buffer_), wide), displacement_);
}

Value* Place::address() const {
  const Module& m = e_->m;
  llvm::IRBuilder<>& b = e_->b;
  if (!is_exact_product(m, offset_, m.buffer(buffer_))) return address_at(e_->scalar(offset_));
  // Multiply in 64 bits, so that LLVM can strength-reduce a loop's index to a pointer increment.
  const auto wide = [&](int k) {
    return b.CreateSExt(e_->scalar(m.operand(offset_, k)), b.getInt64Ty());
  };
  return address_at(b.CreateNSWMul(wide(0), wide(1)));
}

Value* Place::address_in(Value* lane) const {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(lane); known != nullptr && stride_) {
    return displaced(address(), known->getSExtValue() * *stride_);
  }
  return address_at(e_->b.CreateExtractElement(e_->vector(offset_), lane));
}

ValueList Place::lane_addresses(Value* mask) const {
  const Lanes& lanes = e_->lanes;
  llvm::IRBuilder<>& b = e_->b;
  ValueList addresses;
  if (stride_ && mask == nullptr) {
    Value* first = address();
    for (int lane = 0; lane < lanes.width(); ++lane)
      addresses.push_back(displaced(first, lane * *stride_));
    return addresses;
  }
  Value* offsets = e_->vector(offset_);
  // Dead lanes can read the buffer's first element, which saves the search for a live one.
  if (mask != nullptr && e_->m.op(access_) == Op::Load && displacement_ == 0) {
    offsets = lanes.choose(mask, offsets, llvm::Constant::getNullValue(offsets->getType()));
  } else if (mask != nullptr) {
    Value* live = b.CreateExtractElement(offsets, lanes.first_live(mask));
    offsets = lanes.choose(mask, offsets, lanes.splat(live));
  }
  for (int lane = 0; lane < lanes.width(); ++lane) {
    addresses.push_back(address_at(b.CreateExtractElement(offsets, lane)));
  }
  return addresses;
}

Value* Place::load_row(Value* address, int length) const {
  llvm::Type* row = llvm::FixedVectorType::get(type_, length);
  return e_->tag(e_->b.CreateAlignedLoad(row, address, natural_alignment(type_)), buffer_);
}

void Place::store_row(Value* address, Value* row) const {
  e_->tag(e_->b.CreateAlignedStore(row, address, natural_alignment(type_)), buffer_);
}

ValueList Place::operands(bool as_scalars) const {
  ValueList values;
  for (const Id value : e_->m.access(access_).values.subspan(first_, count_)) {
    values.push_back(
        e_->lanes.to_memory(e_->m.type(value), as_scalars ? e_->scalar(value) : e_->vector(value)));
  }
  return values;
}

// Whether the stride between lanes is small enough for contiguous vector accesses.
bool Place::is_dense() const { return stride_ >= count_ && stride_ <= kRow; }

// Whether a load with a constant stride needs no mask: some lane is live, and the padding covers
// the others.
bool Place::ignores_mask() const {
  const Buffer& buffer = e_->m.buffer(buffer_);
  const std::size_t bytes =
      e_->lanes.width() * std::abs(stride_.value_or(1)) * byte_size(buffer.type);
  return stride_ && is_padded(buffer) && bytes <= abi::kLaneSlackBytes;
}

bool Place::masks_cheaply() const {
  return e_->lanes.has_mask_registers() || type_->getScalarSizeInBits() >= 32;
}

// Expands the mask over a dense span. Each lane's bit covers its scalars, and the gaps are off.
Value* Place::widened_mask() const {
  const int width = e_->lanes.width();
  const auto stride = static_cast<int>(stride_.value_or(1));
  Value* mask = e_->mask == nullptr ? e_->lanes.all_lanes() : e_->mask;
  llvm::SmallVector<int, 64> sources;
  for (int k = 0; k < width * stride; ++k)
    sources.push_back(k % stride < count_ ? k / stride : width);
  return e_->lanes.to_bits(
      e_->b.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), sources));
}

// LLVM merges these into wide accesses where the alignment allows.
ValueList Place::load_scalars() const {
  ValueList values;
  // In scalar code, LLVM can keep a triple in one register, but it would load it in two pieces.
  if (count_ == kRow - 1 && e_->capabilities.simd_lanes && e_->lanes.width() == 1 &&
      is_padded(e_->m.buffer(buffer_)) && !e_->is_written(buffer_) && e_->packs_entries) {
    Value* row = load_row(address(), kRow);
    for (int k = 0; k < count_; ++k) values.push_back(e_->b.CreateExtractElement(row, k));
    return values;
  }
  for (int k = 0; k < count_; ++k) {
    const Place scalar = part(k, 1);
    values.push_back(
        e_->tag(e_->b.CreateAlignedLoad(type_, scalar.address(), scalar.alignment()), buffer_));
  }
  return values;
}

void Place::store_scalars(const ValueList& values) const {
  for (int k = 0; k < count_; ++k) {
    const Place scalar = part(k, 1);
    e_->tag(e_->b.CreateAlignedStore(values[k], scalar.address(), scalar.alignment()), buffer_);
  }
}

ValueList Place::load_dense(Value* mask) const {
  llvm::IRBuilder<>& b = e_->b;
  const int width = e_->lanes.width();
  const auto stride = static_cast<int>(stride_.value_or(1));
  llvm::Type* type = llvm::FixedVectorType::get(type_, width * stride);
  // The gap after the last lane may lie past the end of the buffer.
  const bool whole = mask == nullptr && (stride == count_ || e_->m.buffer(buffer_).padded);
  if (whole && stride == 3 && !e_->lanes.has_mask_registers() &&
      type_->getScalarSizeInBits() == 32) {
    ValueList quads;
    for (int first = 0; first < width * stride; first += kRow)
      quads.push_back(load_row(displaced(address(), first), kRow));
    ValueList columns = triples_to_columns(b, quads);
    columns.resize(count_);
    return columns;
  }
  Value* span =
      whole ? load_row(address(), width * stride)
            : e_->tag(b.CreateMaskedLoad(type, address(), natural_alignment(type_), widened_mask(),
                                         llvm::Constant::getNullValue(type)),
                      buffer_);
  if (stride == 1) return {span};
  ValueList columns;
  for (int k = 0; k < count_; ++k) {
    columns.push_back(permute(b, span, width, [&](int lane) { return (lane * stride) + k; }));
  }
  return columns;
}

// Whether one instruction can move a scalar for each lane.
bool Place::gathers() const { return count_ == 1 && e_->lanes.has_mask_registers(); }

Value* Place::address_vector() const {
  return e_->b.CreateGEP(type_, displaced(e_->base(buffer_), displacement_), e_->vector(offset_));
}

// A scalar of under 32 bits is read together with the bytes that follow it.
Value* Place::gather() const {
  llvm::IRBuilder<>& b = e_->b;
  const unsigned bits = type_->getScalarSizeInBits();
  llvm::Type* type = e_->lanes.vector_of(bits < 32 ? b.getInt32Ty() : type_);
  Value* loaded = e_->tag(b.CreateMaskedGather(type, address_vector(), natural_alignment(type_),
                                               e_->mask, llvm::Constant::getNullValue(type)),
                          buffer_);
  if (bits >= 32) return loaded;
  return b.CreateBitCast(b.CreateTrunc(loaded, type->getWithNewBitWidth(bits)),
                         e_->lanes.vector_of(type_));
}

ValueList Place::load_rows() const {
  Value* const mask = ignores_mask() ? nullptr : e_->mask;
  const bool steps = stride_ && mask == nullptr && !e_->costs.gathers_strided_lanes;
  if (gathers() && !steps &&
      (type_->getScalarSizeInBits() >= 32 || is_padded(e_->m.buffer(buffer_))))
    return {gather()};
  const ValueList addresses = lane_addresses(mask);
  ValueList columns;
  for (int first = 0; first < count_; first += kRow) {
    const int length = std::min(kRow, count_ - first);
    const bool rounds_up = length == kRow - 1 && e_->m.buffer(buffer_).padded;
    ValueList rows;
    for (Value* address : addresses)
      rows.push_back(load_row(displaced(address, first), rounds_up ? kRow : length));
    columns.append(rows_to_columns(e_->b, rows));
    columns.resize(first + length);
  }
  return columns;
}

// Most vectors of a clamped or wrapped index have no live lane at the edge.
ValueList Place::load_nearly_consecutive() const {
  llvm::IRBuilder<>& b = e_->b;
  const Lanes& lanes = e_->lanes;
  Value* firsts =
      b.CreateSub(e_->vector(offset_), lanes.iota(lanes.scalar_type(e_->m.type(offset_))));
  Value* first = b.CreateExtractElement(firsts, lanes.first_live(e_->mask));
  Value* strays = lanes.both(e_->mask, lanes.from_bits(b.CreateICmpNE(firsts, lanes.splat(first))));
  return branch(
      b, lanes.any(strays), [&] { return load_rows(); },
      [&] { return ValueList{load_row(address_at(first), lanes.width())}; });
}

ValueList Place::load_scattered() const {
  if (count_ == 1 && is_padded(e_->m.buffer(buffer_)) && !stride_ &&
      stride_inside(*e_, offset_) == 1 && !has_op(e_->m, e_->lane_loop, Op::Every))
    return load_nearly_consecutive();
  const auto windows = Windows::over(*e_, *this);
  if (!windows) return load_rows();
  if (e_->mask == nullptr || ignores_mask()) return windows->load();
  return branch(
      e_->b, e_->lanes.all(e_->mask), [&] { return windows->load(); }, [&] { return load_rows(); });
}

// For targets without SIMD: a predicated scalar access for each lane. Loads if `stored` is empty.
ValueList Place::access_each_lane(const ValueList& stored) const {
  llvm::IRBuilder<>& b = e_->b;
  const ValueList zeros(stored.empty() ? count_ : 0, llvm::Constant::getNullValue(type_));
  ValueList columns(zeros.size(), llvm::PoisonValue::get(e_->lanes.vector_of(type_)));
  const ValueList addresses = lane_addresses(nullptr);
  for (std::size_t lane = 0; lane < addresses.size(); ++lane) {
    const auto access = [&] {
      ValueList loaded;
      for (int k = 0; k < count_; ++k) {
        Value* address = displaced(addresses[lane], k);
        const llvm::Align align = part(k, 1).alignment();
        if (stored.empty()) {
          loaded.push_back(e_->tag(b.CreateAlignedLoad(type_, address, align), buffer_));
        } else {
          e_->tag(b.CreateAlignedStore(b.CreateExtractElement(stored[k], lane), address, align),
                  buffer_);
        }
      }
      return loaded;
    };
    const ValueList row = e_->mask == nullptr ? access()
                                              : branch(b, b.CreateExtractElement(e_->mask, lane),
                                                       access, [&] { return ValueList(zeros); });
    for (std::size_t k = 0; k < row.size(); ++k)
      columns[k] = b.CreateInsertElement(columns[k], row[k], lane);
  }
  return columns;
}

ValueList Place::load() const {
  if (is_uniform()) return load_scalars();
  if (!e_->capabilities.simd_lanes) return access_each_lane({});
  if (!is_dense()) return load_scattered();
  if (ignores_mask()) return load_dense(nullptr);
  if (masks_cheaply()) return load_dense(e_->mask);
  if (stride_ != count_) return load_rows();
  if (e_->mask == nullptr) return load_dense(nullptr);
  return branch(
      e_->b, e_->lanes.all(e_->mask), [&] { return load_dense(nullptr); },
      [&] { return load_rows(); });
}

// An ordinary store first reads its cache line from memory; a non-temporal one does not.
void Place::store_span(Value* span) const {
  llvm::IRBuilder<>& b = e_->b;
  const int register_bytes = e_->capabilities.vector_bytes;
  const auto bytes = static_cast<int>(span->getType()->getPrimitiveSizeInBits() / 8);
  if (!e_->outgrows_cache(buffer_) || bytes % register_bytes != 0)
    return store_row(address(), span);
  Value* skew = b.CreateAnd(b.CreatePtrToInt(address(), b.getInt64Ty()), register_bytes - 1);
  branch(
      b, b.CreateIsNull(skew),
      [&] {
        e_->tag(b.CreateAlignedStore(span, address(), llvm::Align(register_bytes)), buffer_)
            ->setMetadata(
                llvm::LLVMContext::MD_nontemporal,
                llvm::MDNode::get(b.getContext(), llvm::ConstantAsMetadata::get(b.getInt32(1))));
        e_->has_nontemporal_stores = true;
        return ValueList{};
      },
      [&] {
        store_row(address(), span);
        return ValueList{};
      });
}

void Place::store_dense(const ValueList& values, Value* mask) const {
  ValueList columns = values;
  columns.resize(stride_.value_or(1), values.back());
  Value* span = interleave(e_->b, columns);
  if (mask == nullptr && stride_ == count_) return store_span(span);
  e_->tag(e_->b.CreateMaskedStore(span, address(), natural_alignment(type_), widened_mask()),
          buffer_);
}

// Lanes store in order, so that the last iteration wins. Dead lanes store to a dummy stack slot.
void Place::store_rows(const ValueList& values) const {
  llvm::IRBuilder<>& b = e_->b;
  Value* const mask = e_->mask;
  if (gathers() && type_->getScalarSizeInBits() >= 32 && (mask != nullptr || !stride_)) {
    e_->tag(b.CreateMaskedScatter(values.front(), address_vector(), natural_alignment(type_), mask),
            buffer_);
    return;
  }
  ValueList addresses = lane_addresses(nullptr);
  if (mask != nullptr) {
    Value* nowhere = e_->allocate(llvm::ArrayType::get(type_, count_));
    Value* live = e_->lanes.packed(mask);
    for (std::size_t lane = 0; lane < addresses.size(); ++lane) {
      Value* is_live = b.CreateIsNotNull(b.CreateAnd(live, std::uint64_t{1} << lane));
      addresses[lane] = b.CreateSelect(is_live, addresses[lane], nowhere);
    }
  }
  for (int first = 0; first < count_; first += kRow) {
    const ValueList rows =
        columns_to_rows(b, llvm::ArrayRef(values).slice(first, std::min(kRow, count_ - first)));
    for (std::size_t lane = 0; lane < rows.size(); ++lane) {
      store_row(displaced(addresses[lane], first), rows[lane]);
    }
  }
}

void Place::store_vectors(const ValueList& values) const {
  const Lanes& lanes = e_->lanes;
  if (is_uniform()) {
    ValueList last;
    for (Value* value : values)
      last.push_back(e_->b.CreateExtractElement(value, lanes.last_live(e_->mask)));
    return store_scalars(last);
  }
  if (!e_->capabilities.simd_lanes) return void(access_each_lane(values));
  if (is_dense() && lanes.has_mask_registers()) return store_dense(values, e_->mask);
  if (!is_dense() || stride_ != count_) return store_rows(values);
  if (e_->mask == nullptr) return store_dense(values, nullptr);
  // AVX2's masked store is slow on AMD, and most masks are full.
  branch(
      e_->b, lanes.all(e_->mask),
      [&] {
        store_dense(values, nullptr);
        return ValueList{};
      },
      [&] {
        masks_cheaply() ? store_dense(values, e_->mask) : store_rows(values);
        return ValueList{};
      });
}

void emit_load(Emission& e, Id id) {
  ValueList values;
  for (const Place& place : Place::of(e, id)) {
    for (Value* stored : place.load()) values.push_back(e.lanes.from_memory(e.m.type(id), stored));
  }
  e.define_results(id, values);
}

void emit_store(Emission& e, Id id) {
  const bool uniform = e.variance.all_uniform(e.m.operands(id));
  for (const Place& place : Place::of(e, id)) {
    uniform ? place.store_scalars(place.operands(true))
            : place.store_vectors(place.operands(false));
  }
}

// Entry k of lane l is at k * width + l. Indices are clamped, so dead lanes stay in range too.
void emit_local(Emission& e, Id id) {
  llvm::IRBuilder<>& b = e.b;
  const Lanes& lanes = e.lanes;
  const Id local = e.m.op(id) == Op::Local ? id : e.m.operand(id, 0);
  const Type type = e.m.type(local);
  llvm::Type* scalar = lanes.memory_type(type);
  llvm::Type* entry = lanes.vector_of(scalar);
  const llvm::Align align = natural_alignment(scalar);
  const std::uint64_t count = e.m[local].count;
  if (id == local) {
    llvm::AllocaInst* memory = e.allocate(llvm::ArrayType::get(entry, count));
    const std::uint64_t bytes = count * lanes.width() * align.value();
    if (!e.m.is_unset(id)) b.CreateMemSet(memory, b.getInt8(0), bytes, memory->getAlign());
    return e.define_first_lane(id, memory);
  }

  const Id index = e.m.operand(id, 1);
  const bool uniform = e.variance.is_uniform(index);
  Value* wanted = e.shaped_like(index, index);
  if (e.m.type(index) == Type::U1) wanted = lanes.to_bits(wanted);
  wanted = b.CreateZExtOrTrunc(wanted, wanted->getType()->getWithNewBitWidth(32));
  Value* last = llvm::ConstantInt::get(wanted->getType(), count - 1);
  Value* position = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, wanted, last);
  position = b.CreateMul(position, llvm::ConstantInt::get(wanted->getType(), e.local_spacing()));
  if (!uniform) position = b.CreateAdd(position, lanes.iota(b.getInt32Ty()));
  Value* address = b.CreateInBoundsGEP(scalar, e.scalar(local), position);
  Value* old = uniform ? static_cast<Value*>(b.CreateAlignedLoad(entry, address, align))
                       : b.CreateMaskedGather(entry, address, align);
  if (e.m.op(id) == Op::Get) return e.define(id, lanes.from_memory(type, old));
  Value* value = lanes.choose(e.mask, lanes.to_memory(type, e.vector(e.m.operand(id, 2))), old);
  if (uniform) {
    b.CreateAlignedStore(value, address, align);
  } else {
    b.CreateMaskedScatter(value, address, align);
  }
}

}  // namespace taichi_like::codegen
