#include "tests/fake_cuda/ptx/warp.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <utility>

#include "tests/fake_cuda/ptx/operations.h"

namespace fake_cuda::ptx {
namespace {

constexpr int kStepsInTurn = 100;
constexpr std::uint32_t kTurnsToYield = 256;
constexpr std::uint32_t kNowhere = std::numeric_limits<std::uint32_t>::max();

Mask bit(int lane) { return Mask{1} << lane; }

// The lane that a shuffle reads.
int shuffled_lane(std::string_view name, int lane, int distance, int control) {
  const int segment = (control >> 8) & 31;
  const int last = (lane & segment) | (control & 31 & ~segment);
  if (name == "shfl.up") return lane - distance >= last ? lane - distance : lane;
  const int source = name == "shfl.down"   ? lane + distance
                     : name == "shfl.bfly" ? lane ^ distance
                                           : (lane & segment) | (distance & ~segment);
  return source <= last ? source : lane;
}

}  // namespace

Warp::Warp(const Launch& launch, BlockMemory& memory, std::uint32_t block, std::uint32_t number)
    : launch_(launch), memory_(memory), registers_(memory.registers_of(number)) {
  places_.fill(launch.kernel.start);
  registers_[kBlock].fill(block);
  registers_[kBlockSize].fill(launch.block);
  registers_[kGridSize].fill(launch.grid);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    registers_[kLane][lane] = lane;
    registers_[kLowerLanes][lane] = bit(lane) - 1;
    registers_[kThread][lane] = (number * kWarpSize) + lane;
    if (registers_[kThread][lane] < launch.block) live_ |= bit(lane);
  }
}

const Lanes& Warp::read(Operand operand) const {
  return operand.is_constant ? launch_.program.constants[operand.index] : registers_[operand.index];
}

void Warp::write(const Instruction& at, std::size_t output, int lane, Word value) {
  registers_[at.outputs[output].index][lane] = value;
}

Mask Warp::lanes_where(Mask among, const auto& holds) const {
  Mask lanes = 0;
  each_lane(among, [&](int lane) { lanes |= holds(lane) ? bit(lane) : 0; });
  return lanes;
}

// The threads furthest behind go first, so that they meet the others again. Now and then others
// do, since those behind may be waiting for them.
bool Warp::take_turn() {
  if (ready() == 0) return false;
  const bool yields = ++turns_ % kTurnsToYield == 0;
  for (int steps = kStepsInTurn; steps > 0 && ready() != 0;) {
    std::uint32_t first = kNowhere;
    std::uint32_t second = kNowhere;
    each_lane(ready(), [&](int lane) { first = std::min(first, places_[lane]); });
    if (const int lane = (turns_ / kTurnsToYield) % kWarpSize; yields && (ready() & bit(lane)) != 0)
      first = places_[lane];
    each_lane(ready(), [&](int lane) {
      if (places_[lane] > first) second = std::min(second, places_[lane]);
    });
    steps = run_together(lanes_where(ready(), [&](int lane) { return places_[lane] == first; }),
                         second, steps);
    if (at_sync_ != 0) finish_syncs();
  }
  return true;
}

// Runs threads that are in one place until they may part, or reach `limit`. Gives the steps left.
int Warp::run_together(Mask lanes, std::uint32_t limit, int steps) {
  for (std::uint32_t place = places_[std::countr_zero(lanes)];; ++place, --steps) {
    if (place == limit || steps == 0) {
      each_lane(lanes, [&](int lane) { places_[lane] = place; });
      return steps;
    }
    const Instruction& at = launch_.program.code.at(place);
    const auto passes = [&](int lane) { return (read(*at.guard)[lane] != 0) == at.guard_value; };
    const Mask active = at.guard ? lanes_where(lanes, passes) : lanes;
    if (at.kind == Instruction::kCompute) {
      compute(at, active);
    } else if (at.kind == Instruction::kActiveMask) {
      each_lane(active, [&](int lane) { write(at, 0, lane, active); });
    } else if (at.kind <= Instruction::kAtomic) {
      each_lane(active, [&](int lane) { access(at, lane); });
    } else if (at.kind != Instruction::kFence && active != 0) {
      each_lane(lanes,
                [&](int lane) { places_[lane] = place + ((active & bit(lane)) != 0 ? 0 : 1); });
      transfer(at, active);
      return steps - 1;
    }
  }
}

void Warp::compute(const Instruction& at, Mask lanes) {
  std::array<const Word*, std::tuple_size_v<Words>> inputs{};
  for (std::size_t k = 0; k < inputs.size(); ++k)
    inputs[k] = read(at.inputs[k < at.inputs.size() ? k : 0]).data();
  if (at.rounding) std::fesetround(*at.rounding);
  each_lane(lanes, [&](int lane) {
    Wide result =
        evaluate(at, {inputs[0][lane], inputs[1][lane], inputs[2][lane], inputs[3][lane]});
    for (std::size_t k = 0; k < at.outputs.size(); ++k, result >>= at.output.bits)
      write(at, k, lane, at.output.extend(result));
  });
  if (at.rounding) std::fesetround(FE_TONEAREST);
}

