// The binary form of the cache's keys and entries. Only the build that wrote an entry reads it, so
// the form may change freely.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "codegen/driver/options.h"

namespace taichi_like::codegen {

// A structured binding must name every member, so one that is added cannot be left out of a key.
#define TAICHI_LIKE_MEMBERS(Aggregate, ...)   \
  inline auto members(Aggregate& aggregate) { \
    auto& [__VA_ARGS__] = aggregate;          \
    return std::tie(__VA_ARGS__);             \
  }
// NOLINTBEGIN(bugprone-macro-parentheses)
TAICHI_LIKE_MEMBERS(ir::Location, frame, line)
TAICHI_LIKE_MEMBERS(ir::Frame, file, function, caller)
TAICHI_LIKE_MEMBERS(ir::Message, kind, texts, formats, types, location)
TAICHI_LIKE_MEMBERS(ir::Instruction, op, type, combine, strategy, count, first_operand,
                    operand_count, ref, imm, location)
TAICHI_LIKE_MEMBERS(ir::Plan, lanes, ordered, serial, flatten, distributed, doubted, reason)
TAICHI_LIKE_MEMBERS(ir::Digit, axis, divisor, extent, stride)
TAICHI_LIKE_MEMBERS(ir::Buffer, kind, type, rank, components, component_stride, name, trusted,
                    forgiving, lists_cells, shape, origin, digits, read_ahead, columns, index_type,
                    strided, large, padded, aligned, may_alias, uncopyable, flat, short_row,
                    scratch_offset, targets, slice, reach)
TAICHI_LIKE_MEMBERS(ir::Signature, name, params, buffers, results, messages, frames, plans,
                    fast_math, one_lane)
TAICHI_LIKE_MEMBERS(ir::Module, signature, instructions, operand_pool)
TAICHI_LIKE_MEMBERS(Linear, terms, constant)
TAICHI_LIKE_MEMBERS(ArrayTraits, strided, large, padded, aligned, may_alias, uncopyable, short_row,
                    same_as)
TAICHI_LIKE_MEMBERS(Threading, single_thread, fixed_order, max_private_bytes)
TAICHI_LIKE_MEMBERS(LoopTuning, lanes_shift, grain_shift, block_size, waves, rival)
TAICHI_LIKE_MEMBERS(CompileOptions, arrays, threading, check_bounds, check_finite, tuning,
                    assumptions, for_hashing)
// NOLINTEND(bugprone-macro-parentheses)
#undef TAICHI_LIKE_MEMBERS

class Encoder {
 public:
  template <class... T>
  static std::string encode(const T&... values) {
    Encoder encoder;
    (encoder.put(values), ...);
    encoder.bytes_.resize(encoder.size_);
    return std::move(encoder.bytes_);
  }

 private:
  // Inlined, unlike std::string::append: a module is tens of thousands of small members.
  void append(const void* source, std::size_t count) {
    if (size_ + count > bytes_.size()) bytes_.resize(2 * (size_ + count));
    if (count > 0) std::memcpy(bytes_.data() + size_, source, count);
    size_ += count;
  }

  template <class T>
  void put(const T& value) {
    if constexpr (!std::is_class_v<T>) {
      append(&value, sizeof value);
    } else if constexpr (requires { typename T::mapped_type; }) {
      put(std::vector<std::pair<typename T::key_type, typename T::mapped_type>>(value.begin(),
                                                                                value.end()));
    } else if constexpr (requires { value.first; }) {
      put(value.first);
      put(value.second);
    } else if constexpr (requires { value.data(); }) {
      put(value.size());
      if constexpr (std::is_class_v<typename T::value_type>) {
        for (const auto& element : value) put(element);
      } else {
        append(value.data(), value.size() * sizeof *value.data());
      }
    } else {
      std::apply([&](const auto&... member) { (put(member), ...); },
                 members(const_cast<T&>(value)));
    }
  }

  std::string bytes_;
  std::size_t size_ = 0;
};

class Decoder {
 public:
  // False if the bytes are too few or too many.
  template <class... T>
  static bool decode(std::string_view bytes, T&... values) {
    Decoder decoder(bytes);
    (decoder.get(values), ...);
    return !decoder.ran_out_ && decoder.rest_.empty();
  }

 private:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  void take(void* target, std::size_t count) {
    ran_out_ |= count > rest_.size();
    if (ran_out_ || count == 0) return;
    std::memcpy(target, rest_.data(), count);
    rest_.remove_prefix(count);
  }

  template <class T>
  void get(T& value) {
    if constexpr (!std::is_class_v<T>) {
      take(&value, sizeof value);
    } else if constexpr (requires { typename T::mapped_type; }) {
      std::vector<std::pair<typename T::key_type, typename T::mapped_type>> entries;
      get(entries);
      value = T(entries.begin(), entries.end());
    } else if constexpr (requires { value.first; }) {
      get(value.first);
      get(value.second);
    } else if constexpr (requires { value.data(); }) {
      std::size_t size = 0;
      get(size);
      ran_out_ |= size > rest_.size();
      value.resize(ran_out_ ? 0 : size);
      if constexpr (std::is_class_v<typename T::value_type>) {
        for (auto& element : value) get(element);
      } else {
        take(value.data(), value.size() * sizeof *value.data());
      }
    } else {
      std::apply([&](auto&... member) { (get(member), ...); }, members(value));
    }
  }

  std::string_view rest_;
  bool ran_out_ = false;
};

}  // namespace taichi_like::codegen
