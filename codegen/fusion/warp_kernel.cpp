// Cells beyond the grid hold zero, as a load out of range gives. On an axis that wraps, they stand
// for the cells at the other end instead.
#include "codegen/fusion/warp_kernel.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "codegen/fusion/clocks.h"
#include "codegen/fusion/stage_cell.h"
#include "runtime/launch_abi.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;
using abi::kWarpSize;

constexpr std::int64_t kFewestWarpsInBlock = 4;
// One slice in flight for each thread is too little to use the memory's bandwidth.
constexpr std::int64_t kSlicesReadAhead = 2;

// A thread's cell in some slice: its row and its column within the thread.
struct Spot {
  std::int64_t row = 0;
  std::int64_t column = 0;

  auto operator<=>(const Spot&) const = default;
};

class PassWriter {
 public:
  PassWriter(const Pipeline& pipeline, std::size_t number, const std::vector<BufferId>& shadows,
             Builder& out)
      : p_(pipeline),
        s_(pipeline.sweeps),
        pass_(pipeline.passes[number]),
        is_first_(number == 0),
        shadows_(shadows),
        b_(out),
        last_(s_.rank() - 1) {}

  void write() {
    const Id chunk = b_.add_param(Type::I32);
    const std::int64_t length = s_.domain[0].size();
    const Id chunks = b_.binary(Op::Div, apply(Op::Add, chunk, length - 1), chunk);
    const Id threads = apply(Op::Mul, chunks, pass_.tiles * pass_.warps * kWarpSize);
    const auto block =
        static_cast<std::uint32_t>(std::max(pass_.warps, kFewestWarpsInBlock) * kWarpSize);
    place_warp(Builder::argument(b_.begin_parallel(std::array{number(0), threads}, block), 0));
    begin_ = b_.binary(Op::Mul, begin_, chunk);
    end_ = apply(Op::Min, b_.binary(Op::Add, begin_, chunk), length);

    std::vector<Key> carried;
    Values values;
    for (VersionId id = 0; id < pass_.versions.size(); ++id) {
      const Version& version = pass_.versions[id];
      for (std::int64_t age = 1; age <= version.age; ++age) {
        for (const Spot spot : spots()) {
          carried.emplace_back(id, age, spot);
          values.push_back(zero(version.plane));
        }
      }
    }
    const Id loop = b_.begin_for(std::array{apply(Op::Sub, begin_, pass_.margins[0].below),
                                            apply(Op::Add, end_, pass_.delay)},
                                 values);
    iteration_ = Builder::argument(loop, 0);
    std::map<Key, Id> older;
    for (std::size_t k = 0; k < carried.size(); ++k)
      older[carried[k]] = Builder::argument(loop, k + 1);
    share_rows(older);
    const auto advance = [&](bool is_inside) {
      is_inside_ = is_inside;
      held_ = older;
      load_entries();
      for (const Step& step : pass_.steps) {
        for (const Spot spot : spots()) compute(step, spot);
      }
      store_results();
      Values nexts;
      for (const auto& [version, age, spot] : carried)
        nexts.push_back(held_.at({version, age - 1, spot}));
      return nexts;
    };
    b_.begin_if(is_warp_inside());
    const Values inside = advance(true);
    b_.begin_else();
    b_.end_loop(b_.end_if(inside, advance(false)));
    b_.end_loop();
  }

 private:
  using Key = std::tuple<VersionId, std::int64_t, Spot>;  // with an age

  Id number(std::int64_t value) { return b_.integer(Type::I32, value); }
  Id apply(Op op, Id value, std::int64_t constant) {
    return b_.binary(op, value, number(constant));
  }
  Id both(Id a, Id b) { return b_.binary(Op::And, a, b); }
  Id within(Id value, Cells cells) {
    return both(b_.binary(Op::Le, number(cells.begin), value), apply(Op::Lt, value, cells.end));
  }
  Id zero(PlaneId plane) {
    return b_.integer(s_.sequence.buffers[s_.planes[plane].buffer].type, 0);
  }

