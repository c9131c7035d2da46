// The machine code that an executor has loaded. Safe from any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "runtime/fork.h"

namespace taichi_like::detail {

// Opaque: each executor derives its own type.
struct Code {
  virtual ~Code() = default;
};

// A kernel may be destroyed on any thread, even after its context has closed. So it holds only a
// lease, and unleased code is unloaded later, when other code is added.
class LoadedCode {
 public:
  struct Lease {
    const Code* code = nullptr;
    std::shared_ptr<const void> token;
  };

  // The lease's `code` is null if this id is not loaded.
  Lease find(const std::string& id);
  // If another thread has added code with this id meanwhile, keeps that code and drops this one.
  Lease add(const std::string& id, std::unique_ptr<Code> code);
  void clear();

 private:
  struct Entry {
    std::unique_ptr<Code> code;
    std::weak_ptr<const void> token;
    std::uint64_t last_lease = 0;
  };

  Lease lease(Entry& entry);
  void unload_unused();

  runtime::ForkSafeMutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::uint64_t leases_ = 0;
  std::size_t next_sweep_ = 0;  // the number of entries that triggers a sweep
};

}  // namespace taichi_like::detail
