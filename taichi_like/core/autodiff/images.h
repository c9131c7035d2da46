// Copies of what fields held, for a tape to put back. All of this needs the launch mutex.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "taichi_like/core/autodiff/variable.h"
#include "taichi_like/core/sparse_tree.h"

namespace taichi_like::detail {

// A tape frees and takes blocks of a few sizes all the time, and a fresh page costs more than
// filling it does.
class Stash : public std::enable_shared_from_this<Stash> {
 public:
  struct Block {
    runtime::Address address = 0;
    std::size_t bytes = 0;
  };

  Stash(Context& context, std::string origin) : context_(context), origin_(std::move(origin)) {}

  // It comes back when the last handle goes. Throws OutOfMemoryError.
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

// A box of a dense field, or all of a sparse layout.
class Image {
 public:
  Image(Stash& stash, Variable& unit, Box box);

  void restore() const;
  Variable& unit() const { return *unit_; }
  const Box& box() const { return box_; }
  std::size_t bytes() const { return block_->bytes; }
  // Whether the field is known to hold this still.
  bool is_current() const;

 private:
  Variable* unit_;
  Box box_;
  SparseTree::Extent extent_;
  std::shared_ptr<const Stash::Block> block_;
};

// The first image of each box, which together undo a run of steps.
class Checkpoint {
 public:
  bool covers(const Variable& unit, BoxView box) const;
  void add(Image image);
  // Takes in that of the steps which follow its own.
  void absorb(Checkpoint later);
  void restore() const;
  std::size_t bytes() const;

 private:
  std::vector<Image> images_;
  std::unordered_map<const Variable*, std::vector<std::size_t>> by_unit_;
};

}  // namespace taichi_like::detail
