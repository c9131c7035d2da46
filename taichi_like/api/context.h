// A device with its memory pool and compiled code. A process may have several.
#pragma once

#include <memory>

#include "runtime/device_info.h"
#include "taichi_like/api/types.h"
#include "taichi_like/core/settings.h"

namespace taichi_like {
class Capture;
namespace detail {
class Context;
namespace api {
class LayoutNode;
class Storage;
class Program;
}  // namespace api
}  // namespace detail

// A handle: the device stays open as long as a copy, or anything made in it, lives.
class TAICHI_LIKE_API Context {
 public:
  // Opens the device, or the CPU in its place. Throws SettingError or ArchUnavailableError.
  explicit Context(const Settings& settings = {});
  Context(const Context&) = default;
  Context& operator=(const Context&) = default;

  // The settings in force, after the TI_ variables and with the arch that really runs.
  const Settings& settings() const;
  Arch arch() const { return settings().arch; }
  // What the probe found, and the memory pool that it chose.
  const DeviceInfo& device_info() const;
  // Memory in use and reserved, with peaks.
  MemoryStats memory_stats() const;

  // Waits for every launch so far.
  void sync() const;
  // Gives freed memory back to the system.
  void empty_cache() const;

 private:
  friend class Capture;
  friend class detail::api::LayoutNode;
  friend class detail::api::Storage;
  friend class detail::api::Program;

  std::shared_ptr<detail::Context> state_;
};

}  // namespace taichi_like
