// Turns mutable locals into SSA values: results of ifs and carried values of loops. A run-time
// index into a small local becomes a chain of selects; a large one stays in memory.
#include <algorithm>
#include <iterator>
#include <map>

#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class PromoteLocals : public Rewriter {
 public:
  explicit PromoteLocals(const Module& module)
      : Rewriter(module), in_memory_(locals_in_memory(module)), first_cell_(module.size()) {}

 private:
  using Cells = std::vector<std::size_t>;  // a cell is one scalar of a local

  void rewrite(Id id) override {
    switch (in.op(id)) {
      case Op::Local:
        if (in_memory_[id]) return copy(id);
        first_cell_[id] = current_.size();
        current_.resize(current_.size() + in[id].count, out.integer(in.type(id), 0));
        return;
      case Op::Get:
        return bind(id, read(id));
      case Op::Set:
        return write(id, map(in.operand(id, 2)));
      case Op::Update:
        bind(id, read(id));
        return write(id, out.binary(in[id].combine, map(id), map(in.operand(id, 2))));
      case Op::If:
        return rewrite_if(id);
      case Op::Function:
        return rewrite_function(id);
      case Op::Call: {
        const Cells& cells = threaded_.at(in.operand(id, 0));
        return bind_results(id, assign(cells, copy_call(id, with_cells({}, cells))));
      }
      case Op::For:
      case Op::While:
        return rewrite_loop(id);
      default:
        return copy(id);
    }
  }

  Id selects(Id index, std::uint32_t k) {
    return out.binary(Op::Eq, out.cast(Type::I32, index), out.integer(Type::I32, k));
  }

  // The accessed cell, if the index is a constant within range.
  std::optional<std::size_t> known_cell(Id access) const {
    const Id local = in.operand(access, 0);
    const auto index = in.integer(in.operand(access, 1));
    if (!index || *index < 0 || *index >= in[local].count) return std::nullopt;
    return first_cell_[local] + *index;
  }

  Id read(Id access) {
    if (const auto cell = known_cell(access); cell && !in_memory_[in.operand(access, 0)]) {
      return current_[*cell];
    }
    const Id local = in.operand(access, 0);
    const Id index = map(in.operand(access, 1));
    if (in_memory_[local]) return out.get(map(local), index);
    Id value = current_[first_cell_[local]];
    for (std::uint32_t k = 1; k < in[local].count; ++k) {
      value = out.select(selects(index, k), current_[first_cell_[local] + k], value);
    }
    return value;
  }

  void write(Id access, Id value) {
    const Id local = in.operand(access, 0);
    const Id index = map(in.operand(access, 1));
    if (in_memory_[local]) return out.set(map(local), index, value);
    if (const auto cell = known_cell(access)) {
      current_[*cell] = value;
      return;
    }
    for (std::uint32_t k = 0; k < in[local].count; ++k) {
      Id& cell = current_[first_cell_[local] + k];
      cell = out.select(selects(index, k), value, cell);
    }
  }

  // The cells defined outside `owner` that its regions may write.
  Cells assigned_in(Id owner) const {
    Cells cells;
    for (Id id = owner; id < in[owner].ref; ++id) {
      if (in.op(id) == Op::Call && in.operand(id, 0) < owner) {
        std::ranges::copy(threaded_.at(in.operand(id, 0)), std::back_inserter(cells));
      }
      if (in.op(id) != Op::Set && in.op(id) != Op::Update) continue;
      const Id local = in.operand(id, 0);
      if (local > owner || in_memory_[local]) continue;
      if (const auto cell = known_cell(id)) {
        cells.push_back(*cell);
      } else {
        for (std::uint32_t k = 0; k < in[local].count; ++k) cells.push_back(first_cell_[local] + k);
      }
    }
    std::ranges::sort(cells);
    cells.erase(std::ranges::unique(cells).begin(), cells.end());
    return cells;
  }

  Values with_cells(Values values, const Cells& cells) const {
    for (const std::size_t cell : cells) values.push_back(current_[cell]);
    return values;
  }

  // Assigns the trailing `values` to the cells, and returns the rest.
  Ids assign(const Cells& cells, Ids values) {
    const std::size_t own = values.size() - cells.size();
    for (std::size_t k = 0; k < cells.size(); ++k) current_[cells[k]] = values[own + k];
    return values.first(own);
  }

  void rewrite_if(Id id) {
    const Id condition = map(in.operand(id, 0));
    if (out.module().constant(condition)) return copy(id);
    const Cells cells = assigned_in(id);
    const Values before = with_cells({}, cells);
    out.begin_if(condition);
    const Values then_values = with_cells(rewrite_region(in.first_region(id)), cells);
    out.begin_else();
    assign(cells, before);
    const Values else_values = with_cells(rewrite_region(in.second_region(id)), cells);
    const Values results = out.end_if(then_values, else_values);
    bind_results(id, assign(cells, results));
  }

  // Binds a region's first `own` arguments, and binds the cells to the remaining ones.
  void bind_carried(Id id, Id output, std::size_t own, const Cells& cells) {
    bind_arguments(id, output, own);
    for (std::size_t k = 0; k < cells.size(); ++k)
      current_[cells[k]] = Module::argument(output, own + k);
  }

  void rewrite_loop(Id id) {
    const Cells cells = assigned_in(id);
    const Values inits = with_cells(map(in.inits(id)), cells);
    const std::size_t rank = in.rank(id);
    const Id loop = in.op(id) == Op::While
                        ? out.begin_while(inits)
                        : out.begin_for(map(in.operands(id).first(2 * rank)), inits);
    bind_carried(id, loop, rank + in[id].count, cells);
    Values yielded = with_cells(rewrite_region(in.first_region(id)), cells);
    if (in.op(id) == Op::While) {
      out.begin_while_body(yielded.front(), Ids(yielded).subspan(1));
      yielded = with_cells(rewrite_region(in.second_region(id)), cells);
    }
    const Values results = out.end_loop(yielded);
    bind_results(id, assign(cells, results));
  }

  // The outer cells that a function writes become extra arguments and results of every call.
  void rewrite_function(Id id) {
    const Cells& cells = threaded_[id] = assigned_in(id);
    const Id function = out.begin_function(with_cells(map(in.operands(id)), cells));
    bind_carried(id, function, in[id].operand_count, cells);
    bind_results(
        id,
        assign(cells, out.end_function(with_cells(rewrite_region(in.first_region(id)), cells))));
  }

  std::map<Id, Cells> threaded_;  // by function
  std::vector<bool> in_memory_;
  std::vector<std::size_t> first_cell_;  // by local
  Values current_;                       // by cell
};

}  // namespace

Module promote_locals(const Module& module) { return PromoteLocals(module).run(); }

}  // namespace taichi_like::codegen
