#include "codegen/fusion/pipeline.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>

#include "runtime/launch_abi.h"

namespace taichi_like::codegen::fusion {
namespace {

using namespace ir;

constexpr auto kWidths = std::to_array<std::int64_t>({4, 2, 1});
constexpr auto kHeights = std::to_array<std::int64_t>({4, 3, 2, 1});
constexpr auto kWarpCounts = std::to_array<std::int64_t>({16, 8});
// A block has 64 Ki registers, and a thread at most 255. The estimate runs low by about a quarter.
constexpr std::int64_t kBlockRegisters = 48 << 10;
constexpr std::int64_t kThreadRegisters = 192;
constexpr std::int64_t kMostSharedBytes = 64 << 10;
// Plain stencils reach about three quarters of the memory's bandwidth.
constexpr double kPlainEfficiency = 0.75;
constexpr std::int64_t kSectorBytes = 32;
constexpr std::int64_t kOtherRegisters = 24;
// More would take seconds to compile, and leave the instruction cache.
constexpr double kMostInstructions = 2500;
// Arithmetic and memory overlap only in part, and less if a multiprocessor holds few warps.
constexpr double kUnhiddenShare = 0.3;
constexpr std::int64_t kEnoughWarps = 16;
// The share of a margin's loads that miss the cache.
constexpr double kMarginMisses = 0.3;
constexpr double kAccessInstructions = 6;
// Tiles at an edge take about twice as long as those in the interior.
constexpr double kEdgeFactor = 1.2;
constexpr double kPlainLoopInstructions = 15;

void widen(Margin& margin, const Margin& other) {
  margin = {std::max(margin.below, other.below), std::max(margin.above, other.above)};
}

std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

bool is_shifted(const Read& read, std::size_t axis) {
  return std::ranges::any_of(read.shifts[axis],
                             [](const Shift& shift) { return shift.offset != 0; });
}

class Planner {
 public:
  Planner(Pipeline& pipeline, const WarpCosts& costs)
      : p_(pipeline), s_(pipeline.sweeps), costs_(costs) {}

  void run() {
    std::size_t half = 0;
    for (std::size_t seen = 0; half < s_.stages.size(); ++half) {
      if (!s_.stages[half].is_face() && seen++ == (s_.sweep_count() + 1) / 2) break;
    }
    add_steps(0, std::span(s_.stages).first(half));
    add_steps(1, std::span(s_.stages).subspan(half));
    p_.is_shadowed.resize(s_.planes.size());
    for (PlaneId plane = 0; plane < s_.planes.size(); ++plane) choose_stores(plane);
    double time = 0;
    for (Pass& pass : p_.passes) {
      schedule(pass);
      time += choose_tile(pass);
    }
    double arithmetic = 0;
    for (const Stage& stage : s_.stages)
      arithmetic += stage.cell_count() * (cost_of(stage) + kPlainLoopInstructions);
    p_.speed_up = std::max(arithmetic, s_.plain_traffic() * costs_.byte / kPlainEfficiency) / time;
  }

 private:
  VersionId current(std::size_t k, PlaneId plane) {
    std::vector<Version>& versions = p_.passes[k].versions;
    const auto [found, is_new] = current_[k].try_emplace(plane, versions.size());
    if (is_new) versions.push_back({.plane = plane, .is_entry = true});
    return found->second;
  }

  void add_steps(std::size_t k, std::span<const Stage> stages) {
    Pass& pass = p_.passes[k];
    for (const Stage& stage : stages) {
      Step step{&stage};
      for (const Read& read : stage.reads) {
        for (const PlaneId plane : read.planes) {
          step.inputs[plane] = current(k, plane);
          pass.versions[step.inputs[plane]].is_read = true;
        }
      }
      for (const Write& write : stage.writes) {
        for (const PlaneId plane : write.planes) {
          if (step.outputs.contains(plane)) continue;
          if (!p_.overwrites(stage, plane)) {
            step.inputs[plane] = current(k, plane);
            pass.versions[step.inputs[plane]].matters_inside |=
                !p_.interior.of(stage).writes_every_cell;
          }
          step.outputs[plane] = current_[k][plane] = pass.versions.size();
          pass.versions.push_back({.plane = plane});
          writers_[k][plane].push_back(&stage);
        }
      }
      pass.steps.push_back(std::move(step));
    }
  }

