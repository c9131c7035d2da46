// Builds, keeps and launches the library's own kernels. They take arrays, so one kernel serves all
// sizes. Misuse on the host throws BadArgument, to which a front end adds the user's line.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "runtime/fork.h"
#include "taichi_like/library/script.h"

namespace taichi_like::detail::library {

class BadArgument : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// Indices are i32, and the last tile of a loop reaches a little past the end.
inline constexpr std::int64_t kMostItems = (std::int64_t{1} << 31) - (1 << 20);

inline std::int64_t chunks_of(std::int64_t length, std::int64_t size) {
  return (length + size - 1) / size;
}

// Strided memory with its type: a field, or an array of the program's.
struct Items {
  ArrayView view{};
  Type type = Type::Void;
  std::uint32_t rank = 1;
  Shape element;
  std::shared_ptr<Field> owner;

  // Whether the field's elements lie at regular strides.
  static bool can_view(const Field& field);
  // Throws BadArgument unless they do.
  static Items of(const std::shared_ptr<Field>& field);
  // A packed list in the host's memory.
  static Items on_host(const void* data, Type type, Shape element, std::int64_t length);

  std::int64_t length() const { return view.shape[0]; }
  // The first so many items.
  Items first(std::int64_t count) const;
  // With the last axis of scalars as the entries of vectors, if there are two axes.
  Items as_vectors() const;
  // For messages: "(4) x vector(3, f32)".
  std::string describe() const;
};

// Makes a zeroed, plain field for an object of the library. A front end may keep it under `name`,
// to save it in checkpoints.
using Allocate = std::function<std::shared_ptr<Field>(
    const std::string& name, Type type, Shape element, const std::vector<std::int64_t>& shape)>;

// An argument that is compiled into the kernel.
struct Static {
  template <class T>
  explicit Static(T given) : value(static_cast<std::int64_t>(given)) {}
  std::int64_t value;
};

// A function as the body of a kernel.
template <auto kFunction>
inline constexpr auto kernel_of = [](const auto&... arguments) { kFunction(arguments...); };

class Library {
 public:
  using Results = std::array<abi::Word, 4>;

  explicit Library(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  const std::shared_ptr<Context>& context() const { return context_; }
  bool on_gpu() const;
  int cpu_threads() const;

  // Launches the kernel that `body` writes. The body gets an Array for each Items or field, a
  // vector of them for a vector, an i32 for an integer, an f64 for a double, a vector for three,
  // and an int for a Static. A pointer to a function is compiled in, like a Static.
  template <class Body, class... Arguments>
  Results run(std::string_view name, Body body, const Arguments&... arguments) {
    static_assert(std::is_empty_v<Body>, "the kernel is kept, so its body cannot capture");
    static const char identity = 0;
    Call call;
    call.key.push_back(reinterpret_cast<std::intptr_t>(&identity));
    (call.add(arguments), ...);
    // List initialisation declares the parameters from left to right.
    return launch(name, call, [&] { std::apply(body, std::tuple{declare(arguments)...}); });
  }

  // Memory with arbitrary contents. A capture that uses it keeps it.
  Items temporary(Type type, Shape element, const std::vector<std::int64_t>& shape);
  Items temporary(Type type, std::int64_t length) { return temporary(type, {}, {length}); }
  Items temporary_like(const Items& items);
  // Copies as many items as the target has, and converts their type.
  void copy(const Items& source, const Items& target);

 private:
  struct Call {
    std::vector<std::int64_t> key;
    std::vector<abi::Word> words;
    std::vector<ArrayView> views;

    void add(const Items& items);
    void add(const std::vector<Items>& list);
    void add(const std::shared_ptr<Field>& field) { add(Items::of(field)); }
    void add(std::integral auto number) { words.push_back(static_cast<std::uint32_t>(number)); }
    void add(double number);
    void add(const std::array<double, 3>& vector);
    void add(Static constant) { key.push_back(constant.value); }
    template <class Result, class... Parameters>
    void add(Result (*function)(Parameters...)) {
      key.push_back(reinterpret_cast<std::intptr_t>(function));
    }
  };

  static Array declare(const Items& items);
  static std::vector<Array> declare(const std::vector<Items>& list);
  static Array declare(const std::shared_ptr<Field>& field) { return declare(Items::of(field)); }
  static Expr declare(std::integral auto) { return Expr(code().add_param(Type::I32)); }
  static Expr declare(double) { return Expr(code().add_param(Type::F64)); }
  static Expr declare(const std::array<double, 3>& vector);
  static int declare(Static constant) { return static_cast<int>(constant.value); }
  template <class Result, class... Parameters>
  static auto declare(Result (*function)(Parameters...)) {
    return function;
  }

  Results launch(std::string_view name, const Call& call, const Body& write);

  std::shared_ptr<Context> context_;
  runtime::ForkSafeMutex mutex_;  // guards the map alone
  std::map<std::vector<std::int64_t>, std::shared_ptr<Kernel>> kernels_;
};

}  // namespace taichi_like::detail::library
