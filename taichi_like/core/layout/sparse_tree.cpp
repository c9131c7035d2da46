#include "taichi_like/core/layout/sparse_tree.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "runtime/cpu/host_resources.h"
#include "runtime/memory/byte_size.h"

namespace taichi_like::detail {
namespace {

using sparse::Counter;
using sparse::kFirstBlock;
using sparse::Kind;
using sparse::NodeId;
using sparse::Role;

// How kernels index the cells. No memory lies behind it, but its offsets must fit their type.
ir::Buffer logical_layout(ir::Type type, const std::vector<std::int64_t>& shape, Shape element) {
  try {
    return packed_layout(type, shape, element);
  } catch (const OutOfMemoryError&) {
    throw std::invalid_argument(
        fmt::format("with every cell active, the sparse shape ({}) would pass the limit of 2^56 "
                    "bytes: shorten an axis",
                    fmt::join(shape, ", ")));
  }
}

constexpr std::int64_t kFirstPoolBytes = 1 << 20;
constexpr std::int64_t kSmallPoolBytes = 16 << 20;  // a smaller pool grows fourfold
constexpr double kUsualReserveBytes = 1 << 30;      // on a GPU with no cap given
constexpr int kRisksBeforeCompleting = 16;
constexpr double kMostCompletedBytes = 256 << 20;

std::size_t position(NodeId pool, Counter which) {
  return (pool * sparse::kCountersPerNode) + static_cast<std::size_t>(which);
}

std::size_t bytes_of(const sparse::Column& column, std::int64_t blocks) {
  return static_cast<std::size_t>(blocks * column.cells) * column.components *
         ir::byte_size(column.type);
}

}  // namespace

SparseTree::SparseTree(std::shared_ptr<Context> context, std::string origin)
    : context_(std::move(context)), origin_(std::move(origin)) {
  context_->require_open();
  counters_ = context_->device().allocate(
      sparse::kMaxNodes * sparse::kCountersPerNode * sizeof(std::int32_t), origin_);
}

void SparseTree::require_growable() const {
  if (!context_->is_open()) throw_ended(origin_);
  if (!is_laid_out_) return;
  throw std::invalid_argument(
      fmt::format("the sparse layout made at {} is already in use: add all its nodes and fields "
                  "before a kernel or the host touches one",
                  origin_));
}

NodeId SparseTree::add(Kind kind, NodeId parent, const sparse::Sizes& sizes) {
  const std::scoped_lock lock(mutex_);
  require_growable();
  return layout_.add(kind, parent, sizes);
}

NodeId SparseTree::add_dynamic(NodeId parent, std::uint32_t axis, std::int64_t limit,
                               std::int64_t chunk) {
  const std::scoped_lock lock(mutex_);
  require_growable();
  return layout_.add_dynamic(parent, axis, limit, chunk);
}

std::shared_ptr<Field> SparseTree::place(NodeId parent, ir::Type type, Shape element,
                                         std::vector<std::int64_t> offset, std::string name) {
  const std::scoped_lock lock(mutex_);
  require_growable();
  ir::Buffer logical = logical_layout(type, layout_.shape(parent), element);
  logical.origin = std::move(offset);
  const NodeId node = layout_.place(parent, type, element.size(), std::move(name));
  return field_at(node, std::move(logical), element);
}

const sparse::Tree& SparseTree::layout() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_laid_out_, true)) layout_.lay_out();
  return layout_;
}

std::shared_ptr<Field> SparseTree::handle(NodeId node, Role role) {
  const std::scoped_lock lock(mutex_);
  if (!context_->is_open()) throw_ended(origin_);
  std::weak_ptr<Field>& kept = handles_[{node, role}];
  if (auto known = kept.lock()) return known;
  std::vector<std::int64_t> shape = layout().shape(node);
  const Shape element = role == Role::kListing ? Shape::vector(shape.size() + 1) : Shape{};
  if (role == Role::kLength) shape.pop_back();
  if (role == Role::kBlocks) shape.clear();
  if (role == Role::kListing)
    shape = {layout_.most_blocks(layout_[node].pool), layout_[node].cells};
  ir::Buffer cells = logical_layout(ir::Type::I32, shape, element);
  cells.trusted = true;  // its accesses are commands, which no pass may treat as memory
  cells.lists_cells = role == Role::kListing;
  auto made =
      std::make_shared<Field>(context_, std::move(cells), element,
                              FieldBinding{counters_, 0, nullptr, shared_from_this(), node, role});
  kept = made;
  return made;
}

