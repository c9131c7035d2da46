// Serial code appends to the log. A parallel loop reserves a table with one column for each
// iteration, whose k-th value goes to row k, so that neighbouring lanes write neighbouring entries.
#include "codegen/autodiff/load_log.h"

#include <algorithm>
#include <array>

#include "codegen/analysis/values.h"
#include "codegen/autodiff/resolve_races.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

Type unsigned_like(Type type) {
  const int width = bit_width(type);
  return width == 16 ? Type::U16 : width == 32 ? Type::U32 : Type::U64;
}

class LogLoads : public Rewriter {
 public:
  LogLoads(const Module& module, const std::vector<bool>& is_logged, Type entry_type, bool writes)
      : Rewriter(module), is_logged_(is_logged), entry_type_(entry_type), writes_(writes) {
    Buffer log = array(entry_type, 1);
    log.name = "the log of overwritten values";
    log.forgiving = true;
    log_ = out.add_buffer(std::move(log));
    next_ = out.local(Type::I64);
    out.set(next_, number(0), wide(LoadLog::kLengthEntry + 1));
  }

  std::optional<std::int64_t> length = LoadLog::kLengthEntry + 1;

 private:
  // The part of the log that the current parallel loop uses.
  struct Table {
    Id column;  // the position of this iteration's first value
    Id columns;
    Id counter = kNoId;  // a local with the next row, if inner loops log loads
    std::int64_t rows = 0;
  };

  Id number(std::int64_t value) { return out.integer(Type::I32, value); }
  Id wide(std::int64_t value) { return out.integer(Type::I64, value); }
  // Saturates to i32, so that the positions in an oversized log cannot wrap around.
  Id narrow(Id value) {
    return out.cast(Type::I32, out.binary(Op::Min, value, wide(LoadLog::kMostEntries)));
  }
  Id take(Id count) { return narrow(out.update(Op::Add, next_, number(0), count)); }

  bool is_logged(Id id) const {
    return in.op(id) == Op::Load && in[id].ref < is_logged_.size() && is_logged_[in[id].ref];
  }

  bool logs_inside(Id region) const {
    for (Id id = region + 1; id < in[region].ref; ++id) {
      if (is_logged(id)) return true;
    }
    return false;
  }

  // An upper bound on the entries that one execution of these instructions logs, if one is known.
  std::optional<std::int64_t> most_entries(Id begin, Id end) const {
    double entries = 0;
    for (Id id = begin; id < end; ++id) {
      if (is_logged(id)) entries += in[id].count;
      if (!repeats(in.op(id)) || !logs_inside(id)) continue;
      const auto trips = in.op(id) == Op::Function ? std::nullopt : constant_trips(in, id);
      const auto each = most_entries(id + 1, in[id].ref);
      if (!trips || !each) return std::nullopt;
      entries += static_cast<double>(*trips) * static_cast<double>(*each);
      id = in[id].ref;
    }
    return static_cast<std::int64_t>(std::min<double>(entries, LoadLog::kMostEntries));
  }

  void rewrite_range(Range range) override {
    Rewriter::rewrite_range(range);
    if (range.end != in.size()) return;
    length = most_entries(0, in.size());
    if (length) ++*length;
    if (writes_) exchange(number(LoadLog::kLengthEntry), narrow(out.get(next_, number(0))));
  }

  void rewrite(Id id) override {
    if (in.op(id) == Op::Parallel && logs_inside(id)) return rewrite_parallel(id);
    copy(id);
    if (!is_logged(id)) return;
    for (Id result = in.result(id, 0); result < in.next(id); ++result) {
      const Id loaded = map(result);
      const Id logged = exchange(next_position(), loaded);
      const bool has_derivative = !writes_ && is_float(in.type(result));
      bind(result, has_derivative ? out.tangent(logged, logged, loaded) : logged);
    }
  }

  // In the writer, logs the value and returns it. In the reader, returns the logged value instead.
  Id exchange(Id position, Id value) {
    const Type type = out.type(value);
    if (writes_) {
      const Id bits = is_float(type) ? out.bit_cast(unsigned_like(type), value) : value;
      out.store(log_, {&position, 1}, number(0), Values{out.cast(entry_type_, bits)});
      return value;
    }
    const Id bits = out.load(log_, {&position, 1}, number(0), 1).front();
    return is_float(type) ? out.bit_cast(type, out.cast(unsigned_like(type), bits))
                          : out.cast(type, bits);
  }

  Id next_position() {
    if (!table_) return take(wide(1));
    const Id row = table_->counter == kNoId
                       ? number(table_->rows++)
                       : out.update(Op::Add, table_->counter, number(0), number(1));
    return out.binary(Op::Add, table_->column, out.binary(Op::Mul, row, table_->columns));
  }

  void rewrite_parallel(Id loop) {
    const Values bounds = map(in.operands(loop));
    const std::optional<std::int64_t> most_rows = most_entries(loop + 1, in[loop].ref);
    const Id rows_entry = most_rows ? kNoId : take(wide(1));
    const Id first = narrow(out.get(next_, number(0)));
    const Id longest = most_rows || !writes_ ? kNoId : out.local(Type::I32);
    Values extents;
    Id columns = wide(1);
    for (std::size_t axis = 0; axis < in.rank(loop); ++axis) {
      const Id extent = out.binary(Op::Sub, bounds[(2 * axis) + 1], bounds[2 * axis]);
      extents.push_back(out.binary(Op::Max, out.cast(Type::I64, extent), wide(0)));
      columns = out.binary(Op::Mul, columns, extents.back());
    }
    table_ = {number(0), narrow(columns)};
    for (Id& extent : extents) extent = narrow(extent);

    const Id output = out.begin_parallel(bounds, in.block_size(loop));
    bind_arguments(loop, output, in.rank(loop));
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const Id along = out.binary(Op::Sub, Module::argument(output, axis), bounds[2 * axis]);
      table_->column = out.binary(Op::Add, out.binary(Op::Mul, table_->column, extents[axis]),
                                  out.cast(Type::I32, along));
    }
    table_->column = out.binary(Op::Add, table_->column, first);
    for (Id id = loop + 1; id < in[loop].ref && table_->counter == kNoId; ++id) {
      if (repeats(in.op(id)) && logs_inside(id)) table_->counter = out.local(Type::I32);
    }
    rewrite_range(in.first_region(loop));
    if (longest != kNoId)
      out.update(Op::Max, longest, number(0), out.get(table_->counter, number(0)));
    out.end_loop();
    table_.reset();

    const Id rows = most_rows
                        ? number(*most_rows)
                        : exchange(rows_entry, writes_ ? out.get(longest, number(0)) : number(0));
    take(out.binary(Op::Mul, out.cast(Type::I64, rows), out.cast(Type::I64, narrow(columns))));
  }

  const std::vector<bool>& is_logged_;
  Type entry_type_;
  bool writes_;
  BufferId log_ = 0;
  Id next_ = kNoId;  // a local that holds the first free position
  std::optional<Table> table_;
};

}  // namespace

LoadLog::LoadLog(const Module& module, const std::vector<bool>& is_logged,
                 const std::vector<bool>& has_gradient) {
  const Module normal = normalise_for_adjoint(module, has_gradient);
  for (BufferId id = 0; id < is_logged.size(); ++id) {
    if (is_logged[id] && bit_width(normal.buffer(id).type) == 64) entry_type = Type::U64;
  }
  LogLoads logger(normal, is_logged, entry_type, true);
  writer = logger.run();
  length = logger.length;
  reader = LogLoads(normal, is_logged, entry_type, false).run();
}

}  // namespace taichi_like::codegen