void Warp::access(const Instruction& at, int lane) {
  const std::size_t each = at.result.bits / 8 * (at.is_pair ? 2 : 1);
  const bool compares = at.kind == Instruction::kAtomic && at.name == "cas";
  const std::size_t count = compares ? 1 : std::max(at.outputs.size(), at.inputs.size());
  std::byte* place = nullptr;
  try {
    place = memory_.find(at.space, read(at.address)[lane] + at.displacement, each * count,
                         registers_[kThread][lane]);
  } catch (const Fault& fault) {
    throw Fault(fault.code, std::string(fault.what()) + " in line " + std::to_string(at.line));
  }
  for (std::size_t k = 0; k < count; ++k, place += each) {
    Word old = 0;
    if (at.kind != Instruction::kStore) std::memcpy(&old, place, each);
    if (at.kind != Instruction::kLoad) {
      Word value = read(at.inputs[k])[lane];
      if (at.kind == Instruction::kAtomic)
        value = evaluate(at, {old, value, read(at.inputs.back())[lane]});
      std::memcpy(place, &value, each);
    }
    if (!at.outputs.empty()) write(at, k, lane, at.is_pair ? old : at.result.extend(old));
  }
}

void Warp::transfer(const Instruction& at, Mask lanes) {
  if (at.kind == Instruction::kExit) live_ &= ~lanes;
  if (at.kind == Instruction::kWarpSync) at_sync_ |= lanes;
  if (at.kind == Instruction::kBlockSync) at_barrier_ |= lanes;
  each_lane(lanes, [&](int lane) {
    std::uint32_t& place = places_[lane];
    if (at.kind == Instruction::kCall) write(at, 0, lane, std::exchange(place, at.targets[0]) + 1);
    if (at.kind == Instruction::kReturn) place = read(at.inputs[0])[lane];
    if (at.kind == Instruction::kBranch) place = at.targets.at(read(at.inputs[0])[lane]);
  });
}

// A thread goes on once all the live members that it names wait at the same kind of instruction.
void Warp::finish_syncs() {
  Mask done = 0;
  Lanes results{};
  const auto named_by = [&](int lane) -> Mask { return read(next_of(lane).inputs.back())[lane]; };
  for (Mask unseen = at_sync_; unseen != 0;) {
    const int first = std::countr_zero(unseen);
    const Mask peers = lanes_where(unseen, [&](int lane) {
      return named_by(lane) == named_by(first) &&
             (places_[lane] == places_[first] || next_of(lane).name == next_of(first).name);
    });
    unseen &= ~peers;
    if ((named_by(first) & live_ & ~peers) != 0) continue;
    each_lane(peers, [&](int lane) { results[lane] = exchange(lane, peers & named_by(first)); });
    done |= peers;
  }
  each_lane(done, [&](int lane) {
    const Instruction& at = next_of(lane);
    for (std::size_t k = 0; k < at.outputs.size(); ++k)
      write(at, k, lane, k == 0 ? results[lane] : Word{results[lane] != 0});
    ++places_[lane];
  });
  at_sync_ &= ~done;
}

Word Warp::exchange(int lane, Mask members) const {
  const Instruction& at = next_of(lane);
  const auto input = [&](int of, int k) -> Mask { return read(next_of(of).inputs[k])[of]; };
  if (at.name.starts_with("shfl")) {
    const int source = shuffled_lane(at.name, lane, input(lane, 1) % kWarpSize, input(lane, 2));
    return (members & bit(source)) != 0 ? input(source, 0) : 0xabababab;
  }
  if (at.name.starts_with("match")) {
    const Mask same = lanes_where(members, [&](int of) { return input(of, 0) == input(lane, 0); });
    return at.name == "match.any" || same == members ? same : 0;
  }
  const Mask ayes = lanes_where(members, [&](int of) { return input(of, 0) != 0; });
  if (at.name == "vote.all") return ayes == members;
  if (at.name == "vote.any") return ayes != 0;
  return at.name == "vote.uni" ? ayes == 0 || ayes == members : ayes;
}

int Warp::barrier_votes() const {
  return std::popcount(lanes_where(
      at_barrier_, [&](int lane) { return read(next_of(lane).inputs.back())[lane] != 0; }));
}

void Warp::pass_barrier(int votes, int threads) {
  const auto places = places_;
  each_lane(at_barrier_, [&](int lane) {
    const Instruction& at = next_of(lane);
    if (at.is_aligned && places[lane] != places[std::countr_zero(at_barrier_)]) {
      throw Fault(Fault::kLaunchFailed, "a divided warp at line " + std::to_string(at.line));
    }
    if (at.name.ends_with(".popc")) write(at, 0, lane, votes);
    if (at.name.ends_with(".and")) write(at, 0, lane, votes == threads);
    if (at.name.ends_with(".or")) write(at, 0, lane, votes != 0);
    ++places_[lane];
  });
  at_barrier_ = 0;
}

}  // namespace fake_cuda::ptx