  void place_warp(Id thread) {
    Id rest = apply(Op::Div, thread, kWarpSize);
    const auto take = [&](std::int64_t count) {
      return apply(Op::Rem, std::exchange(rest, apply(Op::Div, rest, count)), count);
    };
    const auto take_tile = [&](std::size_t axis) {
      return take(((s_.domain[axis].size() - 1) / pass_.tile[axis]) + 1);
    };
    warp_ = take(pass_.warps);
    const Id columns = take_tile(last_);
    if (s_.rank() == 3) {
      row_in_tile_ = apply(Op::Sub, apply(Op::Mul, warp_, pass_.height), pass_.margins[1].below);
      first_row_ = b_.binary(Op::Add, apply(Op::Mul, take_tile(1), pass_.tile[1]), row_in_tile_);
    }
    thread_in_warp_ = apply(Op::Rem, thread, kWarpSize);
    lane_ = apply(Op::Sub, thread_in_warp_, pass_.margins[last_].below / pass_.width);
    first_group_ = apply(Op::Mul, columns, pass_.tile[last_] / pass_.width);
    group_ = b_.binary(Op::Add, first_group_, lane_);
    begin_ = rest;
  }

  // Whether all the cells that the warp loads or computes in this iteration lie in the interior.
  Id is_warp_inside() {
    const auto keeps_inside = [&](std::size_t axis, Id start, Cells reach) {
      const Cells& box = p_.interior.box[axis];
      const std::int64_t corner = s_.domain[axis].begin;
      return within(start, {box.begin - corner - reach.begin, box.end - corner - reach.end + 1});
    };
    const std::int64_t left = pass_.margins[last_].below;
    Id inside = keeps_inside(last_, apply(Op::Mul, first_group_, pass_.width),
                             {-left, (kWarpSize * pass_.width) - left});
    if (s_.rank() == 3) inside = both(inside, keeps_inside(1, first_row_, {0, pass_.height}));
    return both(inside, keeps_inside(0, iteration_, {-pass_.delay, 1}));
  }

  std::vector<Spot> spots() const {
    std::vector<Spot> all;
    for (std::int64_t row = 0; row < pass_.height; ++row) {
      for (std::int64_t column = 0; column < pass_.width; ++column) all.push_back({row, column});
    }
    return all;
  }

  // Counted from the grid's corner, and not wrapped.
  Values position_of(std::int64_t delay, Spot spot) {
    Values position{apply(Op::Sub, iteration_, delay)};
    if (s_.rank() == 3) position.push_back(apply(Op::Add, first_row_, spot.row));
    position.push_back(apply(Op::Add, apply(Op::Mul, group_, pass_.width), spot.column));
    return position;
  }

  Values cell_of(std::int64_t delay, Spot spot) {
    Values cell = position_of(delay, spot);
    for (std::size_t axis = 0; axis < cell.size(); ++axis) {
      const std::int64_t length = s_.domain[axis].size();
      const bool wraps = s_.wraps[axis] && !is_inside_;
      if (wraps && axis == last_ && length % pass_.width == 0) {
        // This form shows that a thread's columns stay adjacent and aligned.
        const Id group = apply(Op::Mod, group_, length / pass_.width);
        cell[axis] = apply(Op::Add, apply(Op::Mul, group, pass_.width), spot.column);
      } else if (wraps) {
        cell[axis] = apply(Op::Mod, cell[axis], length);
      }
      cell[axis] = apply(Op::Add, cell[axis], s_.domain[axis].begin);
    }
    return cell;
  }

  // Whether a spot lies in these cells. Where it can, it gives a thread's columns one test, so
  // that they make one access. With `may_wrap`, a position beyond an axis that wraps counts too.
  Id lies_in(const std::vector<Cells>& cells, std::int64_t delay, Spot spot, bool may_wrap) {
    Id inside = b_.boolean(true);
    for (std::size_t axis = last_ + 1; axis-- > 0;) {
      const Cells& all = s_.domain[axis];
      if (is_inside_ && overlap(cells[axis], p_.interior.box[axis]) == p_.interior.box[axis])
        continue;
      const Cells own{cells[axis].begin - all.begin, cells[axis].end - all.begin};
      if (s_.wraps[axis] && may_wrap) {
        if (cells[axis] != all)
          inside = both(inside, within(cell_of(delay, spot)[axis], cells[axis]));
      } else if (axis == last_ && own.begin % pass_.width == 0 && own.end % pass_.width == 0) {
        inside = both(inside, within(group_, {own.begin / pass_.width, own.end / pass_.width}));
      } else {
        inside = both(inside, within(position_of(delay, spot)[axis], own));
      }
    }
    return inside;
  }

