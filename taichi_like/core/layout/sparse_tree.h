// A sparse layout with its memory. A pool grows by moving, which its block numbers survive.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "codegen/sparse/lower_sparse.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"

namespace taichi_like::detail {

namespace sparse = codegen::sparse;

class SparseTree final : public SpareMemory, public std::enable_shared_from_this<SparseTree> {
 public:
  using NodeId = sparse::NodeId;

  // `origin` is the user's "file:line".
  SparseTree(std::shared_ptr<Context> context, std::string origin);

  // ---- Building, from any thread, until a kernel or the host first uses the layout.
  // These throw std::invalid_argument.
  NodeId add(sparse::Kind kind, NodeId parent, const sparse::Sizes& sizes);
  NodeId add_dynamic(NodeId parent, std::uint32_t axis, std::int64_t limit, std::int64_t chunk);
  // `offset`, unless it is empty, is the field's lowest index along each axis.
  std::shared_ptr<Field> place(NodeId parent, ir::Type type, Shape element,
                               std::vector<std::int64_t> offset, std::string name);

  // Ends the building.
  const sparse::Tree& layout();
  // The buffer through which kernels reach a node in some role other than kData.
  std::shared_ptr<Field> handle(NodeId node, sparse::Role role);
  // A layout with the same nodes and cells of its own, for derivatives. There are two.
  const std::shared_ptr<SparseTree>& twin(std::size_t number);
  std::shared_ptr<Field> field_at(NodeId place, ir::Buffer logical, Shape element);
  const std::shared_ptr<Context>& context() const { return context_; }

  // ---- Memory. All of this needs the launch mutex.
  FieldBinding counter(NodeId pool, sparse::Counter which) const;
  void view(sparse::ColumnId column, ArrayView& array);
  // Whether a pool has a block for every cell, besides any dead ones.
  bool is_complete(NodeId pool);
  // On a GPU, a launch waits to see whether a pool that is not complete had room. After many such
  // launches, this completes the pool if that is affordable.
  void note_risk(NodeId pool);
  // A launch that deactivates has ended early, and so has not freed its dead blocks.
  void note_dead_blocks() { may_hold_dead_blocks_ = true; }
  // Tries to have this many free blocks, within a share of the memory that is left.
  void reserve(NodeId pool, double blocks, bool may_recycle);
  // Grows the pools that a loop of activations found too small. False if there were none.
  bool grow_if_short();
  // Throws OutOfMemoryError if writes were lost for lack of blocks.
  void require_no_failure();
  // The blocks that a loop over the pool visits.
  std::int64_t used_blocks(NodeId pool) const;
  // Between these two, a launch holds the pools' addresses, and counts on their room.
  void pin() { ++pins_; }
  void unpin() { --pins_; }
  void release_spare() override;

  // ---- Copies of all its contents and activity, in device memory. These need the launch mutex.
  struct Extent {
    std::map<NodeId, std::int64_t> blocks;  // by pool
    std::size_t bytes = 0;
  };
  Extent extent();
  void save(const Extent& extent, runtime::Address copy) const;
  void restore(const Extent& saved, runtime::Address copy);
  // Deactivates every cell, and zeroes what lies in dense ones.
  void clear();

 private:
  using Counters = std::vector<std::int32_t>;

  void require_growable() const;
  void allocate_columns();
  void resize(NodeId pool, std::int64_t blocks);
  void grow(NodeId pool);
  std::int64_t first_size(NodeId pool) const;
  std::int64_t blocks_ever_used(NodeId pool, const Counters& counters) const;
  double reserve_share(std::int64_t used_bytes, std::size_t free_bytes) const;
  Counters read_counters() const;
  std::vector<NodeId> take_flags(sparse::Counter flag);
  std::int64_t blocks_for_all_cells(NodeId pool) const;
  std::string describe(NodeId pool) const;

  std::shared_ptr<Context> context_;
  std::string origin_;
  std::shared_ptr<runtime::Allocation> counters_;

  std::recursive_mutex mutex_;
  sparse::Tree layout_;
  bool is_laid_out_ = false;
  std::map<std::pair<NodeId, sparse::Role>, std::weak_ptr<Field>> handles_;
  std::array<std::shared_ptr<SparseTree>, 2> twins_;

  std::vector<std::shared_ptr<runtime::Allocation>> columns_;
  std::map<NodeId, std::int64_t> blocks_;  // of each pool, those never handed out included
  std::map<NodeId, int> risks_;
  bool may_hold_dead_blocks_ = false;
  int pins_ = 0;
};

}  // namespace taichi_like::detail
