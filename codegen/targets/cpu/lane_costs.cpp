#include "codegen/targets/cpu/lane_costs.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "codegen/analysis/locality.h"
#include "codegen/analysis/operands.h"
#include "codegen/analysis/row_walks.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/bounds.h"
#include "codegen/targets/cpu/costs.h"

namespace taichi_like::codegen::cpu {
namespace {

using namespace ir;

// ---- Reciprocal throughputs in cycles, with data in the cache, from a Zen 5.
constexpr double kScalarOperation = 0.35;  // for each addition that ir/op.h counts
constexpr double kVectorOperation = 0.45;  // the same, for each register
constexpr double kLibraryCall = 1;         // the same: a scalar takes as long as a vector
constexpr double kAddress = 0.6;           // with its range check
constexpr double kScalarMove = 0.4;
constexpr double kVectorMove = 1;
constexpr double kStridedLane = 0.9;  // up to four scalars of one lane, and their transposition
// In scalars. Lanes this far apart cost as much as scattered ones.
constexpr std::int64_t kFarStride = 64;
constexpr double kGatherLatency = 25;
constexpr double kScatteredLane = 1.5;  // extracting the lane's address, if it has no stride
constexpr double kUnprefetched = 12;    // for each lane
constexpr double kUpdate = 1.5;
constexpr double kLockedUpdate = 20;
constexpr double kBranch = 1;
constexpr double kMisprediction = 2.5;  // for each branch on data, on average
constexpr double kLoopExit = 10;        // if the trip count comes from data
constexpr double kMaskTest = 2;

// ---- Guesses about data.
constexpr double kLikelyTrips = 10;       // if the bounds come from data
constexpr double kLikelyExtent = 48;      // if they are arguments
constexpr double kLikelyFill = 0.45;      // of a table's row
constexpr double kLongestOverMean = 1.5;  // of the trip counts in one vector
constexpr double kFewestLive = 0.4;       // of the lanes
constexpr double kOnlySideTaken = 0.7;
// Of a particle's candidates, but of some lane in every vector.
constexpr double kShareInReach = 0.3;
constexpr double kCoherence = 0.7;  // 1 if neighbouring iterations always take the same side

bool is_trivial(const Module& m, Range side) { return is_speculable(m, side, 0); }

bool reports(const Module& m, Range side) {
  for (Id id = side.begin; id < side.end; id = m.next(id)) {
    if (m.op(id) == Op::Report) return true;
  }
  return false;
}

// The share of iterations that take one side of an If.
double share_of(const Module& m, Range side, Range other) {
  if (reports(m, side)) return 0;
  if (reports(m, other)) return 1;
  return is_trivial(m, other) ? kOnlySideTaken : 0.5;
}

// The length of the rows that a loop walks along, as in a table of each particle's neighbours.
std::optional<std::int64_t> capacity_of(const Module& m, Id loop) {
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (!is_access(m.op(id))) continue;
    const Access access = m.access(id);
    const std::vector<std::int64_t>& shape = m.buffer(access.buffer).shape;
    if (shape.size() > 1 && access.indices.back() == Module::argument(loop, 0)) return shape.back();
  }
  return std::nullopt;
}

class Estimate {
 public:
  Estimate(const Module& module, Id loop, const Variance& variance, const Interior* interior,
           int width, int vector_bytes)
      : m_(module),
        variance_(variance),
        interior_(interior),
        width_(width),
        vector_bytes_(vector_bytes),
        is_over_neighbours_(is_innermost_for(m_, loop)),
        // Nothing overlaps with the first vector of an inner loop.
        gather_latency_(m_.op(loop) == Op::For
                            ? kGatherLatency * std::min(1.0, width / (2 * likely_trips(m_, loop)))
                            : 0) {}

  // `live` is the mean number of live lanes.
  double of(Range range, double live) const {
    double cycles = 0;
    for (Id id = range.begin; id < range.end; id = m_.next(id)) cycles += of(id, live);
    return cycles;
  }

 private:
  double of(Id id, double live) const {
    const Op op = m_.op(id);
    if (is_pure(op)) return of_operation(id);
    if (op == Op::If) return of_if(id, live);
    if (is_loop(op)) return of_loop(id, live);
    if (op == Op::Atomic) return of_atomic(id, live);
    if (is_access(op)) return of_move(id);
    if (op == Op::Get || op == Op::Set) {
      const double moves = op == Op::Set && width_ > 1 ? 2 : 1;
      return moves * (variance_.is_uniform(m_.operand(id, 1))
                          ? kVectorMove
                          : width_ * (kScatteredLane + kScalarMove));
    }
    return kScalarOperation * info(op).cost;
  }

  double registers(Type type) const {
    return std::max(1.0, static_cast<double>(width_) * byte_size(type) / vector_bytes_);
  }

