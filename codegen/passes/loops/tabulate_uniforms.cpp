// Computes costly values that all iterations of a parallel loop share once, ahead of the loop, into
// a table in scratch memory. They may depend on the index of one inner loop with constant bounds,
// which then selects a row:
//
//   parallel (%i) {                          parallel (%k) { store @table[%k], sin @angle[%k] }
//     for (%k) { ... sin @angle[%k] }   =>   parallel (%i) { for (%k) { ... load @table[%k] } }
//   }
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/operands.h"
#include "codegen/analysis/values.h"
#include "codegen/ir/rewriter.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kMaxRows = 1024;
constexpr std::size_t kMaxEntries = 256;  // of a loop's tables, in each row
constexpr int kMinValueCost = 20;         // so that a load is clearly cheaper
constexpr double kMinIterationCost = 100;
constexpr std::int64_t kAssumedIterations = 1 << 20;
constexpr std::int64_t kAssumedInnerTrips = 8;

// The entries of each table, by the loop whose index selects the row. That is the parallel loop
// itself for a table with one row.
using Tables = std::map<Id, std::set<Id>>;

class SharedValues {
 public:
  SharedValues(const Module& module, Id loop)
      : m_(module), loop_(loop), written_(written_buffers(module, loop)) {
    for (Id id = loop + 1; id <= m_[loop].ref; ++id) facts_.push_back(infer(id));
  }

  // Empty if they would save less than `min_work`.
  Tables tables(double min_work) const {
    Tables tables;
    Values entries;
    for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
      if (is_entry(id)) continue;
      for (const Id operand : m_.operands(id)) {
        if (is_entry(operand) && tables[fact(operand).rows].insert(operand).second)
          entries.push_back(operand);
      }
    }
    const double saving = cost_of(entries);
    const auto iterations =
        static_cast<double>(constant_trips(m_, loop_).value_or(kAssumedIterations));
    const bool pays = saving >= kMinIterationCost && saving * iterations >= min_work;
    return pays && entries.size() <= kMaxEntries ? tables : Tables{};
  }

 private:
  struct Fact {
    Id rows = kNoId;  // as in Tables; kNoId if the value differs between iterations
    int cost = 0;     // of its arithmetic, up to kMinValueCost
  };

  Fact fact(Id id) const { return m_.contains(loop_, id) ? facts_[id - loop_ - 1] : Fact{loop_}; }

  // Integers stay in the loop, where analyses of indices can see them.
  bool is_entry(Id id) const {
    return is_pure(m_.op(id)) && fact(id).cost >= kMinValueCost && is_float(m_.type(id));
  }

  Fact infer(Id id) const {
    const Instruction& at = m_[id];
    if (at.op == Op::Argument) {
      const std::int64_t rows =
          m_.op(at.ref) == Op::For ? constant_trips(m_, at.ref).value_or(0) : 0;
      const bool is_row = id == Module::argument(at.ref, 0) && rows > 0 && rows <= kMaxRows;
      return {is_row ? at.ref : kNoId};
    }
    if (at.op == Op::Result) return {m_.op(at.ref) == Op::Load ? fact(at.ref).rows : kNoId};
    if (!is_pure(at.op) && !(at.op == Op::Load && can_read_early(at.ref))) return {};
    Fact joined{loop_, info(at.op).cost};
    for (const Id operand : m_.operands(id)) {
      const Fact own = fact(operand);
      if (own.rows == kNoId ||
          (own.rows != loop_ && joined.rows != loop_ && own.rows != joined.rows))
        return {};
      joined = {std::max(joined.rows, own.rows), std::min(joined.cost + own.cost, kMinValueCost)};
    }
    return joined;
  }

  // A read out of range is harmless, except of the compiler's own buffers, which have no checks.
  bool can_read_early(BufferId id) const {
    const Buffer& buffer = m_.buffer(id);
    return !written_[id] && !buffer.may_alias && !buffer.trusted &&
           buffer.kind != BufferKind::Shared;
  }

  // The work of computing these values in one iteration.
  double cost_of(Ids entries) const {
    const Values steps = steps_to(m_, loop_, entries);
    std::vector<std::pair<Id, double>> open{{m_[loop_].ref, 1}};  // loops: their ends and rounds
    double cost = 0;
    for (Id id = loop_ + 1; id < m_[loop_].ref; ++id) {
      while (id > open.back().first) open.pop_back();
      if (std::ranges::binary_search(steps, id)) cost += info(m_.op(id)).cost * open.back().second;
      if (!is_loop(m_.op(id))) continue;
      const std::int64_t trips = m_.op(id) == Op::For
                                     ? constant_trips(m_, id).value_or(kAssumedInnerTrips)
                                     : kAssumedInnerTrips;
      open.emplace_back(m_[id].ref, open.back().second * static_cast<double>(trips));
    }
    return cost;
  }

  const Module& m_;
  Id loop_;
  std::vector<bool> written_;
  std::vector<Fact> facts_;  // of the instructions inside the loop
};

class TabulateUniforms : public Rewriter {
 public:
  TabulateUniforms(const Module& module, std::map<Id, Tables> tables)
      : Rewriter(module), tables_(std::move(tables)) {}

 private:
  struct Column {
    BufferId buffer;
    Id rows;
  };

  void rewrite(Id id) override {
    if (const auto found = columns_.find(id); found != columns_.end())
      return bind(id, out.load(found->second.buffer, {}, row_of(found->second.rows), 1).front());
    if (const auto found = tables_.find(id); found != tables_.end()) {
      for (const auto& [rows, entries] : found->second)
        fill(id, rows, Values(entries.begin(), entries.end()));
    }
    copy(id);
  }

  Id row_of(Id rows) {
    if (in.op(rows) != Op::For) return out.integer(Type::I32, 0);
    const Id row = out.binary(Op::Sub, map(Module::argument(rows, 0)), map(in.operand(rows, 0)));
    return out.cast(Type::I32, row);
  }

  void fill(Id loop, Id rows, Ids entries) {
    const bool has_rows = rows != loop;
    if (has_rows) bind_arguments(rows, out.begin_parallel(map(in.operands(rows).first(2))), 1);
    for (const Id step : steps_to(in, loop, entries)) {
      if (info(in.op(step)).form != Form::Marker) copy(step);
    }
    const std::int64_t length = has_rows ? constant_trips(in, rows).value_or(0) : 1;
    for (const Id entry : entries) {
      const Id value = map(entry);
      const BufferId buffer =
          add_scratch(out.signature(), in.type(entry), static_cast<std::uint32_t>(length));
      out.store(buffer, {}, row_of(rows), {&value, 1});
      columns_[entry] = {buffer, rows};
    }
    if (has_rows) out.end_loop();
  }

  std::map<Id, Tables> tables_;   // by parallel loop
  std::map<Id, Column> columns_;  // by entry
};

}  // namespace

Module tabulate_uniforms(Module module, const Costs& costs) {
  std::map<Id, Tables> all;
  for (Id id = 0; id < module.size(); id = module.next(id)) {
    if (module.op(id) != Op::Parallel || has_op(module, id, Op::Function)) continue;
    Tables tables = SharedValues(module, id).tables(costs.min_tabulated_work);
    if (!tables.empty()) all[id] = std::move(tables);
  }
  if (all.empty()) return module;
  return drop_dead_code(TabulateUniforms(module, std::move(all)).run());
}

}  // namespace taichi_like::codegen