FieldBinding SparseTree::counter(NodeId pool, Counter which) const {
  return {counters_, position(pool, which) * sizeof(std::int32_t)};
}

std::string SparseTree::describe(NodeId pool) const {
  std::vector<std::string> names;
  for (NodeId id = pool; id < layout_.size(); ++id) {
    if (layout_[id].kind == Kind::kPlace && layout_.is_within(id, pool))
      names.push_back(layout_[id].name);
  }
  if (names.empty()) return fmt::format("the sparse layout made at {}", origin_);
  return fmt::format("the sparse field{} {}", names.size() == 1 ? "" : "s", fmt::join(names, ", "));
}

std::int64_t SparseTree::blocks_for_all_cells(NodeId pool) const {
  const auto most = static_cast<double>(layout_.most_blocks(pool));
  return static_cast<std::int64_t>(std::min(layout_[pool].total + kFirstBlock, most));
}

// All columns move or none does.
void SparseTree::resize(NodeId pool, std::int64_t blocks) {
  runtime::Device& device = context_->device();
  // The rest is zero, and copying it would make it resident.
  const std::int64_t kept = blocks_.contains(pool) ? blocks_ever_used(pool, read_counters()) : 0;
  auto moved = columns_;
  for (std::size_t id = 0; id < moved.size(); ++id) {
    const sparse::Column& column = layout_.columns()[id];
    if (column.pool != pool) continue;
    try {
      moved[id] = device.allocate(bytes_of(column, blocks), origin_);
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(
          fmt::format("no memory for more active cells of {}: {}", describe(pool), error.what()));
    }
    if (kept != 0)
      device.copy(moved[id]->address(), columns_[id]->address(), bytes_of(column, kept));
  }
  columns_ = std::move(moved);
  blocks_[pool] = blocks;
}

std::int64_t SparseTree::first_size(NodeId pool) const {
  if (pool == sparse::kRoot) return 1;
  return std::min(kFirstBlock + (kFirstPoolBytes / layout_.block_bytes(pool)),
                  blocks_for_all_cells(pool));
}

void SparseTree::allocate_columns() {
  if (columns_.size() != layout().columns().size()) {
    columns_.resize(layout_.columns().size());
    context_->track_spare(shared_from_this());
  }
  for (NodeId id = 0; id < layout_.size(); ++id) {
    if (layout_[id].pool == id && !blocks_.contains(id)) resize(id, first_size(id));
  }
}

std::int64_t SparseTree::used_blocks(NodeId pool) const {
  return pool == sparse::kRoot ? 1 : read_counters()[position(pool, Counter::kUsed)];
}

// New blocks are taken in the order of their numbers, once no freed one is left.
std::int64_t SparseTree::blocks_ever_used(NodeId pool, const Counters& counters) const {
  if (pool == sparse::kRoot) return 1;
  return kFirstBlock + std::max(counters[position(pool, Counter::kUsed)],
                                counters[position(pool, Counter::kMostUsed)]);
}

SparseTree::Extent SparseTree::extent() {
  allocate_columns();
  const Counters counters = read_counters();
  Extent extent{.bytes = counters.size() * sizeof(std::int32_t)};
  for (const auto& [pool, room] : blocks_) extent.blocks[pool] = blocks_ever_used(pool, counters);
  for (const sparse::Column& column : layout_.columns())
    extent.bytes += bytes_of(column, extent.blocks.at(column.pool));
  return extent;
}

void SparseTree::save(const Extent& extent, runtime::Address copy) const {
  runtime::Device& device = context_->device();
  const std::size_t counter_bytes =
      layout_.size() * sparse::kCountersPerNode * sizeof(std::int32_t);
  device.copy(copy, counters_->address(), counter_bytes);
  copy += counter_bytes;
  for (std::size_t id = 0; id < columns_.size(); ++id) {
    const sparse::Column& column = layout_.columns()[id];
    const std::size_t bytes = bytes_of(column, extent.blocks.at(column.pool));
    device.copy(std::exchange(copy, copy + bytes), columns_[id]->address(), bytes);
  }
}

