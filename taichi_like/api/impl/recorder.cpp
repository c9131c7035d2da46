#include "taichi_like/api/impl/recorder.h"

#include <fmt/format.h>

#include <atomic>
#include <stdexcept>
#include <utility>

#include "taichi_like/api/errors.h"
#include "taichi_like/core/context.h"
#include "taichi_like/lang/matrix.h"

namespace taichi_like::detail::api {
namespace {

thread_local Recorder* active = nullptr;
std::atomic<std::uint64_t> recordings = 0;

constexpr std::string_view kOutsideKernel =
    "run-time values, loops and elements such as x[i] exist only in the lambda of a Kernel: on the "
    "host, use get(), set(), copy_to() or copy_from()";

std::string kernel_name(Where where) {
  const std::string place = describe(where);
  return place.substr(place.rfind('/') + 1);
}

}  // namespace

std::string describe(Where where) { return fmt::format("{}:{}", where.file, where.line); }

bool is_tracing() { return active != nullptr; }

void locate(Where where) {
  if (!active) throw KernelError(fmt::format("{}: {}", describe(where), kOutsideKernel));
  active->locate(where);
}

void require_host(std::string_view what, Where where) {
  if (!active) return;
  throw KernelError(fmt::format(
      "{}: {} is the host's work, and cannot be part of a kernel: move it out of the lambda",
      describe(where), what));
}

void rethrow_at(const std::string& place) {
  const auto placed = [&](const std::exception& error) { return place + ": " + error.what(); };
  try {
    throw;
  } catch (const codegen::CompileError& error) {
    throw KernelError(placed(error));
  } catch (const CaptureError& error) {
    throw CaptureError(placed(error));
  } catch (const KernelFailure& error) {
    throw AssertionError(error.what());
  } catch (const std::out_of_range& error) {
    throw ArgumentError(placed(error));
  } catch (const std::invalid_argument& error) {
    throw ArgumentError(placed(error));
  }
}

Recorder::Recorder(std::shared_ptr<detail::Context> context, Where where)
    : builder_(std::move(context), kernel_name(where)), serial_(++recordings) {
  require_host("making a Kernel", where);
  locate(where);
  active = this;
}

Recorder::~Recorder() { active = nullptr; }

Recorder& Recorder::current() {
  if (!active) throw KernelError(std::string(kOutsideKernel));
  return *active;
}

void Recorder::locate(Where where) {
  // Ignore locations inside our own headers, so that errors name the user's line.
  const std::string_view file = where.file;
  if (file.find("taichi_like/api/") != file.npos) return;
  where_ = where;
  auto frame = frames_.find(file);
  if (frame == frames_.end()) {
    const std::uint32_t added = builder_.ir().add_frame({std::string(file), "the kernel", {}});
    frame = frames_.emplace(file, added).first;
  }
  builder_.ir().set_location({frame->second, where.line});
}

void Recorder::refuse(const std::string& reason) const {
  throw KernelError(fmt::format("{}: {}", place(), reason));
}

Node Recorder::append(Entry entry) {
  entry.region = builder_.region();
  entries_.push_back(std::move(entry));
  return {serial_, static_cast<std::uint32_t>(entries_.size() - 1)};
}

Node Recorder::add(Value value) { return append({.value = std::move(value)}); }

Node Recorder::add(Grid grid) { return append({.grid = grid}); }

Node Recorder::add_variable(Place place) {
  return append({.place = std::move(place), .is_variable = true});
}

Node Recorder::add_reference(Place place, std::optional<Value> kept) {
  const Node node = append({.value = std::move(kept), .place = std::move(place)});
  waiting_.push_back(node.index);
  return node;
}

Recorder::Entry& Recorder::entry(Node node) {
  if (node.kernel != serial_) {
    refuse("a value of another kernel is used here: pass it through a field or an argument");
  }
  Entry& found = entries_[node.index];
  if (!builder_.is_open(found.region)) {
    refuse(
        fmt::format("a value made in the loop or branch at {} is used after its end: declare a "
                    "Var before it, and assign to that",
                    describe(region_starts_[found.region])));
  }
  return found;
}

Value Recorder::value(Node node) {
  Entry& found = entry(node);
  if (found.is_variable) return load(builder_, *found.place);
  if (found.value) return *found.value;
  Value loaded = load(builder_, *found.place);
  if (found.region == builder_.region()) found.value = loaded;
  return loaded;
}

std::vector<Value> Recorder::values(Nodes nodes) {
  std::vector<Value> found;
  for (const Node node : nodes) found.push_back(value(node));
  return found;
}

Grid Recorder::grid(Node node) { return *entry(node).grid; }

Place Recorder::take_place(Node node) {
  const Entry& found = entry(node);
  if (!found.place) {
    refuse("a copy of an element cannot be assigned: assign to x[i] itself, or declare a Var");
  }
  std::erase(waiting_, node.index);
  return *found.place;
}

void Recorder::settle() {
  for (const std::uint32_t index : std::exchange(waiting_, {})) value({serial_, index});
}

void Recorder::run_loop(const Loop& loop, Callback body, Where where) {
  loops().push_back({loop, loop});
  run_region(body, where);
  loops().pop_back();
  end_loop(builder());
}

void Recorder::run_counted_loop(const Loop& loop, Node& index, Callback body) {
  index = add(reshape(loop.index, Shape::vector(loop.index.ids.size())));
  run_loop(loop, body, where());
}

void Recorder::run_region(Callback body, Where where) {
  const std::uint32_t region = builder_.region();
  region_starts_[region] = where;
  body();
  if (builder_.region() != region) {
    refuse("an exception left a loop or a branch half built: let it end the kernel's lambda");
  }
  waiting_.clear();
}

std::shared_ptr<detail::Kernel> Recorder::finish() {
  for (const Warning& warning : builder_.warnings()) {
    builder_.context()->warn(ir::describe(builder_.ir().signature(), warning.location) + ": " +
                             warning.text);
  }
  return builder_.finish();
}

}  // namespace taichi_like::detail::api