  // Whether the stages all write the same cells.
  bool write_alike(const std::vector<const Stage*>& stages, PlaneId plane) const {
    const auto overwrites = [&](const Stage* stage) { return p_.overwrites(*stage, plane); };
    const auto is_like_first = [&](const Stage* stage) {
      const Member& own = s_.sequence.members[stage->member];
      const Member& first = s_.sequence.members[stages[0]->member];
      return stage->is_steady && own.outline == first.outline && own.buffers == first.buffers &&
             stage->writes[0].store == stages[0]->writes[0].store;
    };
    return stages.size() < 2 || std::ranges::all_of(stages, overwrites) ||
           std::ranges::all_of(stages, is_like_first);
  }

  bool holds_entry(std::size_t k, PlaneId plane) const {
    return std::ranges::any_of(p_.passes[k].versions, [&](const Version& version) {
      return version.plane == plane && version.is_entry && version.is_read;
    });
  }

  // A pass may store a plane in place if it uses its old values only at cells that it leaves alone.
  void choose_stores(PlaneId plane) {
    const std::vector<const Stage*>& early = writers_[0][plane];
    const std::vector<const Stage*>& late = writers_[1][plane];
    const auto is_safe_in_place = [&](std::size_t k) {
      return writers_[k][plane].empty() ||
             (!holds_entry(k, plane) && write_alike(writers_[k][plane], plane));
    };
    std::vector<const Stage*> all = early;
    all.insert(all.end(), late.begin(), late.end());
    const bool is_dead_between = !late.empty() && !holds_entry(1, plane) &&
                                 (write_alike(all, plane) || p_.overwrites(*late[0], plane));
    const bool is_shadowed = !is_safe_in_place(1)
                                 ? !(is_dead_between && p_.overwrites(*late[0], plane))
                                 : !is_dead_between && !is_safe_in_place(0);
    p_.is_shadowed[plane] = is_shadowed;
    if (is_shadowed || (!early.empty() && !is_dead_between)) store(0, plane);
    if (is_shadowed || !late.empty()) store(1, plane);
  }

  void store(std::size_t k, PlaneId plane) {
    const VersionId last = current(k, plane);
    p_.passes[k].versions[last].is_read = true;
    p_.passes[k].stored.push_back(last);
  }

  // Calls visit(version, shift, crosses_rows) for each input of a step, with each of its shifts
  // along an axis.
  template <class Visit>
  void each_input(const Step& step, std::size_t axis, const Visit& visit) const {
    for (const auto& [plane, input] : step.inputs) {
      if (step.outputs.contains(plane)) visit(input, Shift{}, false);
    }
    for (const Read& read : step.stage->reads) {
      const bool crosses_rows = s_.rank() == 3 && is_shifted(read, 1);
      for (const PlaneId plane : read.planes) {
        for (const Shift& shift : read.shifts[axis])
          visit(step.inputs.at(plane), shift, crosses_rows);
      }
    }
  }

  // Warps exchange rows once in each iteration, so they see only what earlier ones computed.
  void schedule(Pass& pass) const {
    for (Step& step : pass.steps) {
      step.delay = 1;
      each_input(step, 0, [&](VersionId id, const Shift& shift, bool crosses_rows) {
        const Version& input = pass.versions[id];
        const bool waits = input.is_entry || crosses_rows;
        step.delay = std::max(step.delay, input.delay + shift.offset + (waits ? 1 : 0));
      });
      for (const auto& [plane, output] : step.outputs) pass.versions[output].delay = step.delay;
      pass.delay = std::max(pass.delay, step.delay);
    }
    // An entry is loaded one iteration before it is first used, which hides the latency.
    std::map<VersionId, std::int64_t> latest;
    for (const Step& step : pass.steps) {
      each_input(step, 0, [&](VersionId id, const Shift& shift, bool /*crosses_rows*/) {
        if (!pass.versions[id].is_entry) return;
        std::int64_t& delay = latest.try_emplace(id, pass.delay).first->second;
        pass.versions[id].delay = delay = std::min(delay, step.delay - shift.offset - 1);
      });
    }
    for (const Step& step : pass.steps) {
      each_input(step, 0, [&](VersionId id, const Shift& shift, bool /*crosses_rows*/) {
        Version& input = pass.versions[id];
        input.age = std::max(input.age, step.delay - shift.offset - input.delay);
      });
    }
    for (Version& version : pass.versions) version.matters_inside |= version.is_read;
  }

  // A read from a face that stays within the face's own tile needs no margin.
  bool stays_in_edge_tile(const Shift& shift, std::size_t axis, std::int64_t tile) const {
    const Cells& all = s_.domain[axis];
    if (axis == 0 || s_.wraps[axis]) return false;
    if (shift.offset > 0) return shift.cells.end + shift.offset <= all.begin + tile;
    return shift.cells.begin + shift.offset >= all.begin + round_up(all.size(), tile) - tile;
  }

