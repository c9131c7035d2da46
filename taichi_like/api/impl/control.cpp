// Records loops, branches and messages through the builder that both front ends share.
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/layout/sparse_tree.h"
#include "taichi_like/lang/matrix.h"
#include "taichi_like/lang/messages.h"

namespace taichi_like::detail::api {
namespace {

LoopOptions loop_options(Recorder& recorder, bool parallel) {
  if (parallel && !recorder.builder().ir().at_top_level()) {
    recorder.refuse(
        "a parallel loop cannot stand inside a run-time loop or branch: use serial_for, or move it "
        "to the top level of the kernel");
  }
  recorder.settle();
  return {.serial = !parallel,
          .block_size = parallel ? std::exchange(recorder.next_block_size(), 0) : 0};
}

// A begin and an end for each axis.
std::vector<Value> bounds_of(KernelBuilder& kernel, const Grid& grid) {
  std::vector<Value> bounds;
  const ir::Buffer& buffer = kernel.ir().module().buffer(grid.buffer);
  for (std::uint32_t axis = 0; axis < buffer.rank; ++axis) {
    const std::int64_t lowest = buffer.origin.empty() ? 0 : buffer.origin[axis];
    bounds.push_back(kernel.integer(ir::Type::I32, lowest));
    bounds.push_back(lowest == 0
                         ? Value::scalar(ir::Type::I32, kernel.ir().extent(grid.buffer, axis))
                         : kernel.integer(ir::Type::I32, lowest + buffer.shape[axis]));
  }
  return bounds;
}

bool has_inactive_cells(const FieldBinding* field) {
  if (field == nullptr || field->tree == nullptr) return false;
  const sparse::Tree& tree = field->tree->layout();
  for (sparse::NodeId id = tree[field->node].parent; id != sparse::kRoot; id = tree[id].parent) {
    if (tree[id].kind != sparse::Kind::kDense) return true;
  }
  return false;
}

Text text_of(Recorder& recorder, std::initializer_list<Shown> parts) {
  Text text;
  for (const Shown& part : parts) {
    if (!text.empty()) text.emplace_back(" ");
    if (part.value.kernel == 0) {
      text.emplace_back(std::string(part.text));
    } else {
      text.emplace_back(Printed{recorder.value(part.value)});
    }
  }
  return text;
}

}  // namespace

void branch(Node condition, Callback then, const Callback* otherwise) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const Where where = r.where();
    r.settle();
    begin_if(kernel, r.value(condition));
    r.run_region(then, where);
    if (otherwise) {
      begin_else(kernel);
      r.run_region(*otherwise, where);
    }
    end_if(kernel);
  });
}

Node branch_value(Node condition, Callback then, Callback otherwise, const Node& side) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    const auto deferred = [&, where = r.where()](Callback body) -> Deferred {
      return [&, where, body] {
        r.run_region(body, where);
        return r.value(side);
      };
    };
    r.settle();
    return r.add(conditional(kernel, r.value(condition), deferred(then), deferred(otherwise)));
  });
}

void loop_over_bounds(Nodes bounds, bool parallel, Node& index, Callback body) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const std::vector<Value> values = r.values(bounds);
    const LoopOptions options = loop_options(r, parallel);
    const Loop loop = values.size() == 3
                          ? begin_range(kernel, values[0], values[1], values[2], options)
                          : begin_ndrange(kernel, values, options);
    r.run_counted_loop(loop, index, body);
  });
}

void loop_over_grid(Node grid, bool parallel, Node& index, Callback body) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const LoopOptions options = loop_options(r, parallel);
    const bool is_sparse = has_inactive_cells(kernel.binding_of(r.grid(grid).buffer));
    if (is_sparse && !kernel.ir().at_top_level()) {
      r.refuse(
          "a loop over a sparse field cannot stand inside a run-time loop or branch: loop over a "
          "range of indices, and test is_active or a list's length");
    }
    const Loop loop = parallel || is_sparse
                          ? begin_elements(kernel, r.grid(grid), options)
                          : begin_ndrange(kernel, bounds_of(kernel, r.grid(grid)), options);
    r.run_counted_loop(loop, index, body);
  });
}

void loop_while(Callback test, const Node& condition, Callback body) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    const Where where = r.where();
    r.settle();
    const Loop loop = begin_while(kernel);
    // Hide the open loops, so that break_ and continue_ are refused inside the test.
    auto outer = std::exchange(r.loops(), {});
    r.run_region(test, where);
    r.loops() = std::move(outer);
    begin_while_body(kernel, r.value(condition));
    r.run_loop(loop, body, where);
  });
}

void leave_iteration(bool ends_loop) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    if (r.loops().empty()) {
      r.refuse(
          "break_ and continue_ need the body of a run-time loop around them: a plain for is "
          "unrolled, so use serial_for or while_");
    }
    const Loop& loop = ends_loop ? r.loops().back().to_break : r.loops().back().to_continue;
    if (ends_loop && loop.is_parallel) {
      r.refuse("break_ cannot leave a parallel loop: use continue_, or make it a serial_for");
    }
    r.settle();
    (ends_loop ? break_loop : continue_loop)(kernel, loop);
  });
}

void print_line(std::initializer_list<Shown> parts) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    Text text = text_of(r, parts);
    text.emplace_back("\n");
    print(kernel, text);
  });
}

void fail_unless(Node condition, std::initializer_list<Shown> parts) {
  record([&](Recorder& r, KernelBuilder& kernel) {
    if (!kernel.debug()) return;
    const Text text = parts.size() == 0 ? Text{"an assertion failed"} : text_of(r, parts);
    begin_if(kernel, r.value(condition));
    begin_else(kernel);
    fail(kernel, text);
    end_if(kernel);
  });
}

}  // namespace taichi_like::detail::api
