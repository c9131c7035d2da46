// A context owns a device, its memory pool and its compiled code. A process may have several.
#pragma once

#include <memory>

#include "runtime/device_info.h"
#include "taichi_like/api/types.h"
#include "taichi_like/core/settings.h"

namespace taichi_like {
class Capture;
namespace detail {
class Context;
namespace library {
class Library;
}
namespace api {
struct Access;
class LayoutNode;
class Storage;
class Program;
}  // namespace api
}  // namespace detail

// A handle: the device stays open while any copy of it, or anything made in it, is alive.
class TAICHI_LIKE_API Context {
 public:
  // Opens the device, or falls back to the CPU. Throws SettingError or ArchUnavailableError.
  explicit Context(const Settings& settings = {});
  Context(const Context&) = default;
  Context& operator=(const Context&) = default;

  // The settings in force, with the TI_ variables applied, and the arch that is really used.
  const Settings& settings() const;
  Arch arch() const { return settings().arch; }
  // The device's properties, and the memory pool that was chosen for it.
  const DeviceInfo& device_info() const;
  // Memory in use and reserved, with peaks.
  MemoryStats memory_stats() const;

  // Waits for all earlier launches. Throws AssertionError if one of them faulted.
  void sync() const;
  // Returns cached memory to the system.
  void empty_cache() const;

 private:
  friend class Capture;
  friend struct detail::api::Access;
  friend class detail::api::LayoutNode;
  friend class detail::api::Storage;
  friend class detail::api::Program;

  std::shared_ptr<detail::Context> state_;
  std::shared_ptr<detail::library::Library> library_;  // kept, so that its kernels compile once
};

}  // namespace taichi_like