  Margin find_margins(const Pass& pass, std::size_t axis, std::int64_t tile) const {
    std::vector<Margin> margins(pass.versions.size());
    Margin widest;
    for (const Step& step : std::views::reverse(pass.steps)) {
      Margin own;
      for (const auto& [plane, output] : step.outputs) widen(own, margins[output]);
      each_input(step, axis, [&](VersionId input, const Shift& shift, bool /*crosses_rows*/) {
        const std::int64_t offset = stays_in_edge_tile(shift, axis, tile) ? 0 : shift.offset;
        widen(margins[input], own);
        widen(margins[input], {own.below - offset, own.above + offset});
        widen(widest, margins[input]);
      });
    }
    return widest;
  }

  // Takes the longest tile that fits the span with its margins, in whole units. Along rows it also
  // stores whole sectors of f32, which the cache need not read first.
  bool fit(Pass& pass, std::size_t axis, std::int64_t span, std::int64_t unit) const {
    const std::int64_t step = axis + 1 == s_.rank() ? kSectorBytes / byte_size(Type::F32) : 1;
    for (std::int64_t tile = span; tile > 0; tile -= step) {
      const Margin needed = find_margins(pass, axis, tile);
      const Margin margin{round_up(needed.below, unit), round_up(needed.above, unit)};
      if (margin.below + tile + margin.above > span) continue;
      pass.tile[axis] = tile;
      pass.margins[axis] = margin;
      pass.tiles *= round_up(s_.domain[axis].size(), tile) / tile;
      return true;
    }
    return false;
  }

  static void find_shared_rows(Pass& pass) {
    for (const Step& step : pass.steps) {
      for (const Read& read : step.stage->reads) {
        const auto share = [&](std::int64_t slice, std::int64_t row) {
          if (0 <= row && row < pass.height) return;
          for (const PlaneId plane : read.planes) {
            const VersionId input = step.inputs.at(plane);
            pass.shared.insert({input, step.delay - slice - pass.versions[input].delay,
                                ((row % pass.height) + pass.height) % pass.height});
          }
        };
        for (const Shift& along : read.shifts[0]) {
          for (const Shift& across : read.shifts[1]) {
            for (std::int64_t row = 0; row < pass.height; ++row)
              share(along.offset, row + across.offset);
          }
        }
      }
    }
  }

  std::optional<Pass> with_shape(Pass pass, std::int64_t width, std::int64_t height,
                                 std::int64_t warps) const {
    pass.width = width;
    pass.height = height;
    pass.warps = warps;
    pass.tile.assign(s_.rank(), 1);
    pass.margins.assign(s_.rank(), find_margins(pass, 0, 1));
    if (!fit(pass, s_.rank() - 1, width * abi::kWarpSize, width)) return std::nullopt;
    if (s_.rank() == 2) return pass;
    find_shared_rows(pass);
    return fit(pass, 1, height * warps, 1) ? std::optional(std::move(pass)) : std::nullopt;
  }

  double choose_tile(Pass& pass) const {
    double least = std::numeric_limits<double>::infinity();
    std::optional<Pass> best;
    const auto consider = [&](std::int64_t width, std::int64_t height, std::int64_t warps) {
      std::optional<Pass> shaped = with_shape(pass, width, height, warps);
      const auto time = shaped ? time_of(*shaped) : std::nullopt;
      if (!time || *time >= least) return;
      least = *time;
      best = std::move(shaped);
    };
    for (const std::int64_t width : kWidths) {
      if (s_.rank() == 2) consider(width, 1, 1);
      for (const std::int64_t height : kHeights) {
        for (const std::int64_t warps : kWarpCounts) {
          if (s_.rank() == 3) consider(width, height, warps);
        }
      }
    }
    if (!best) throw Obstacle("a thread has too few registers for the values between sweeps");
    pass = *std::move(best);
    return least;
  }

  // The arithmetic of one cell. Indices and boundary tests are mostly computed once for many cells.
  double cost_of(const Stage& stage) const {
    const Module& m = s_.module_of(stage);
    std::vector<bool> is_data(m.size());
    double cost = 0;
    for (Id id = 0; id < m.size(); ++id) {
      is_data[id] = m.op(id) == Op::Result ||
                    std::ranges::any_of(m.operands(id), [&](Id used) { return is_data[used]; });
      if (!stage.uses[id]) continue;
      if (m.op(id) == Op::Load && std::ranges::count(stage.reads, id, &Read::load) == 0)
        cost += kAccessInstructions;
      if (is_pure(m.op(id)) && is_data[id])
        cost += info(m.op(id)).cost * (m.type(id) == Type::F64 ? costs_.f64_factor : 1);
    }
    return cost;
  }

