// Kernels: lambdas that are recorded once, and launched like functions.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "taichi_like/api/arrays.h"
#include "taichi_like/api/context.h"
#include "taichi_like/api/expr.h"

namespace taichi_like {

// How one parallel loop runs: its "file:line", its SIMD lanes, and why.
struct LoopReport {
  std::string location;
  int lanes = 1;
  std::string reason;
};

// What a kernel compiles to.
struct Inspection {
  std::string ir;
  std::string hash;  // of the IR; independent of the order in which C++ evaluated operands
  std::string llvm_ir;
  std::string assembly;  // the host's, or PTX
  std::vector<LoopReport> loops;
};

namespace detail::api {

using Word = std::uint64_t;

// An untyped kernel. It is a handle that is never null.
class TAICHI_LIKE_API Program {
 public:
  Program(const taichi_like::Context& context, Callback record, Where where);
  Program(const Program&) = default;
  Program& operator=(const Program&) = default;

  void launch(std::span<const Word> words, std::span<const ArrayArgument> arrays,
              std::span<Word> results, Where where) const;
  void launch_adjoint(std::span<const Word> words, std::span<const ArrayArgument> arrays,
                      Where where) const;
  taichi_like::Inspection inspect(std::span<const ArrayArgument> arrays, Where where) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// How a parameter is declared while recording, and packed at a launch: one word for each entry.
template <class T>
struct Passing {
  static_assert(Element<T>,
                "a kernel takes and returns numbers, Vectors and Matrices, and takes Views");
  static constexpr int kWords = kKindOf<T>.size();
  static constexpr int kArrays = 0;
  static constexpr std::size_t kEntryBytes = sizeof(ScalarOf<T>);

  static Expr<T> declare() { return wrap<T>(declare_parameter(kKindOf<T>)); }
  static void pack(const T& value, Word*& words, ArrayArgument*& /*arrays*/) {
    const auto* bytes = reinterpret_cast<const char*>(&value);
    for (int k = 0; k < kWords; ++k) std::memcpy(words++, bytes + k * kEntryBytes, kEntryBytes);
  }

  template <class A>
  static Node result(const A& value) {
    return assigned<T>(value);
  }
  template <class A>
  static void record(const A& value) {
    declare_results({result(value)});
  }
  static T unpack(const Word*& words) {
    T value;
    auto* bytes = reinterpret_cast<char*>(&value);
    for (int k = 0; k < kWords; ++k) std::memcpy(bytes + k * kEntryBytes, words++, kEntryBytes);
    return value;
  }
};

template <class T, int Rank>
struct Passing<View<T, Rank>> {
  static constexpr int kWords = 0;
  static constexpr int kArrays = 1;

  static Array<T, Rank> declare() {
    return Access::make<Array<T, Rank>>(declare_array(kKindOf<std::remove_const_t<T>>, Rank));
  }
  static void pack(const View<T, Rank>& view, Word*& /*words*/, ArrayArgument*& arrays) {
    *arrays++ = {view.data_, view.on_host_, view.owner_.get(), view.shape_.data(),
                 view.strides_.data()};
  }
};

template <class... T>
struct Passing<std::tuple<T...>> {
  static constexpr int kWords = (0 + ... + Passing<T>::kWords);