  struct Address {
    BufferId buffer;
    Values indices;
    Id component;
  };

  Address address_of(PlaneId id, bool in_shadow, const Values& cell) {
    if (in_shadow) return {shadows_[id], cell, number(0)};
    const Plane& plane = s_.planes[id];
    Values indices;
    for (const std::int64_t index : plane.indices) indices.push_back(number(index));
    for (std::size_t axis = 0; axis < cell.size(); ++axis) indices[plane.axes[axis]] = cell[axis];
    return {plane.buffer, indices, number(plane.component)};
  }

  Id load(PlaneId plane, std::int64_t delay, Spot spot) {
    const Address at = address_of(plane, !is_first_ && p_.is_shadowed[plane], cell_of(delay, spot));
    return b_.load(at.buffer, at.indices, at.component, 1).front();
  }

  // The part of the interior that consists of whole threads' columns.
  std::vector<Cells> interior_groups() const {
    std::vector<Cells> box = p_.interior.box;
    const std::int64_t corner = s_.domain[last_].begin;
    box[last_].begin += (pass_.width - ((box[last_].begin - corner) % pass_.width)) % pass_.width;
    box[last_].end -= (box[last_].end - corner) % pass_.width;
    return box;
  }

  void load_entries() {
    std::map<Id, std::vector<std::pair<VersionId, Spot>>> by_guard;
    for (VersionId id = 0; id < pass_.versions.size(); ++id) {
      const Version& version = pass_.versions[id];
      if (!version.is_entry) continue;
      for (const Spot spot : spots()) {
        held_[{id, 0, spot}] = zero(version.plane);
        if (is_inside_ && !version.matters_inside) continue;
        Id is_needed = lies_in(s_.planes[version.plane].cells, version.delay, spot, true);
        if (!version.matters_inside)
          is_needed = both(
              is_needed, b_.unary(Op::Not, lies_in(interior_groups(), version.delay, spot, false)));
        by_guard[is_needed].emplace_back(id, spot);
      }
    }
    for (const auto& [guard, loads] : by_guard) {
      Values loaded;
      Values zeros;
      b_.begin_if(guard);
      for (const auto& [id, spot] : loads) {
        loaded.push_back(load(pass_.versions[id].plane, pass_.versions[id].delay, spot));
        zeros.push_back(zero(pass_.versions[id].plane));
      }
      loaded = b_.end_if(loaded, zeros);
      for (std::size_t k = 0; k < loads.size(); ++k)
        held_[{loads[k].first, 0, loads[k].second}] = loaded[k];
    }
  }

  void store_results() {
    std::map<Id, std::vector<std::pair<VersionId, Spot>>> by_guard;
    const Id is_own_lane = within(lane_, {0, pass_.tile[last_] / pass_.width});
    for (const VersionId id : pass_.stored) {
      const Version& version = pass_.versions[id];
      const Id slice = position_of(version.delay, {}).front();
      const Id is_own_slice =
          both(b_.binary(Op::Le, begin_, slice), b_.binary(Op::Lt, slice, end_));
      for (const Spot spot : spots()) {
        const Id inside = lies_in(s_.planes[version.plane].cells, version.delay, spot, false);
        const Id is_own_row =
            s_.rank() == 2 ? b_.boolean(true)
                           : within(apply(Op::Add, row_in_tile_, spot.row), {0, pass_.tile[1]});
        by_guard[both(both(both(is_own_lane, is_own_row), is_own_slice), inside)].emplace_back(
            id, spot);
      }
    }
    for (const auto& [guard, stores] : by_guard) {
      b_.begin_if(guard);
      for (const auto& [id, spot] : stores) {
        const Version& version = pass_.versions[id];
        const Address at = address_of(version.plane, is_first_ && p_.is_shadowed[version.plane],
                                      cell_of(version.delay, spot));
        b_.store(at.buffer, at.indices, at.component, std::array{held_.at({id, 0, spot})});
      }
      b_.end_if();
    }
  }

