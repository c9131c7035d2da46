// The kinds of Simt instruction: operations of a GPU warp or block.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace taichi_like::ir {

enum class SimtKind : std::uint8_t {
  ThreadInBlock,
  ThreadInGrid,
  ActiveMask,
  BlockSync,
  BlockAll,
  BlockAny,
  BlockCount,
  BlockFence,
  GridFence,
  WarpSync,
  WarpAll,
  WarpAny,
  WarpUniform,
  Ballot,
  MatchAny,
  MatchAll,
  Shuffle,
  ShuffleUp,
  ShuffleDown,
  ShuffleXor,
};

// Operands and results are i32. The first operand of a warp operation is a lane mask.
struct SimtInfo {
  std::string_view name;
  std::uint32_t operands;
  bool has_result;
};

inline constexpr std::array<SimtInfo, 20> kSimtKinds{{
    {"thread_in_block", 0, true}, {"thread_in_grid", 0, true}, {"active_mask", 0, true},
    {"block_sync", 0, false},     {"block_all", 1, true},      {"block_any", 1, true},
    {"block_count", 1, true},     {"block_fence", 0, false},   {"grid_fence", 0, false},
    {"warp_sync", 1, false},      {"warp_all", 2, true},       {"warp_any", 2, true},
    {"warp_uniform", 2, true},    {"ballot", 2, true},         {"match_any", 2, true},
    {"match_all", 2, true},       {"shuffle", 3, true},        {"shuffle_up", 3, true},
    {"shuffle_down", 3, true},    {"shuffle_xor", 3, true},
}};

inline const SimtInfo& info(SimtKind kind) { return kSimtKinds[static_cast<std::size_t>(kind)]; }

inline std::optional<SimtKind> simt_named(std::string_view name) {
  for (std::size_t k = 0; k < kSimtKinds.size(); ++k) {
    if (kSimtKinds[k].name == name) return static_cast<SimtKind>(k);
  }
  return std::nullopt;
}

}  // namespace taichi_like::ir