void SparseTree::restore(const Extent& saved, runtime::Address copy) {
  const Extent now = extent();
  pin();
  try {
    for (const auto& [pool, blocks] : saved.blocks) {
      if (blocks > blocks_.at(pool)) resize(pool, blocks);
    }
  } catch (...) {
    unpin();
    throw;
  }
  unpin();
  runtime::Device& device = context_->device();
  const std::size_t counter_bytes =
      layout_.size() * sparse::kCountersPerNode * sizeof(std::int32_t);
  device.copy(counters_->address(), copy, counter_bytes);
  copy += counter_bytes;
  for (std::size_t id = 0; id < columns_.size(); ++id) {
    const sparse::Column& column = layout_.columns()[id];
    const std::size_t bytes = bytes_of(column, saved.blocks.at(column.pool));
    const std::size_t used = bytes_of(column, now.blocks.at(column.pool));
    device.copy(columns_[id]->address(), std::exchange(copy, copy + bytes), bytes);
    if (used > bytes) device.fill_zero(columns_[id]->address() + bytes, used - bytes);
  }
}

void SparseTree::clear() {
  const Extent now = extent();
  context_->device().fill_zero(counters_->address(), counters_->size());
  for (std::size_t id = 0; id < columns_.size(); ++id) {
    const sparse::Column& column = layout_.columns()[id];
    context_->device().fill_zero(columns_[id]->address(),
                                 bytes_of(column, now.blocks.at(column.pool)));
  }
}

const std::shared_ptr<SparseTree>& SparseTree::twin(std::size_t number) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<SparseTree>& twin = twins_.at(number);
  if (twin) return twin;
  twin = std::make_shared<SparseTree>(context_, "the derivatives of " + origin_);
  twin->layout_ = layout();
  twin->is_laid_out_ = true;
  return twin;
}

std::shared_ptr<Field> SparseTree::field_at(NodeId place, ir::Buffer logical, Shape element) {
  return std::make_shared<Field>(
      context_, std::move(logical), element,
      FieldBinding{counters_, 0, nullptr, shared_from_this(), place, Role::kData});
}

void SparseTree::release_spare() {
  if (pins_ != 0) return;
  risks_.clear();
  for (const auto& [pool, blocks] : blocks_) {
    if (blocks <= first_size(pool)) continue;
    const std::int64_t needed = std::max(blocks_ever_used(pool, read_counters()), first_size(pool));
    try {
      if (needed < blocks - (blocks / 4)) resize(pool, needed);
    } catch (const OutOfMemoryError&) {
      continue;  // there is no room to move into
    }
  }
}

void SparseTree::view(sparse::ColumnId column, ArrayView& array) {
  allocate_columns();
  const sparse::Column& described = layout_.columns()[column];
  array.data = runtime::host_pointer(columns_[column]->address());
  array.on_host = context_->cpu() != nullptr;
  array.padded = true;
  array.shape[0] = blocks_.at(described.pool) * described.cells;
  array.strides[0] = described.components;
  array.row_stride = array.column_stride = 1;
}

bool SparseTree::is_complete(NodeId pool) {
  allocate_columns();
  return !may_hold_dead_blocks_ &&
         static_cast<double>(blocks_.at(pool) - kFirstBlock) >= layout_[pool].total;
}

void SparseTree::note_risk(NodeId pool) {
  if (context_->cuda() == nullptr || is_complete(pool) || ++risks_[pool] != kRisksBeforeCompleting)
    return;
  const std::int64_t blocks = blocks_for_all_cells(pool);
  const double bytes = static_cast<double>(blocks) * static_cast<double>(layout_.block_bytes(pool));
  const double share = reserve_share(0, std::numeric_limits<std::size_t>::max());
  if (blocks <= blocks_.at(pool) || bytes > std::min(kMostCompletedBytes, share / 2)) return;
  try {
    resize(pool, blocks);
  } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): launches go on waiting
  }
}

SparseTree::Counters SparseTree::read_counters() const {
  Counters counters(layout_.size() * sparse::kCountersPerNode);
  context_->device().copy_to_host(counters.data(), counters_->address(),
                                  counters.size() * sizeof(std::int32_t));
  return counters;
}

