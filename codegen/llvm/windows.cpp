#include "codegen/llvm/windows.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/llvm/shuffles.h"

namespace taichi_like::codegen {
namespace {

constexpr int kShortestRun = 4;

using Sources = llvm::SmallVector<int, 16>;

// Takes the entries of `fresh` that `taken` names, and the rest from `kept`, which may be null.
Value* blend(llvm::IRBuilder<>& b, Value* kept, Value* fresh, const Sources& taken) {
  const int length = length_of(fresh);
  if (kept == nullptr) return b.CreateShuffleVector(fresh, taken);
  Sources sources;
  for (int k = 0; k < length; ++k) sources.push_back(taken[k] < 0 ? k : length + taken[k]);
  return b.CreateShuffleVector(kept, fresh, sources);
}

}  // namespace

Windows::Windows(Emission& e, const Place& place, Pattern pattern)
    : e_(&e),
      place_(&place),
      pattern_(std::move(pattern)),
      lowest_(std::ranges::min(pattern_)),
      length_(static_cast<int>(pattern_.size())) {}

std::optional<Windows> Windows::over(Emission& e, const Place& place) {
  const ir::Buffer& buffer = e.m.buffer(place.buffer());
  if (!buffer.padded || buffer.strided || bit_width(buffer.type) < 32) return std::nullopt;
  const int width = e.lanes.width();
  const int longest = std::min(width, e.capabilities.vector_bytes / byte_size(buffer.type));
  for (int length = longest; length >= kShortestRun; length /= 2) {
    Pattern pattern = e.patterns(length).of(place.offset());
    if (pattern.empty()) continue;
    Windows windows(e, place, std::move(pattern));
    // The approximate cost of a gather, or of a row load for each lane and each four components.
    const int by_lane = place.count() == 1 ? length : 2 * length * ((place.count() + 3) / 4);
    return windows.cost() < by_lane ? std::optional(std::move(windows)) : std::nullopt;
  }
  return std::nullopt;
}

int Windows::cost() const {
  std::set<std::int64_t> windows;
  std::set<std::int64_t> slots;
  for (std::size_t lane = 0; lane < pattern_.size(); ++lane) {
    windows.insert(position(lane, 0) / length_);
    slots.insert(position(lane, 0) % length_);
  }
  const int permutes =
      std::min(static_cast<int>(windows.size()), length_ / static_cast<int>(slots.size()));
  return place_->count() * (static_cast<int>(windows.size()) + permutes);
}

// Windows whose scalars are in different slots are blended first, and then share one permutation.
Value* Windows::column(Value* first, int component) const {
  llvm::IRBuilder<>& b = e_->b;
  std::map<std::int64_t, std::vector<int>> lanes_in;
  for (int lane = 0; lane < length_; ++lane)
    lanes_in[position(lane, component) / length_].push_back(lane);
  const auto slot = [&](int lane) { return static_cast<int>(position(lane, component) % length_); };

  Value* result = nullptr;
  Value* group = nullptr;
  Sources slots(length_, -1);  // each lane's slot in `group`, or -1
  const auto flush = [&] {
    result = blend(b, result, std::exchange(group, nullptr), slots);
    std::ranges::fill(slots, -1);
  };
  for (const auto& [window, lanes] : lanes_in) {
    if (std::ranges::any_of(lanes, [&](int lane) { return llvm::is_contained(slots, slot(lane)); }))
      flush();
    Sources taken(length_, -1);
    for (const int lane : lanes) slots[lane] = taken[slot(lane)] = slot(lane);
    Value* scalars =
        place_->load_row(place_->displaced(first, lowest_ + (window * length_)), length_);
    group = group == nullptr ? scalars : blend(b, group, scalars, taken);
  }
  flush();
  return result;
}

ValueList Windows::load() const {
  std::vector<ValueList> runs(place_->count());
  for (int lane = 0; lane < e_->lanes.width(); lane += length_) {
    Value* first = place_->address_in(e_->b.getInt32(lane));
    for (int k = 0; k < place_->count(); ++k) runs[k].push_back(column(first, k));
  }
  ValueList columns;
  for (const ValueList& parts : runs) columns.push_back(concatenate(e_->b, parts));
  return columns;
}

}  // namespace taichi_like::codegen