  // Moves 32 bits at a time.
  Id from_lane(Id value, std::int64_t distance) {
    const Type type = b_.type(value);
    const int bits = bit_width(type);
    const Type whole = bits == 64 ? Type::U64 : bits == 32 ? Type::U32 : Type::U16;
    const Id raw = is_float(type) ? b_.bit_cast(whole, value) : b_.cast(whole, value);
    Id moved = b_.integer(whole, 0);
    for (int shift = 0; shift < bits; shift += 32) {
      const Id part = b_.cast(Type::I32, b_.binary(Op::Shr, raw, b_.integer(whole, shift)));
      const Id taken = b_.simt(distance < 0 ? SimtKind::ShuffleUp : SimtKind::ShuffleDown,
                               std::array{number(-1), part, number(std::abs(distance))});
      const Id wide = b_.cast(whole, b_.cast(Type::U32, taken));
      moved = b_.binary(Op::Or, b_.binary(Op::Shl, wide, b_.integer(whole, shift)), moved);
    }
    return is_float(type) ? b_.bit_cast(type, moved) : b_.cast(type, moved);
  }

  // Iterations take turns at the two halves of each array, so that one barrier is enough.
  Values shared_place(Id warp) { return {apply(Op::And, iteration_, 1), warp, thread_in_warp_}; }

  void share_rows(const std::map<Key, Id>& older) {
    for (const SharedRow& row : pass_.shared) {
      Values values;
      for (std::int64_t column = 0; column < pass_.width; ++column)
        values.push_back(older.at({row.version, row.age, {row.row, column}}));
      Buffer array = dense_field(b_.type(values[0]), {2, pass_.warps, kWarpSize}, values.size());
      array.kind = BufferKind::Shared;
      array.aligned = array.trusted = true;
      shared_[row] = b_.add_buffer(std::move(array));
      b_.store(shared_[row], shared_place(warp_), number(0), values);
    }
    if (!pass_.shared.empty()) b_.simt(SimtKind::BlockSync, {});
  }

  // What lies beyond the warp or the block is arbitrary, and reaches only cells of the margin.
  Id held(VersionId id, std::int64_t delay, Spot spot) {
    const std::int64_t age = delay - pass_.versions[id].delay;
    if (const auto found = held_.find({id, age, spot}); found != held_.end()) return found->second;
    const auto wrapped = [](std::int64_t at, std::int64_t count) {
      return ((at % count) + count) % count;
    };
    const Spot own{wrapped(spot.row, pass_.height), wrapped(spot.column, pass_.width)};
    if (own.column != spot.column) {
      const Id value = held(id, delay, {spot.row, own.column});
      return held_[{id, age, spot}] = from_lane(value, (spot.column - own.column) / pass_.width);
    }
    const Id warp =
        apply(Op::Add, warp_, wrapped((spot.row - own.row) / pass_.height, pass_.warps));
    const Values row =
        b_.load(shared_.at({id, age, own.row}), shared_place(apply(Op::Rem, warp, pass_.warps)),
                number(0), pass_.width);
    for (std::int64_t column = 0; column < pass_.width; ++column)
      held_[{id, age, {spot.row, column}}] = row[column];
    return row[spot.column];
  }

  void compute(const Step& step, Spot spot) {
    const Stage& stage = *step.stage;
    const auto neighbour = [&](PlaneId plane, std::span<const std::int64_t> offsets) {
      const Spot there{spot.row + (s_.rank() == 3 ? offsets[1] : 0), spot.column + offsets.back()};
      return held(step.inputs.at(plane), step.delay - offsets[0], there);
    };
    std::map<PlaneId, Update> updates;
    const InteriorStage nothing_known{.extent = InteriorStage::Extent::kSome};
    const InteriorStage& known = is_inside_ ? p_.interior.of(stage) : nothing_known;
    if (known.extent != InteriorStage::Extent::kNone)
      updates = compute_cell(s_, stage, known, cell_of(step.delay, spot), neighbour, b_);
    for (const auto& [plane, output] : step.outputs) {
      const Update update =
          updates.contains(plane) ? updates[plane] : Update{b_.boolean(false), zero(plane)};
      // A stage writes nothing out of range, but its condition may rely on a stray load's zero.
      std::vector<Cells> cells = s_.planes[plane].cells;
      for (std::size_t axis = 0; axis < cells.size(); ++axis)
        cells[axis] = overlap(cells[axis], stage.axes[axis].cells);
      const Id earlier =
          p_.overwrites(stage, plane) ? zero(plane) : held(step.inputs.at(plane), step.delay, spot);
      held_[{output, 0, spot}] = b_.select(
          both(lies_in(cells, step.delay, spot, true), update.happens), update.value, earlier);
    }
  }

