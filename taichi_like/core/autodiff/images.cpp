#include "taichi_like/core/autodiff/images.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "runtime/memory/byte_size.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::detail {
namespace {

using runtime::kKiB;
using runtime::kMiB;

constexpr std::size_t kFirstChunkBytes = 64 * kKiB;
constexpr std::size_t kChunkBytes = 8 * kMiB;  // so that small blocks get huge pages too
constexpr std::size_t kLargestInChunk = kChunkBytes / 4;
// Only this many recent images are searched. Missing an older one just saves a box twice.
constexpr std::size_t kSearchedImages = 16;

}  // namespace

runtime::Address ImagePool::take_new(std::size_t bytes) {
  if (bytes > kLargestInChunk) {
    // Free the idle larger blocks: a growing sparse layout would leave one behind for each size.
    for (auto size = free_.upper_bound(kLargestInChunk);
         size != free_.end() && !Recording::current(); ++size) {
      for (const runtime::Address address : std::exchange(size->second, {})) large_.erase(address);
    }
    auto memory = context_.device().allocate_uninitialized(bytes, origin_);
    const runtime::Address address = memory->address();
    large_[address] = std::move(memory);
    return address;
  }
  if (chunks_.empty() || chunk_used_ + bytes > chunks_.back()->size()) {
    const std::size_t grown = chunks_.empty() ? kFirstChunkBytes : 4 * chunks_.back()->size();
    chunks_.push_back(
        context_.device().allocate_uninitialized(std::clamp(grown, bytes, kChunkBytes), origin_));
    chunk_used_ = 0;
  }
  return chunks_.back()->address() + std::exchange(chunk_used_, chunk_used_ + bytes);
}

std::shared_ptr<const ImagePool::Block> ImagePool::take(std::size_t bytes) {
  bytes = runtime::round_up(std::max<std::size_t>(bytes, 1),
                            std::max<std::size_t>(std::bit_floor(bytes) / 8, 16));
  std::vector<runtime::Address>& ready = free_[bytes];
  if (ready.empty()) ready.push_back(take_new(bytes));
  const Block block{ready.back(), bytes};
  ready.pop_back();
  in_use_ += bytes;
  return {new Block(block), [pool = shared_from_this()](const Block* ended) {
            pool->free_[ended->bytes].push_back(ended->address);
            pool->in_use_ -= ended->bytes;
            delete ended;
          }};
}

Image::Image(ImagePool& pool, Variable& unit, Box box) : unit_(&unit), box_(std::move(box)) {
  if (unit.tree) {
    Recording::forbid("a tape whose kernels overwrite or activate sparse cells that it has read",
                      "run this step outside the capture");
    extent_ = unit.tree->extent();
    block_ = pool.take(extent_.bytes);
    unit.tree->save(extent_, block_->address);
    return;
  }
  block_ = pool.take(elements_in(box_) * unit.field->element_bytes());
  unit.field->copy_box_to(box_, block_->address);
}

void Image::restore() const {
  unit_->tree ? unit_->tree->restore(extent_, block_->address)
              : unit_->field->copy_box_from(box_, block_->address);
}

bool Image::is_current() const {
  const Field& field = *unit_->field;
  const std::optional<runtime::Address> run = field.run_of(box_);
  return field.context()->cpu() != nullptr && run &&
         std::memcmp(runtime::host_pointer(*run), runtime::host_pointer(block_->address),
                     elements_in(box_) * field.element_bytes()) == 0;
}

bool Checkpoint::covers(const Variable& unit, BoxView box) const {
  const auto found = by_unit_.find(&unit);
  return found != by_unit_.end() &&
         std::ranges::any_of(
             found->second | std::views::reverse | std::views::take(kSearchedImages),
             [&](std::size_t k) { return contains(images_[k].box(), box); });
}

void Checkpoint::add(Image image) {
  by_unit_[&image.unit()].push_back(images_.size());
  images_.push_back(std::move(image));
}

void Checkpoint::absorb(Checkpoint later) {
  for (Image& image : later.images_) {
    if (!covers(image.unit(), image.box())) add(std::move(image));
  }
}

// Restores the latest first, so that where boxes overlap, the earliest image wins.
void Checkpoint::restore() const {
  for (const Image& image : images_ | std::views::reverse) image.restore();
}

std::size_t Checkpoint::bytes() const {
  std::size_t total = 0;
  for (const Image& image : images_) total += image.bytes();
  return total;
}

}  // namespace taichi_like::detail
