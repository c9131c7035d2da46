#include "codegen/sparse/columns.h"

#include <array>

namespace taichi_like::codegen::sparse {

using namespace ir;

BufferId Columns::buffer(ColumnId column) {
  if (const auto known = columns_.find(column); known != columns_.end()) return known->second;
  const Column& described = tree.columns()[column];
  Buffer entries = array(described.type, 1, described.components);
  entries.trusted = true;
  for (NodeId id = 0; id < tree.size() && entries.name.empty(); ++id) {
    if (tree[id].kind == Kind::kPlace && tree[id].column == column) entries.name = tree[id].name;
  }
  if (entries.name.empty()) entries.name = "the structure of a sparse layout";
  const BufferId id = columns_[column] = b.add_buffer(std::move(entries));
  needs_.columns[id] = {&tree, column};
  return id;
}

BufferId Columns::buffer(NodeId pool, Counter counter) {
  if (const auto known = counters_.find({pool, counter}); known != counters_.end())
    return known->second;
  Buffer word = dense_field(Type::I32, {});
  word.trusted = true;
  const BufferId id = counters_[{pool, counter}] = b.add_buffer(std::move(word));
  needs_.counters[id] = {{&tree, pool}, counter};
  return id;
}

Id Columns::load(ColumnId column, Id entry) {
  const BufferId id = buffer(column);
  return b.load(id, {&entry, 1}, number(0), 1).front();
}

void Columns::store(ColumnId column, Id entry, Id value) {
  const BufferId id = buffer(column);
  b.store(id, {&entry, 1}, number(0), {&value, 1});
}

Id Columns::update(Op combine, ColumnId column, Id entry, Id value) {
  const BufferId id = buffer(column);
  return b.atomic(combine, id, {&entry, 1}, number(0), {&value, 1}).front();
}

void Columns::clear(ColumnId column, Id entry, std::uint32_t first, std::uint32_t count) {
  const BufferId id = buffer(column);
  const Values zeros(count, b.integer(tree.columns()[column].type, 0));
  b.store(id, {&entry, 1}, number(first), zeros);
}

Id Columns::load(NodeId pool, Counter counter) {
  const BufferId id = buffer(pool, counter);
  return b.load(id, {}, number(0), 1).front();
}

void Columns::store(NodeId pool, Counter counter, Id value) {
  const BufferId id = buffer(pool, counter);
  b.store(id, {}, number(0), {&value, 1});
}

Id Columns::update(Op combine, NodeId pool, Counter counter, Id value) {
  const BufferId id = buffer(pool, counter);
  return b.atomic(combine, id, {}, number(0), {&value, 1}).front();
}

Id Columns::used_blocks(NodeId pool) {
  return pool == kRoot ? number(1) : load(pool, Counter::kUsed);
}

Id Columns::block_at(NodeId pool, Id k) {
  if (pool == kRoot) return number(0);
  return apply(Op::Add, b.binary(Op::Add, load(tree[pool].order, k), k), kFirstBlock);
}

void Columns::when(Id condition, const std::function<void()>& body) {
  b.begin_if(condition);
  body();
  b.end_if();
}

void Columns::count(Id begin, Id end, const std::function<void(Id)>& body) {
  const std::array bounds{begin, end};
  body(Builder::argument(b.at_top_level() ? b.begin_parallel(bounds) : b.begin_for(bounds), 0));
  b.end_loop();
}

void Columns::each_entry(NodeId pool, Id begin, Id end, std::int64_t cells,
                         const std::function<void(Id)>& body) {
  const Id loop = b.begin_parallel(std::array{begin, end, number(0), number(cells)});
  body(join(block_at(pool, Builder::argument(loop, 0)), cells, Builder::argument(loop, 1)));
  b.end_loop();
}

}  // namespace taichi_like::codegen::sparse