  const Pipeline& p_;
  const Sweeps& s_;
  const Pass& pass_;
  const bool is_first_;
  const std::vector<BufferId>& shadows_;
  Builder& b_;
  const std::size_t last_;
  Id warp_ = kNoId;  // in its tile
  Id thread_in_warp_ = kNoId;
  Id first_row_ = kNoId;
  Id row_in_tile_ = kNoId;  // the same, counted from the first row that the tile stores
  Id lane_ = kNoId;         // counted from the first whose columns the warp stores
  Id first_group_ = kNoId;  // the group of that lane
  Id group_ = kNoId;        // the thread's first column, divided by the width
  Id begin_ = kNoId;        // the slices that the warp stores
  Id end_ = kNoId;
  Id iteration_ = kNoId;
  bool is_inside_ = false;  // which of the two versions of an iteration is being written
  std::map<Key, Id> held_;
  std::map<SharedRow, BufferId> shared_;
};

// Only the loads that stages and the prelude make for themselves need range checks.
void trust_windows(const Sweeps& sweeps, Signature& signature) {
  for (Buffer& buffer : signature.buffers) buffer.trusted = true;
  const auto check_loads = [&](const Member& member, const Module& m, const auto& is_own) {
    for (Id id = 0; id < m.size(); ++id) {
      if (m.op(id) == Op::Load && is_own(id))
        signature.buffers[member.buffers[m[id].ref]].trusted = false;
    }
  };
  for (const Stage& stage : sweeps.stages) {
    check_loads(sweeps.sequence.members[stage.member], sweeps.module_of(stage), [&](Id load) {
      return stage.uses[load] && std::ranges::count(stage.reads, load, &Read::load) == 0;
    });
  }
  for (const Member& member : sweeps.sequence.members) {
    if (member.prelude)
      check_loads(member, member.prelude->module, [](Id /*load*/) { return true; });
  }
}

void read_ahead(Buffer& buffer, std::uint32_t axis) {
  if (std::ranges::count(buffer.digits, axis, &Digit::axis) != 1) return;
  buffer.read_ahead =
      kSlicesReadAhead * std::ranges::find(buffer.digits, axis, &Digit::axis)->stride;
  if (buffer.read_ahead >= kSmallSpan / 2) buffer.read_ahead = 0;
}

// Its rows are padded, so that they are all aligned.
Buffer shadow_of(const Sweeps& sweeps, const Plane& plane) {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> origin;
  for (const Cells& cells : sweeps.domain) {
    shape.push_back(cells.size());
    origin.push_back(cells.begin);
  }
  shape.back() = (shape.back() + kWarpSize - 1) / kWarpSize * kWarpSize;
  Buffer shadow = dense_field(sweeps.sequence.buffers[plane.buffer].type, std::move(shape));
  shadow.origin = std::move(origin);
  shadow.aligned = shadow.trusted = true;
  read_ahead(shadow, 0);
  return shadow;
}

}  // namespace

Module warp_kernel(const Pipeline& pipeline) {
  const Sweeps& sweeps = pipeline.sweeps;
  Builder out(sweeps.sequence.signature());
  trust_windows(sweeps, out.signature());
  for (const Plane& plane : sweeps.planes) {
    Buffer& buffer = out.signature().buffers[plane.buffer];
    if (buffer.trusted) read_ahead(buffer, plane.axes[0]);
  }
  std::vector<BufferId> shadows(sweeps.planes.size());
  for (PlaneId plane = 0; plane < shadows.size(); ++plane) {
    if (pipeline.is_shadowed[plane])
      shadows[plane] = out.add_buffer(shadow_of(sweeps, sweeps.planes[plane]));
  }
  write_prelude(sweeps.sequence, out);
  for (std::size_t k = 0; k < pipeline.passes.size(); ++k)
    PassWriter(pipeline, k, shadows, out).write();
  return out.finish();
}

}  // namespace taichi_like::codegen::fusion