std::vector<NodeId> SparseTree::take_flags(Counter flag) {
  const Counters counters = read_counters();
  std::vector<NodeId> pools;
  for (NodeId id = 0; id < layout_.size(); ++id) {
    if (counters[position(id, flag)] == 0) continue;
    context_->device().fill_zero(counters_->address() + counter(id, flag).byte_offset,
                                 sizeof(std::int32_t));
    pools.push_back(id);
  }
  return pools;
}

double SparseTree::reserve_share(std::int64_t used_bytes, std::size_t free_bytes) const {
  const MemoryStats stats = context_->device().memory_stats();
  const std::size_t below_cap = stats.cap_bytes - std::min(stats.cap_bytes, stats.in_use_bytes);
  const auto left = static_cast<double>(std::min(below_cap, free_bytes));
  const Settings& settings = context_->settings();
  if (settings.device_memory_gb || settings.device_memory_fraction) return left / 2;
  if (context_->cpu() != nullptr) return left / 8;
  return std::min(left / 8, std::max(kUsualReserveBytes, static_cast<double>(used_bytes)));
}

void SparseTree::reserve(NodeId pool, double blocks, bool may_recycle) {
  allocate_columns();
  const std::int64_t used = kFirstBlock + used_blocks(pool);
  const std::int64_t free = blocks_.at(pool) - used;
  const std::int64_t block_bytes = layout_.block_bytes(pool);
  const std::int64_t most =
      may_recycle || may_hold_dead_blocks_ ? layout_.most_blocks(pool) : blocks_for_all_cells(pool);
  blocks = std::min(blocks, static_cast<double>(most - used));
  double affordable = 0;
  const auto suffices = [&](std::size_t free_bytes) {
    affordable = reserve_share(used * block_bytes, free_bytes) / static_cast<double>(block_bytes);
    return static_cast<double>(free) >= std::min(blocks, affordable / 2);
  };
  // The system is asked only if the cap's share is not enough, since that takes far longer.
  if (suffices(std::numeric_limits<std::size_t>::max())) return;
  if (context_->cpu() != nullptr &&
      suffices(std::min(runtime::free_host_bytes(), runtime::free_address_bytes())))
    return;
  // At least half again, so that many small launches move the pool only a few times.
  auto extra = static_cast<std::int64_t>(
      std::min(std::max(blocks, static_cast<double>(used) / 2), affordable));
  for (extra = std::min(std::max<std::int64_t>(extra, 1), most - used); extra > free; extra /= 4) {
    try {
      return resize(pool, used + extra);
    } catch (const OutOfMemoryError&) {
      continue;  // the launch may well need fewer
    }
  }
}

void SparseTree::grow(NodeId pool) {
  const std::int64_t now = blocks_.at(pool);
  const std::int64_t most = layout_.most_blocks(pool);
  if (now == most) {
    throw OutOfMemoryError(fmt::format(
        "{} would have 2^31 active cells, which is the limit: deactivate some, or split the layout",
        describe(pool)));
  }
  std::int64_t extra = now * layout_.block_bytes(pool) < kSmallPoolBytes ? 3 * now : now / 2;
  // Dead blocks stay used until their launch ends, so even a complete pool can be short.
  extra =
      std::min(extra, (now < blocks_for_all_cells(pool) ? blocks_for_all_cells(pool) : most) - now);
  try {
    resize(pool, now + extra);
  } catch (const OutOfMemoryError&) {
    resize(pool, now + std::max<std::int64_t>(extra / 8, 1));
  }
}

bool SparseTree::grow_if_short() {
  const std::vector<NodeId> pools = take_flags(Counter::kRetry);
  for (const NodeId pool : pools) grow(pool);
  return !pools.empty();
}

void SparseTree::require_no_failure() {
  const std::vector<NodeId> pools = take_flags(Counter::kFailed);
  if (pools.empty()) return;
  const NodeId pool = pools.front();
  throw OutOfMemoryError(fmt::format(
      "more cells of {} were activated than fit in the {} set aside, and the writes to the rest "
      "are lost. Raise device_memory_GB, or activate fewer cells in one launch.",
      describe(pool),
      runtime::format_bytes(
          static_cast<std::size_t>(blocks_.at(pool) * layout_.block_bytes(pool)))));
}

}  // namespace taichi_like::detail
