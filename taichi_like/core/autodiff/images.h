// Snapshots ("images") of fields, which a tape restores during the backward pass. Callers must hold
// the launch mutex.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "taichi_like/core/autodiff/variable.h"
#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {

// A free-list allocator for images. A tape keeps reusing a few sizes, and faulting in a fresh page
// costs more than filling it.
class ImagePool : public std::enable_shared_from_this<ImagePool> {
 public:
  struct Block {
    runtime::Address address = 0;
    std::size_t bytes = 0;
  };

  ImagePool(Context& context, std::string origin) : context_(context), origin_(std::move(origin)) {}

  // The block returns to the pool with its last handle. Throws OutOfMemoryError.
  std::shared_ptr<const Block> take(std::size_t bytes);
  std::size_t bytes_in_use() const { return in_use_; }

 private:
  runtime::Address take_new(std::size_t bytes);

  Context& context_;
  std::string origin_;
  std::map<std::size_t, std::vector<runtime::Address>> free_;  // by size
  std::map<runtime::Address, std::shared_ptr<runtime::Allocation>> large_;
  std::vector<std::shared_ptr<runtime::Allocation>> chunks_;
  std::size_t chunk_used_ = 0;
  std::size_t in_use_ = 0;
};

// A snapshot of a box of a dense field, or of a whole sparse layout.
class Image {
 public:
  Image(ImagePool& pool, Variable& unit, Box box);

  void restore() const;
  Variable& unit() const { return *unit_; }
  const Box& box() const { return box_; }
  std::size_t bytes() const { return block_->bytes; }
  // Whether the field is known still to hold these values. Always false on a GPU.
  bool is_current() const;

 private:
  Variable* unit_;
  Box box_;
  SparseTree::Extent extent_;
  std::shared_ptr<const ImagePool::Block> block_;
};

// The earliest image of each box that a sequence of steps overwrites. Restoring it undoes them all.
class Checkpoint {
 public:
  bool covers(const Variable& unit, BoxView box) const;
  void add(Image image);
  // Extends this checkpoint over the following steps, whose checkpoint is `later`.
  void absorb(Checkpoint later);
  void restore() const;
  std::size_t bytes() const;

 private:
  std::vector<Image> images_;
  std::unordered_map<const Variable*, std::vector<std::size_t>> by_unit_;
};

}  // namespace taichi_like::detail
