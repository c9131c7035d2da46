// The state of the kernel that this thread is recording: its KernelBuilder, and each Node's
// meaning.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/errors.h"
#include "taichi_like/api/trace.h"
#include "taichi_like/lang/control.h"
#include "taichi_like/lang/place.h"

namespace taichi_like::detail::api {

inline ir::Type to_ir(Type type) { return static_cast<ir::Type>(type); }
static_assert(static_cast<int>(Type::kU8) == static_cast<int>(ir::Type::U8) &&
              static_cast<int>(Type::kF64) == static_cast<int>(ir::Type::F64));

inline Shape shape_of(Kind kind) {
  return {static_cast<std::uint32_t>(kind.rank), static_cast<std::uint32_t>(kind.rows),
          static_cast<std::uint32_t>(kind.columns)};
}

// The host's entries as a literal.
Value constant_value(ir::Builder& ir, Kind kind, const void* entries);

// "file:line".
std::string describe(Where where);

// Throws KernelError if this thread is recording a kernel. `what` names the host-only operation.
void require_host(std::string_view what, Where where);

// Rethrows the current exception as a public type, with the user's location before its message.
[[noreturn]] void rethrow_at(const std::string& place);

// Runs an action, and adds the user's location to its errors.
template <class Action>
auto at_place(Where where, const Action& action) {
  try {
    return action();
  } catch (...) {
    rethrow_at(describe(where));
  }
}

// The same for a host-only operation, which is refused inside a kernel.
template <class Action>
auto on_host(std::string_view what, Where where, const Action& action) {
  require_host(what, where);
  return at_place(where, action);
}

class Recorder {
 public:
  // Becomes the thread's recorder until it is destroyed.
  Recorder(std::shared_ptr<detail::Context> context, Where where);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // This thread's recorder. Throws KernelError if there is none.
  static Recorder& current();

  KernelBuilder& builder() { return builder_; }
  void locate(Where where);
  // The "file:line" of the last locate().
  std::string place() const { return describe(where_); }
  // Throws KernelError at that location.
  [[noreturn]] void refuse(const std::string& reason) const;

  Node add(Value value);
  Node add(Grid grid);
  // A variable is loaded again at each use.
  Node add_variable(Place place);
  // A reference has the value that its place holds now, but the load is deferred until a use or
  // settle(), because it may only be assigned to. `kept` is its value, if that is already known.
  Node add_reference(Place place, std::optional<Value> kept = {});

  // Storage for one Ref, which lives until the recording ends.
  void* handle_storage() { return &handles_.emplace_back(); }

  Value value(Node node);
  std::vector<Value> values(Nodes nodes);
  Grid grid(Node node);
  bool is_variable(Node node) { return entry(node).is_variable; }
  bool has_place(Node node) { return entry(node).place.has_value(); }
  std::optional<Value> kept_value(Node node) { return entry(node).value; }
  // Returns the place of a variable or a reference, and cancels the reference's deferred load.
  // Throws KernelError for a copy of a reference.
  Place take_place(Node node);
  // Emits all deferred loads. Call it before each write, and before each change of control flow.
  void settle();

  // Runs the user's code for a region that the builder has just entered at `where`.
  void run_region(Callback body, Where where);
  // The same for the body of a loop, which it then closes. A counted loop sets `index` first.
  void run_loop(const Loop& loop, Callback body, Where where);
  void run_counted_loop(const Loop& loop, Node& index, Callback body);
  Where where() const { return where_; }
  // A query is one loop to the user, but a nest of them here.
  struct OpenLoop {
    Loop to_break;
    Loop to_continue;
  };
  std::vector<OpenLoop>& loops() { return loops_; }
  // For the next parallel loop; 0 lets the compiler choose.
  std::uint32_t& next_block_size() { return next_block_size_; }

  // Ends the recording.
  std::shared_ptr<detail::Kernel> finish();

 private:
  struct Entry {
    std::optional<Value> value;
    std::optional<Place> place;
    std::optional<Grid> grid;
    bool is_variable = false;
    std::uint32_t region = 0;
  };

  Node append(Entry entry);
  Entry& entry(Node node);

  KernelBuilder builder_;
  std::uint64_t serial_;
  Where where_;
  std::vector<Entry> entries_;
  std::deque<Node> handles_;
  std::vector<std::uint32_t> waiting_;
  std::vector<OpenLoop> loops_;
  std::uint32_t next_block_size_ = 0;
  std::map<std::string, std::uint32_t, std::less<>> frames_;  // by file
  std::map<std::uint32_t, Where> region_starts_;
};

// Calls `action(recorder, builder)`, and adds the user's location to the builder's errors.
template <class Action>
auto record(const Action& action) {
  Recorder& recorder = Recorder::current();
  try {
    return action(recorder, recorder.builder());
  } catch (const codegen::CompileError&) {
    rethrow_at(recorder.place());
  }
}

}  // namespace taichi_like::detail::api