  double of_operation(Id id) const {
    const Op op = m_.op(id);
    const double additions = info(op).cost;
    const bool is_scalar = variance_.is_uniform(id);
    if (is_library_call(op))
      return kLibraryCall * additions * (is_scalar ? 1 : registers(m_.type(id)));
    if (is_scalar) return kScalarOperation * additions;
    if (divides_by_unknown_integer(m_, id))
      return bit_width(m_.type(id)) > 32 ? width_ * kScalarOperation * additions
                                         : kVectorOperation * additions * registers(Type::F64);
    return kVectorOperation * additions * registers(m_.type(m_.operands(id).back()));
  }

  double of_if(Id id, double live) const {
    const Range first = m_.first_region(id);
    const Range second = m_.second_region(id);
    const bool diverges = variance_.diverges(id);
    // A vector runs a side if any of its lanes does.
    const auto side = [&](Range own, Range other) {
      if (is_over_neighbours_ && is_trivial(m_, other) && !reports(m_, own) &&
          tests_a_float(m_, m_.operand(id, 0)))
        return diverges ? of(own, live * kShareInReach) : kShareInReach * of(own, live);
      const double share = share_of(m_, own, other);
      const double runs =
          diverges && live > kFewestLive * width_ ? std::pow(share, kCoherence) : share;
      return share == 0 ? 0 : runs * of(own, live * share / runs);
    };
    const double test = diverges ? kMaskTest + (m_[id].count * kVectorOperation)
                                 : kBranch + (width_ == 1 ? kMisprediction : 0);
    return test + side(first, second) + side(second, first);
  }

  double of_loop(Id id, double live) const {
    const bool diverges = variance_.diverges(id);
    const double stretch = diverges && live > kFewestLive * width_ ? kLongestOverMean : 1;
    live /= stretch;
    double round = kBranch + of(m_.first_region(id), live);
    if (m_.op(id) == Op::While) round += of(m_.second_region(id), live);
    if (diverges) round += kMaskTest + (m_[id].count * kVectorOperation);
    return (stretch * round * likely_trips(m_, id)) +
           (m_.op(id) == Op::For && constant_trips(m_, id) ? 0 : kLoopExit);
  }

  // The scalars between neighbouring elements along an axis, if the code knows them.
  static std::optional<std::int64_t> step_along(const Buffer& buffer, std::uint32_t axis) {
    if (!buffer.digits.empty()) {
      const auto lowest = std::ranges::find_if(buffer.digits, [&](const Digit& digit) {
        return digit.axis == axis && digit.divisor == 1;
      });
      return lowest == buffer.digits.end() ? 0 : lowest->stride;
    }
    if (buffer.strided) return std::nullopt;
    if (axis + 1 == buffer.rank) return buffer.components;
    if (axis + 2 == buffer.rank && buffer.short_row != 0)
      return buffer.short_row * buffer.components;
    return std::nullopt;
  }

  // The scalars between neighbouring lanes, if they are constant.
  std::optional<std::int64_t> stride_of(Id id) const {
    const Access access = m_.access(id);
    std::optional<std::int64_t> total = variance_.stride(access.component);
    for (std::uint32_t axis = 0; total && axis < access.indices.size(); ++axis) {
      const Id index = access.indices[axis];
      if (variance_.is_uniform(index)) continue;
      const bool is_position = interior_ != nullptr && interior_->is_position(index);
      const auto stride =
          is_position ? variance_.stride(index).value_or(1) : variance_.stride(index);
      const auto step = step_along(m_.buffer(access.buffer), axis);
      total = stride && step ? std::optional(*total + (*stride * *step)) : std::nullopt;
    }
    return total;
  }

  // Whether a value grows steadily from each iteration to the next, like the start of its row.
  bool marches(Id value) const {
    if (variance_.stride(value)) return true;
    const Op op = m_.op(value);
    const Id owner = m_[value].ref;
    if (op == Op::Argument) return is_inner_index(value) && marches(m_.operand(owner, 0));
    if (op == Op::Result) return m_.op(owner) == Op::Load && stride_of(owner);
    if (op != Op::Add && op != Op::Mul) return false;
    const Ids sides = m_.operands(value);
    if (variance_.is_uniform(sides[0])) return marches(sides[1]);
    return variance_.is_uniform(sides[1]) && marches(sides[0]);
  }

  bool is_inner_index(Id value) const {
    return m_.op(value) == Op::Argument && m_.op(m_[value].ref) == Op::For &&
           value == Module::argument(m_[value].ref, 0);
  }

