// The machine code that an executor has loaded. It needs the launch mutex.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

namespace taichi_like::detail {

// Of a type that only its executor knows.
struct Code {
  virtual ~Code() = default;
};

// A kernel may die on any thread, and after its context has closed. So it holds only a lease, and
// code without one is unloaded when later code is loaded.
class LoadedCode {
 public:
  struct Lease {
    const Code* code = nullptr;
    std::shared_ptr<const void> token;
  };

  // Calls `load` unless code with this key is still here.
  Lease lease(const std::string& key, const std::function<std::unique_ptr<Code>()>& load);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::unique_ptr<Code> code;
    std::weak_ptr<const void> token;
    std::uint64_t last_lease = 0;
  };

  void unload_unused();

  std::unordered_map<std::string, Entry> entries_;
  std::uint64_t leases_ = 0;
  std::size_t next_sweep_ = 0;  // entries
};

}  // namespace taichi_like::detail
