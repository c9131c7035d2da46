// Records a sequence of launches once, and replays it with less overhead for each.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "taichi_like/api/context.h"
#include "taichi_like/api/trace.h"

namespace taichi_like {
namespace detail {
class Recording;
}

// Launches of a replay that run together, or one that runs alone, and why.
struct LaunchGroup {
  std::vector<std::string> kernels;
  std::string fusion;  // "merged", "blocked", or empty
  std::string reason;
};

// A handle: copies share the recording, which keeps its kernels, fields and ndarrays alive.
class TAICHI_LIKE_API Capture {
  using Where = detail::api::Where;

 public:
  // Calls `body` once, now, and records this thread's launches, fills and copies instead of running
  // them. The memory of a View must stay valid until the last replay. Throws CaptureError.
  template <class Body>
  Capture(const Context& context, Body body, Where where = Where::current()) {
    record(context, detail::api::Callback([&] { body(); }), where);
  }
  Capture(const Capture&) = default;
  Capture& operator=(const Capture&) = default;

  // Runs the recorded launches `rounds` times. Safe to call from any thread.
  void replay(std::int64_t rounds = 1, Where where = Where::current()) const;
  // Says which launches replay(rounds) fuses, or why not, up to where they repeat. It compiles
  // them, and runs nothing.
  std::vector<LaunchGroup> inspect(std::int64_t rounds = 1000,
                                   Where where = Where::current()) const;

 private:
  void record(const Context& context, detail::api::Callback body, Where where);

  std::shared_ptr<detail::Recording> recording_;
};

}  // namespace taichi_like
