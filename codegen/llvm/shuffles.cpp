#include "codegen/llvm/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <array>

namespace taichi_like::codegen {
namespace {

constexpr int kQuad = 4;

// Shuffles within groups of four. In `pattern`, 0 to 3 select from `x`, and 4 to 7 from `y`.
Value* mix(llvm::IRBuilder<>& b, Value* x, Value* y, std::array<int, kQuad> pattern) {
  const int length = length_of(x);
  llvm::SmallVector<int, 32> mask;
  for (int k = 0; k < length; ++k) {
    const int from = pattern[k % kQuad];
    mask.push_back((k / kQuad * kQuad) + (from % kQuad) + (from < kQuad ? 0 : length));
  }
  return b.CreateShuffleVector(x, y, mask);
}

// Transposes each aligned group of four entries across four vectors.
ValueList transpose_quads(llvm::IRBuilder<>& b, const ValueList& v) {
  Value* low01 = mix(b, v[0], v[1], {0, 4, 1, 5});
  Value* low23 = mix(b, v[2], v[3], {0, 4, 1, 5});
  Value* high01 = mix(b, v[0], v[1], {2, 6, 3, 7});
  Value* high23 = mix(b, v[2], v[3], {2, 6, 3, 7});
  return {mix(b, low01, low23, {0, 1, 4, 5}), mix(b, low01, low23, {2, 3, 6, 7}),
          mix(b, high01, high23, {0, 1, 4, 5}), mix(b, high01, high23, {2, 3, 6, 7})};
}

}  // namespace

int length_of(const Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

Value* permute(llvm::IRBuilder<>& b, Value* vector, int length,
               llvm::function_ref<int(int)> source) {
  llvm::SmallVector<int, 64> mask;
  for (int k = 0; k < length; ++k) mask.push_back(source(k));
  return b.CreateShuffleVector(vector, mask);
}

Value* slice(llvm::IRBuilder<>& b, Value* vector, int first, int length) {
  if (length == length_of(vector)) return vector;
  return permute(b, vector, length, [&](int k) { return first + k; });
}

Value* concatenate(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> vectors) {
  return vectors.size() == 1 ? vectors.front() : llvm::concatenateVectors(b, vectors);
}

Value* vector_from(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> scalars) {
  Value* vector =
      llvm::PoisonValue::get(llvm::FixedVectorType::get(scalars[0]->getType(), scalars.size()));
  for (std::size_t k = 0; k < scalars.size(); ++k)
    vector = b.CreateInsertElement(vector, scalars[k], k);
  return vector;
}

Value* interleave(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> columns) {
  if (columns.size() == 1) return columns.front();
  return b.CreateShuffleVector(concatenate(b, columns),
                               llvm::createInterleaveMask(length_of(columns[0]), columns.size()));
}

ValueList rows_to_columns(llvm::IRBuilder<>& b, const ValueList& rows) {
  const int lanes = static_cast<int>(rows.size());
  const int entries = length_of(rows[0]);
  ValueList columns;
  if (entries == 1) {
    for (Value* row : rows) columns.push_back(b.CreateExtractElement(row, std::uint64_t{0}));
    return {vector_from(b, columns)};
  }
  if (entries == 2) {
    Value* all = concatenate(b, rows);
    for (int c = 0; c < 2; ++c)
      columns.push_back(permute(b, all, lanes, [&](int k) { return (2 * k) + c; }));
    return columns;
  }
  for (int first = 0; first < kQuad; ++first) {
    ValueList group;
    for (int lane = first; lane < lanes; lane += kQuad) {
      group.push_back(entries == kQuad
                          ? rows[lane]
                          : b.CreateShuffleVector(rows[lane], {0, 1, 2, llvm::PoisonMaskElem}));
    }
    columns.push_back(concatenate(b, group));
  }
  columns = transpose_quads(b, columns);
  columns.resize(entries);
  return columns;
}

ValueList triples_to_columns(llvm::IRBuilder<>& b, const ValueList& quads) {
  std::array<ValueList, 3> thirds;
  for (std::size_t k = 0; k < quads.size(); ++k) thirds[k % 3].push_back(quads[k]);
  Value* xyzx = concatenate(b, thirds[0]);
  Value* yzxy = concatenate(b, thirds[1]);
  Value* zxyz = concatenate(b, thirds[2]);
  Value* yzyz = mix(b, xyzx, yzxy, {1, 2, 4, 5});
  Value* xyxy = mix(b, yzxy, zxyz, {2, 3, 5, 6});
  return {mix(b, xyzx, xyxy, {0, 3, 4, 6}), mix(b, yzyz, xyxy, {0, 2, 5, 7}),
          mix(b, yzyz, zxyz, {1, 3, 4, 7})};
}

ValueList columns_to_rows(llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> columns) {
  const int lanes = length_of(columns[0]);
  const int entries = static_cast<int>(columns.size());
  ValueList rows;
  if (entries <= 2) {
    Value* all = interleave(b, columns);
    for (int lane = 0; lane < lanes; ++lane) rows.push_back(slice(b, all, lane * entries, entries));
    return rows;
  }
  ValueList padded(columns);
  padded.resize(kQuad, llvm::PoisonValue::get(columns[0]->getType()));
  const ValueList groups = transpose_quads(b, padded);
  for (int lane = 0; lane < lanes; ++lane) {
    rows.push_back(slice(b, groups[lane % kQuad], lane / kQuad * kQuad, entries));
  }
  return rows;
}

Value* in_pieces(llvm::IRBuilder<>& b, const ValueList& operands, int length,
                 llvm::function_ref<Value*(const ValueList&)> apply) {
  const int total = length_of(operands[0]);
  ValueList results;
  for (int first = 0; first < total; first += length) {
    ValueList piece;
    for (Value* operand : operands) {
      piece.push_back(permute(b, operand, length, [&](int k) { return (first + k) % total; }));
    }
    results.push_back(apply(piece));
  }
  return slice(b, concatenate(b, results), 0, total);
}

Value* lane_by_lane(llvm::IRBuilder<>& b, const ValueList& operands,
                    llvm::function_ref<Value*(const ValueList&)> apply) {
  if (!operands[0]->getType()->isVectorTy()) return apply(operands);
  ValueList results;
  for (int lane = 0; lane < length_of(operands[0]); ++lane) {
    ValueList scalars;
    for (Value* operand : operands) scalars.push_back(b.CreateExtractElement(operand, lane));
    results.push_back(apply(scalars));
  }
  return vector_from(b, results);
}

}  // namespace taichi_like::codegen
