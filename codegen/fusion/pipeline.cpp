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
constexpr std::int64_t kMostRows = 16;
constexpr std::int64_t kSectorBytes = 32;
constexpr std::int64_t kOtherRegisters = 24;
// More would take seconds to compile, and leave the instruction cache.
constexpr double kMostInstructions = 2500;
// With few warps on a multiprocessor, arithmetic and memory overlap only in part.
constexpr double kUnhiddenShare = 0.4;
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

// An entry is loaded one iteration before it is used, which hides the latency.
std::int64_t first_use(const Version& version) { return version.is_entry ? 1 : version.delay; }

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
    p_.speed_up = std::max(arithmetic, s_.plain_traffic() * costs_.byte) / time;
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
            pass.versions[step.inputs[plane]].matters_inside |= !p_.interior.of(stage).writes_every_cell;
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
    const bool is_shadowed =
        !is_safe_in_place(1) ? !(is_dead_between && p_.overwrites(*late[0], plane))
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

  // Calls visit(version, shifts) for each input of a step, with its shifts along an axis.
  template <class Visit>
  static void each_input(Pass& pass, const Step& step, std::size_t axis, const Visit& visit) {
    for (const auto& [plane, input] : step.inputs) {
      if (step.outputs.contains(plane))
        visit(pass.versions[input], Shift{});
    }
    for (const Read& read : step.stage->reads) {
      for (const PlaneId plane : read.planes) {
        for (const Shift& shift : read.shifts[axis]) visit(pass.versions[step.inputs.at(plane)], shift);
      }
    }
  }

  static void schedule(Pass& pass) {
    for (Step& step : pass.steps) {
      step.delay = 1;
      each_input(pass, step, 0, [&](const Version& input, const Shift& shift) {
        step.delay = std::max(step.delay, first_use(input) + shift.offset);
      });
      for (const auto& [plane, output] : step.outputs) pass.versions[output].delay = step.delay;
      pass.delay = std::max(pass.delay, step.delay);
    }
    // Each entry is loaded as late as it can be.
    std::map<Version*, std::int64_t> latest;
    for (const Step& step : pass.steps) {
      each_input(pass, step, 0, [&](Version& input, const Shift& shift) {
        if (!input.is_entry) return;
        std::int64_t& delay = latest.try_emplace(&input, pass.delay).first->second;
        input.delay = delay = std::min(delay, step.delay - shift.offset - 1);
      });
    }
    for (const Step& step : pass.steps) {
      each_input(pass, step, 0, [&](Version& input, const Shift& shift) {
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

  Margin find_margins(Pass& pass, std::size_t axis, std::int64_t tile) const {
    for (Version& version : pass.versions) version.margins[axis] = {};
    Margin widest;
    for (Step& step : std::views::reverse(pass.steps)) {
      Margin& own = step.margins[axis] = {};
      for (const auto& [plane, output] : step.outputs) widen(own, pass.versions[output].margins[axis]);
      for (const auto& [plane, output] : step.outputs) pass.versions[output].margins[axis] = own;
      each_input(pass, step, axis, [&](Version& input, const Shift& shift) {
        const std::int64_t offset = stays_in_edge_tile(shift, axis, tile) ? 0 : shift.offset;
        widen(input.margins[axis], own);
        widen(input.margins[axis], {own.below - offset, own.above + offset});
        widen(widest, input.margins[axis]);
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

  bool shape(Pass& pass, std::int64_t width, std::int64_t rows) const {
    pass.width = width;
    pass.tiles = 1;
    pass.tile.assign(s_.rank(), 1);
    pass.margins.resize(s_.rank());
    for (Version& version : pass.versions) version.margins.resize(s_.rank());
    for (Step& step : pass.steps) step.margins.resize(s_.rank());
    pass.margins[0] = find_margins(pass, 0, 1);
    return fit(pass, s_.rank() - 1, width * abi::kWarpSize, width) &&
           (s_.rank() == 2 || fit(pass, 1, rows, 1));
  }

  double choose_tile(Pass& pass) const {
    double best = std::numeric_limits<double>::infinity();
    std::optional<std::pair<std::int64_t, std::int64_t>> chosen;
    for (const std::int64_t width : kWidths) {
      for (std::int64_t rows = s_.rank() == 2 ? 1 : kMostRows; rows > 0; --rows) {
        if (getenv("FW") && (width != atoi(getenv("FW")) || (s_.rank() == 3 && rows != atoi(getenv("FR"))))) continue; // TMP
        const auto time = shape(pass, width, rows) ? time_of(pass) : std::nullopt;
        if (!time || *time >= best) continue;
        best = *time;
        chosen = {width, rows};
      }
    }
    if (!chosen) throw Obstacle("a thread has too few registers for the values between sweeps");
    if (getenv("FV")) fprintf(stderr, "steps %zu W %ld rows %ld time %.3g\n", pass.steps.size(), chosen->first, chosen->second, best / 29.5e6); // TMP
    shape(pass, chosen->first, chosen->second);
    return best;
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

  // Nothing if the tile needs too many registers or instructions.
  std::optional<double> time_of(const Pass& pass) const {
    const auto cells_in = [&](const std::vector<Margin>& margins) {
      return pass.width * (s_.rank() == 2 ? 1 : margins[1].below + pass.tile[1] + margins[1].above);
    };
    const auto bytes_of = [&](const Version& version) {
      return byte_size(s_.sequence.buffers[s_.planes[version.plane].buffer].type);
    };
    double grid = 1;
    for (const Cells& cells : s_.domain) grid *= static_cast<double>(cells.size());
    const auto lanes = static_cast<double>(pass.tiles * abi::kWarpSize * s_.domain[0].size());

    std::int64_t carried = 0;
    std::int64_t fresh = 0;
    double instructions = 0;
    double bytes = 0;
    for (const Version& version : pass.versions) {
      const std::int64_t cells = cells_in(version.margins);
      carried += version.age * cells * std::max(bytes_of(version) / 4, 1);
      if (!version.is_entry) continue;
      fresh += cells * std::max(bytes_of(version) / 4, 1);
      if (!version.matters_inside) continue;
      instructions += kAccessInstructions * static_cast<double>(cells / pass.width);
      bytes += bytes_of(version) * (grid + kMarginMisses * (lanes * static_cast<double>(cells) - grid));
    }
    for (const VersionId stored : pass.stored) bytes += bytes_of(pass.versions[stored]) * grid;
    std::int64_t widest_step = 0;
    for (const Step& step : pass.steps) {
      const std::int64_t cells = cells_in(step.margins);
      widest_step = std::max(widest_step, cells * std::ssize(step.outputs));
      const InteriorStage& inside = p_.interior.of(*step.stage);
      if (inside.extent == InteriorStage::Extent::kNone) continue;
      double shuffles = 0;
      for (const Read& read : step.stage->reads) {
        const auto is_aside = [](const Shift& shift) { return shift.offset != 0; };
        if (std::ranges::any_of(read.shifts.back(), is_aside)) shuffles += std::ssize(read.planes);
      }
      const double selects = inside.writes_every_cell ? 0 : static_cast<double>(step.outputs.size());
      instructions += static_cast<double>(cells) *
                      (cost_of(*step.stage) + 2 * selects + 2 * shuffles / pass.width);
    }
    instructions += static_cast<double>(carried);
    if (!getenv("FW")) // TMP
    if (carried + fresh + widest_step + kOtherRegisters > costs_.registers ||
        instructions > kMostInstructions) {
      return std::nullopt;
    }
    const double arithmetic = instructions * lanes * kEdgeFactor;
    const double memory = bytes * costs_.byte;
    return std::max(arithmetic, memory) + kUnhiddenShare * std::min(arithmetic, memory);
  }

  Pipeline& p_;
  const Sweeps& s_;
  const WarpCosts& costs_;
  std::array<std::map<PlaneId, VersionId>, 2> current_;
  std::array<std::map<PlaneId, std::vector<const Stage*>>, 2> writers_;
};

}  // namespace

Pipeline::Pipeline(const Sweeps& stages, const WarpCosts& costs) : sweeps(stages), interior(stages) {
  Planner(*this, costs).run();
}

bool Pipeline::overwrites(const Stage& stage, PlaneId plane) const {
  return stage.is_unconditional &&
         std::ranges::equal(stage.axes, sweeps.planes[plane].cells, {}, &Placement::cells);
}

}  // namespace taichi_like::codegen::fusion
