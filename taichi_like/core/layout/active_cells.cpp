#include "taichi_like/core/layout/active_cells.h"

#include <mutex>
#include <utility>

#include "taichi_like/lang/place.h"

namespace taichi_like::detail {

using ir::Type;

ActiveCells::ActiveCells(SparseNode node) : node_(std::move(node)) {}

std::size_t ActiveCells::row_size() const {
  return 1 + node_.tree->layout().extents(listed().id).size();
}

std::int64_t ActiveCells::slots() const {
  const sparse::Node& node = node_.tree->layout()[listed().id];
  const std::scoped_lock lock(node_.tree->context()->launch_mutex());
  node_.tree->context()->require_open();
  return node_.tree->used_blocks(node.pool) * node.cells;
}

void ActiveCells::read(std::int64_t first_slot, std::span<std::int32_t> rows) {
  run(Action::kRead, first_slot, rows);
}

void ActiveCells::activate(std::span<const std::int32_t> rows) { run(Action::kActivate, 0, rows); }

void ActiveCells::deactivate(std::span<const std::int32_t> rows) {
  run(Action::kDeactivate, 0, rows);
}

void ActiveCells::run(Action action, std::int64_t first_slot, std::span<const std::int32_t> rows) {
  if (rows.empty()) return;
  std::unique_lock lock(node_.tree->context()->launch_mutex());
  std::shared_ptr<Kernel>& kernel = kernels_[static_cast<std::size_t>(action)];
  if (!kernel) kernel = build(action);
  lock.unlock();
  ArrayView array{.data = const_cast<std::int32_t*>(rows.data()), .row_stride = 1};
  array.strides[0] = static_cast<std::int64_t>(row_size());
  array.shape[0] = std::ssize(rows) / array.strides[0];
  const std::array params{static_cast<abi::Word>(first_slot)};
  action == Action::kRead ? kernel->run(params, {&array, 1}, {})
                          : kernel->launch(params, {&array, 1}, {});
}

std::shared_ptr<Kernel> ActiveCells::build(Action action) const {
  constexpr std::array kNames{"read_cells", "activate_cells", "deactivate_cells"};
  KernelBuilder kernel(node_.tree->context(), kNames[static_cast<std::size_t>(action)]);
  const Value first_slot = kernel.add_parameter(Type::I32, {});
  const Grid rows = kernel.add_array(Type::I32, 1, Shape::vector(row_size()), false, "rows");
  const bool keeps_order =
      action == Action::kActivate && node_.tree->layout()[node_.id].kind == sparse::Kind::kPointer;
  const Loop loop = begin_elements(kernel, rows, {.cpu_threads = keeps_order ? 1U : 0U});
  const Place place = element(kernel, rows, {&loop.index, 1});
  Value row = action == Action::kRead
                  ? cell_in_slot(kernel, listed(),
                                 binary(kernel, Binary::kAdd, first_slot, loop.index.entry(0)))
                  : load(kernel, place);
  const Value index = gather(row, Shape::vector(row_size() - 1), [](auto k) { return k + 1; });
  if (action == Action::kRead) {
    if (is_list()) {
      const Value length = list_length(kernel, node_, {&index, 1});
      row.ids[0] = binary(kernel, Binary::kMultiply, row.entry(0), length).ids[0];
    }
    store(kernel, place, row);
  } else if (action == Action::kActivate) {
    detail::activate(kernel, node_, {&index, 1});
  } else if (is_list()) {
    truncate_list(kernel, node_, {&index, 1}, row.entry(0));
  } else {
    detail::deactivate(kernel, node_, {&index, 1});
  }
  end_loop(kernel);
  return kernel.finish();
}

}  // namespace taichi_like::detail