  std::int64_t bytes_of(const Version& version) const {
    return byte_size(s_.sequence.buffers[s_.planes[version.plane].buffer].type);
  }

  std::int64_t registers_of(const Pass& pass) const {
    std::int64_t values = 0;
    for (const Version& version : pass.versions)
      values += (version.age + (version.is_entry ? 1 : 0)) *
                std::max<std::int64_t>(bytes_of(version) / 4, 1);
    std::int64_t widest_step = 0;
    for (const Step& step : pass.steps)
      widest_step = std::max(widest_step, std::ssize(step.outputs));
    return ((values + widest_step) * pass.width * pass.height) + kOtherRegisters;
  }

  bool fits_on_chip(const Pass& pass) const {
    const std::int64_t threads = pass.warps * abi::kWarpSize;
    std::int64_t shared_bytes = 0;
    for (const SharedRow& row : pass.shared)
      shared_bytes += 2 * threads * pass.width * bytes_of(pass.versions[row.version]);
    return registers_of(pass) <= std::min(kThreadRegisters, kBlockRegisters / threads) &&
           shared_bytes <= kMostSharedBytes;
  }

  // Of one thread in one iteration, in the interior.
  double instructions_of(const Pass& pass) const {
    double each_cell = 0;
    double each_row = 0;
    for (const Version& version : pass.versions) {
      each_cell += static_cast<double>(version.age);  // the moves that make its slices older
      if (version.is_entry && version.matters_inside) each_row += kAccessInstructions;
    }
    for (const Step& step : pass.steps) {
      const InteriorStage& inside = p_.interior.of(*step.stage);
      if (inside.extent == InteriorStage::Extent::kNone) continue;
      each_cell +=
          cost_of(*step.stage) + (inside.writes_every_cell ? 0 : 2.0 * step.outputs.size());
      for (const Read& read : step.stage->reads)
        each_row += is_shifted(read, s_.rank() - 1) ? 2.0 * read.planes.size() : 0;
    }
    return ((each_cell * pass.width + each_row) * pass.height) +
           (kAccessInstructions * pass.shared.size());
  }

  // Nothing if the tile needs too many registers or instructions.
  std::optional<double> time_of(const Pass& pass) const {
    const double instructions = instructions_of(pass);
    if (!fits_on_chip(pass) || instructions > kMostInstructions) return std::nullopt;
    double grid = 1;
    for (const Cells& cells : s_.domain) grid *= static_cast<double>(cells.size());
    const auto threads =
        static_cast<double>(pass.tiles * pass.warps * abi::kWarpSize * s_.domain[0].size());
    const double loaded = grid + (kMarginMisses * (threads * pass.width * pass.height - grid));
    double bytes = 0;
    for (const Version& version : pass.versions)
      bytes += version.is_entry && version.matters_inside ? loaded * bytes_of(version) : 0;
    for (const VersionId stored : pass.stored) bytes += grid * bytes_of(pass.versions[stored]);
    const double arithmetic = instructions * threads * kEdgeFactor;
    const double memory = bytes * costs_.byte;
    const std::int64_t warps =
        std::max<std::int64_t>(kBlockRegisters / registers_of(pass) / abi::kWarpSize / pass.warps,
                               1) *
        pass.warps;
    const double unhidden =
        kUnhiddenShare * kEnoughWarps / static_cast<double>(std::min(warps, kEnoughWarps));
    return std::max(arithmetic, memory) + (unhidden * std::min(arithmetic, memory));
  }

  Pipeline& p_;
  const Sweeps& s_;
  const WarpCosts& costs_;
  std::array<std::map<PlaneId, VersionId>, 2> current_;
  std::array<std::map<PlaneId, std::vector<const Stage*>>, 2> writers_;
};

}  // namespace

Pipeline::Pipeline(const Sweeps& stages, const WarpCosts& costs)
    : sweeps(stages), interior(stages) {
  Planner(*this, costs).run();
}

bool Pipeline::overwrites(const Stage& stage, PlaneId plane) const {
  return stage.is_unconditional &&
         std::ranges::equal(stage.axes, sweeps.planes[plane].cells, {}, &Placement::cells);
}

}  // namespace taichi_like::codegen::fusion