  // Whether each lane walks its own row of a large buffer. The CPU's prefetcher follows one walk
  // through such rows, but not one for each lane.
  bool breaks_a_stream(Id id) const {
    const Access access = m_.access(id);
    const Buffer& buffer = m_.buffer(access.buffer);
    const bool is_large = buffer.kind == BufferKind::Array ||
                          (buffer.kind == BufferKind::Field &&
                           span_of(buffer) * byte_size(buffer.type) > kCachedBytes);
    return is_large && interior_ != nullptr && !access.indices.empty() &&
           is_inner_index(access.indices.back()) &&
           std::ranges::all_of(access.indices, [&](Id index) { return marches(index); });
  }

  double of_move(Id id) const {
    const double count = m_[id].count;
    const auto stride = stride_of(id);
    if (stride == 0) return kAddress + (kScalarMove * count);
    if (stride && std::abs(*stride) <= kNearScalars) {
      const auto vectors = std::max(count, static_cast<double>(std::abs(*stride)));
      return kAddress + (kVectorMove * vectors * registers(m_.type(id)) * (vectors > 1 ? 2 : 1));
    }
    const double rows = count == 1 ? kScalarMove : kStridedLane * std::ceil(count / 4);
    const double address =
        !stride || std::abs(*stride) >= kFarStride ? kScatteredLane : kScalarMove;
    const double lane = rows + address + (breaks_a_stream(id) ? kUnprefetched : 0);
    return (width_ * lane) + (stride ? 0 : gather_latency_);
  }

  double of_atomic(Id id, double live) const {
    const double count = m_[id].count;
    const Strategy strategy = m_[id].strategy;
    if (strategy == Strategy::Register) return count * kVectorOperation;
    const double update =
        strategy == Strategy::Private ? kUpdate * std::ceil(count / 4) : kLockedUpdate * count;
    const auto stride = stride_of(id);
    if (stride == 0) return kAddress + update + (width_ > 1 ? count * std::log2(width_) : 0);
    if (strategy == Strategy::Private && stride && std::abs(*stride) <= kNearScalars)
      return 2 * of_move(id);
    return (strategy == Strategy::Private ? width_ : live) * (update + kScatteredLane);
  }

  const Module& m_;
  const Variance& variance_;
  const Interior* interior_;
  int width_;
  int vector_bytes_;
  bool is_over_neighbours_;
  double gather_latency_;  // the part that no other work hides
};

}  // namespace

double likely_trips(const Module& m, Id loop) {
  if (m.op(loop) == Op::While) return kLikelyTrips;
  if (const auto known = constant_trips(m, loop)) return static_cast<double>(*known);
  const auto is_given = [&](Id bound) { return is_ambient(m.op(bound)); };
  if (std::ranges::all_of(m.operands(loop).first(2), is_given)) return kLikelyExtent;
  const Id end = m.operand(loop, 1);
  if (const auto most = upper_bound(m, end); most && m.op(end) == Op::Argument)
    return static_cast<double>(*most) / 2;
  if (const auto capacity = capacity_of(m, loop))
    return std::min(kLikelyFill * static_cast<double>(*capacity), kLikelyExtent);
  // The two loops that join_runs writes.
  if (m.op(end) != Op::Select) return kLikelyTrips;
  return m.integer(m.operand(end, 1)) == 1 ? 1 : 3 * kLikelyTrips;
}

int native_width(const Module& m, Id loop, const Variance& variance, int vector_bytes) {
  int excess_of_wide = 0;
  for (Id id = loop + 1; id < m[loop].ref; ++id) {
    if (is_pure(m.op(id)) && is_float(m.type(id)) && !variance.is_uniform(id))
      excess_of_wide += m.type(id) == Type::F64 ? 1 : -1;
  }
  // The emitter transposes rows in groups of four lanes, which may take two NEON registers.
  return std::max(vector_bytes / (excess_of_wide > 0 ? 8 : 4), std::min(vector_bytes, 4));
}

double scalar_cycles(const Module& m, Id loop) {
  return vector_cycles(m, loop, Variance(m, kNoId), nullptr, 1, byte_size(Type::F64));
}

double vector_cycles(const Module& m, Id loop, const Variance& variance, const Interior* interior,
                     int width, int vector_bytes) {
  return kBranch +
         Estimate(m, loop, variance, interior, width, vector_bytes).of(m.first_region(loop), width);
}

double frequency(const Module& m, Range region, Id id) {
  Id holder = region.begin;
  while (m.next(holder) <= id) holder = m.next(holder);
  if (holder == id) return 1;
  Range own = m.first_region(holder);
  if (m.op(holder) != Op::If && m.op(holder) != Op::While)
    return likely_trips(m, holder) * frequency(m, own, id);
  Range other = m.second_region(holder);
  if (id > own.end) std::swap(own, other);
  return (m.op(holder) == Op::If ? share_of(m, own, other) : likely_trips(m, holder)) *
         frequency(m, own, id);
}

}  // namespace taichi_like::codegen::cpu
