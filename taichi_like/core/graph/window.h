// A run of neighbouring candidates, with the memory that they share. It is cheap enough to build
// for every launch, and it names the fused kernel that could replace the run.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "codegen/errors.h"
#include "codegen/fusion/sequence.h"
#include "taichi_like/core/graph/candidates.h"

namespace taichi_like::detail {

// The k-th launch from some place on, or nothing if there is none or it cannot be fused.
using Launches = std::function<std::optional<Candidate>(std::size_t k)>;

// A launch that is known to be a candidate.
inline Candidate member_of(const Launches& launches, std::size_t k) {
  const std::optional<Candidate> member = launches(k);
  if (!member) codegen::internal_error("a fused kernel needs all its launches");
  return *member;
}

class Window {
 public:
  // A hash that is equal for runs of the same outlines that share memory in the same way.
  using Key = std::array<std::uint64_t, 2>;

  // The longest run whose loops could become one. `max_size` limits their instructions.
  void gather_loops(const Launches& launches, std::size_t max_size);
  // The longest run of sweeps over a grid, with the smaller launches between them.
  void gather_sweeps(const Launches& launches);

  // The numbers of launches for which a fused kernel is worth trying, in rising order.
  const std::vector<std::size_t>& lengths() const { return lengths_; }
  Key key(std::size_t length) const { return keys_[length - 1]; }
  fusion::Sequence sequence(std::size_t length) const;
  // Why the run goes no further.
  std::string_view limit() const { return limit_; }

 private:
  struct Memory {
    runtime::Address address;
    ViewUse use;
    bool is_written;
    std::size_t last_member;
  };

  void clear();
  bool add(const Candidate& launch, bool must_be_own);
  bool stop(std::string_view why);

  std::vector<Candidate> members_;
  std::vector<ir::BufferId> numbers_;  // of the views of all members
  std::vector<Memory> memory_;
  std::vector<Key> keys_;
  std::vector<std::size_t> lengths_;
  std::string_view limit_;
};

}  // namespace taichi_like::detail
