// A small-buffer array for one launch's values: on the stack unless there are unusually many.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace taichi_like::detail {

template <class T, std::size_t kUsual>
class LaunchStorage {
 public:
  explicit LaunchStorage(std::size_t size) : heap_(size > kUsual ? size : 0), size_(size) {}
  std::span<T> span() { return {heap_.empty() ? stack_.data() : heap_.data(), size_}; }

 private:
  std::array<T, kUsual> stack_;
  std::vector<T> heap_;
  std::size_t size_;
};

}  // namespace taichi_like::detail