  template <class Tuple>
  static void record(const Tuple& values) {
    std::apply([](const auto&... value) { declare_results({Passing<T>::result(value)...}); },
               values);
  }
  static std::tuple<T...> unpack(const Word*& words) { return {Passing<T>::unpack(words)...}; }
};

template <>
struct Passing<void> {
  static constexpr int kWords = 0;
  static void unpack(const Word*& /*words*/) {}
};

// The host's type for what a lambda returns.
template <class R>
struct HostResult : std::type_identity<ElementOf<R>> {};
template <>
struct HostResult<void> : std::type_identity<void> {};
template <class... R>
struct HostResult<std::tuple<R...>> : std::type_identity<std::tuple<ElementOf<R>...>> {};

// The host's type for a lambda's parameter.
template <class P>
struct HostParameter {
  static_assert(kNever<P>, "a kernel's parameter is an Expr<T> or an Array<T, Rank>");
};
template <class T>
struct HostParameter<Expr<T>> : std::type_identity<T> {};
template <class T, int Rank>
struct HostParameter<Array<T, Rank>> : std::type_identity<View<T, Rank>> {};

template <class R, class... P>
using HostSignature = std::type_identity<typename HostResult<std::remove_cvref_t<R>>::type(
    typename HostParameter<std::remove_cvref_t<P>>::type...)>;

template <class R, class... P>
HostSignature<R, P...> signature_of(R (*)(P...));
template <class R, class Lambda, class... P>
HostSignature<R, P...> signature_of(R (Lambda::*)(P...) const);
template <class R, class Lambda, class... P>
HostSignature<R, P...> signature_of(R (Lambda::*)(P...));
template <class Lambda>
auto signature_of(const Lambda&) -> decltype(signature_of(&Lambda::operator()));

}  // namespace detail::api

template <class Signature>
class Kernel;

// A handle: copies share the code. The signature has the host's types, as in Kernel<float(int)>,
// and is deduced from a lambda that names the types of its parameters.
template <class Result, class... Arguments>
class Kernel<Result(Arguments...)> {
  template <class T>
  using Passing = detail::api::Passing<T>;
  using Where = detail::api::Where;

 public:
  // Calls `body` once, now, to record it: what it captures need not outlive this call.
  template <class Body>
  Kernel(const Context& context, Body body, Where where = Where::current())
      : program_(context, detail::api::Callback([&] { record(body); }), where) {}

  // Launches the kernel, compiling it first if necessary. Safe to call from any thread. On CUDA it
  // usually returns before the kernel ends; docs/source-to-launch.md says when it waits.
  Result operator()(const Arguments&... arguments, Where where = Where::current()) const {
    const Packed packed(arguments...);
    std::array<detail::api::Word, Passing<Result>::kWords> results{};
    program_.launch(packed.words, packed.arrays, results, where);
    const detail::api::Word* next = results.data();
    return Passing<Result>::unpack(next);
  }

  // Launches the adjoint, which moves gradients from what the kernel wrote to what it read.
  // Throws KernelError if the kernel cannot be differentiated.
  void grad(const Arguments&... arguments, Where where = Where::current()) const {
    const Packed packed(arguments...);
    program_.launch_adjoint(packed.words, packed.arrays, where);
  }

  // Shows what a launch with these arguments would run.
  Inspection inspect(const Arguments&... arguments, Where where = Where::current()) const {
    return program_.inspect(Packed(arguments...).arrays, where);
  }

 private:
  struct Packed {
    explicit Packed(const Arguments&... arguments) {
      [[maybe_unused]] auto* word = words.data();
      [[maybe_unused]] auto* array = arrays.data();
      (Passing<Arguments>::pack(arguments, word, array), ...);
    }
    std::array<detail::api::Word, (0 + ... + Passing<Arguments>::kWords)> words{};
    std::array<detail::api::ArrayArgument, (0 + ... + Passing<Arguments>::kArrays)> arrays{};
  };

  template <class Body>
  static void record(Body& body) {
    // List initialisation guarantees that the parameters are declared from left to right.
    const std::tuple<decltype(Passing<Arguments>::declare())...> parameters{
        Passing<Arguments>::declare()...};
    if constexpr (std::is_void_v<Result>) {
      static_assert(std::is_void_v<decltype(std::apply(body, parameters))>,
                    "the kernel returns a value, but its signature says void");
      std::apply(body, parameters);
    } else {
      Passing<Result>::record(std::apply(body, parameters));
    }
  }

  detail::api::Program program_;
};

template <class Body>
Kernel(const Context&, Body body)
    -> Kernel<typename decltype(detail::api::signature_of(body))::type>;

}  // namespace taichi_like
