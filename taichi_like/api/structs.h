// Structs as the elements of fields, and as values and variables in kernels.
#pragma once

#include <string>
#include <vector>

#include "taichi_like/api/field.h"

// Put this after the members of a plain struct, and list them all. Each must be a number, a Vector,
// a Matrix or another such struct.
//
//   struct Particle {
//     vec3 position, velocity;
//     TAICHI_LIKE_STRUCT(Particle, position, velocity)
//   };
#define TAICHI_LIKE_STRUCT(Name, ...)                                                 \
  template <template <class> class Of>                                                \
  struct TaichiLikeMembers : ::taichi_like::detail::api::MembersBase {                \
    template <class Make>                                                             \
    TaichiLikeMembers(::taichi_like::detail::api::MembersBase base, const Make& make) \
        : ::taichi_like::detail::api::MembersBase(base)                               \
              TAICHI_LIKE_EACH(TAICHI_LIKE_MAKE_MEMBER, Name, __VA_ARGS__) {}         \
    TAICHI_LIKE_EACH(TAICHI_LIKE_DECLARE_MEMBER, Name, __VA_ARGS__)                   \
  };                                                                                  \
  template <class Visit>                                                              \
  static void taichi_like_visit(const Visit& visit) {                                 \
    (void)[](Name & every_member_must_be_listed) {                                    \
      [[maybe_unused]] auto& [__VA_ARGS__] = every_member_must_be_listed;             \
    };                                                                                \
    TAICHI_LIKE_EACH(TAICHI_LIKE_VISIT_MEMBER, Name, __VA_ARGS__)                     \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TAICHI_LIKE_PICK(member) [](auto& whole) -> auto& { return whole.member; }
#define TAICHI_LIKE_DECLARE_MEMBER(Name, member) Of<decltype(Name::member)> member;
#define TAICHI_LIKE_MAKE_MEMBER(Name, member) , member(make(TAICHI_LIKE_PICK(member)))
#define TAICHI_LIKE_VISIT_MEMBER(Name, member) visit(TAICHI_LIKE_PICK(member), #member);
// NOLINTEND(bugprone-macro-parentheses)

// Applies a macro to each of up to 64 members.
#define TAICHI_LIKE_EACH(macro, Name, ...) \
  TAICHI_LIKE_SCAN(TAICHI_LIKE_NEXT(macro, Name, __VA_ARGS__))
#define TAICHI_LIKE_NEXT(macro, Name, member, ...) \
  macro(Name, member) __VA_OPT__(TAICHI_LIKE_AGAIN TAICHI_LIKE_CALL(macro, Name, __VA_ARGS__))
#define TAICHI_LIKE_AGAIN() TAICHI_LIKE_NEXT
#define TAICHI_LIKE_CALL ()
#define TAICHI_LIKE_SCAN(...) \
  TAICHI_LIKE_SCAN16(TAICHI_LIKE_SCAN16(TAICHI_LIKE_SCAN16(__VA_ARGS__)))
#define TAICHI_LIKE_SCAN16(...) \
  TAICHI_LIKE_SCAN4(TAICHI_LIKE_SCAN4(TAICHI_LIKE_SCAN4(TAICHI_LIKE_SCAN4(__VA_ARGS__))))
#define TAICHI_LIKE_SCAN4(...) \
  TAICHI_LIKE_SCAN1(TAICHI_LIKE_SCAN1(TAICHI_LIKE_SCAN1(TAICHI_LIKE_SCAN1(__VA_ARGS__))))
#define TAICHI_LIKE_SCAN1(...) __VA_ARGS__

namespace taichi_like {
namespace detail::api {

namespace adl_barrier {
struct MembersBase {};
}  // namespace adl_barrier
using adl_barrier::MembersBase;

template <class T>
concept Struct = requires { T::taichi_like_visit([](auto, const char*) {}); };

// T's members, each as an `Of` its own type.
template <class T, template <class> class Of>
using Members = typename T::template TaichiLikeMembers<Of>;

// The type of the member that a picker gives.
template <class T, class Pick>
using MemberOf = std::remove_cvref_t<std::invoke_result_t<Pick, T&>>;

// The struct itself, or its value, variable or element in a kernel.
template <class A, class T>
concept StructOperand = std::is_same_v<A, T> || std::is_same_v<A, Expr<T>> ||
                        std::is_same_v<A, Var<T>> || std::is_same_v<A, Ref<T>>;

template <int Rank>
struct WithRank {
  template <class T>
  using Field = taichi_like::Field<T, Rank>;
};

template <class T>
void list_kinds(std::vector<Kind>& kinds) {
  if constexpr (Struct<T>) {
    T::taichi_like_visit(
        [&](auto pick, const char*) { list_kinds<MemberOf<T, decltype(pick)>>(kinds); });
  } else {
    static_assert(Element<T>, "a member is a number, a Vector, a Matrix or a TAICHI_LIKE_STRUCT");
    kinds.push_back(kKindOf<T>);
  }
}

// A field or an ndarray, or a member of a field of structs, with the names that lead to it.
struct Leaf {
  std::vector<std::string> path;
  Storage storage;
};

template <class T, int Rank>
std::vector<Leaf> leaves_of(const HostAccess<T, Rank>& grid) {
  return {{{}, Access::storage(grid)}};
}

template <Struct T, int Rank>
std::vector<Leaf> leaves_of(const taichi_like::Field<T, Rank>& field) {
  std::vector<Leaf> leaves;
  T::taichi_like_visit([&](auto pick, const char* name) {
    for (Leaf& leaf : leaves_of(pick(field.members()))) {
      leaf.path.insert(leaf.path.begin(), name);
      leaves.push_back(leaf);
    }
  });
  return leaves;
}

}  // namespace detail::api

// A struct whose members are each an Expr.
template <detail::api::Struct T>
class Expr<T> : public detail::api::Members<T, Expr> {
 public:
  template <detail::api::StructOperand<T> A>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Expr(const A& value, detail::api::Where where = detail::api::Where::current())
      : detail::api::Members<T, taichi_like::Expr>({}, [&](auto pick) {
          return Expr<detail::api::MemberOf<T, decltype(pick)>>(pick(value), where);
        }) {}
};

// An element of a field of structs. As in `p[i].mass = 1`, it and its members can be assigned.
template <detail::api::Struct T>
class Ref<T> : public detail::api::Members<T, Ref> {
 public:
  Ref(const Ref&) = default;

  template <detail::api::StructOperand<T> A>
  void operator=(const A& value) && {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): all is read before any write
    const Expr<T> read(value);
    T::taichi_like_visit([&](auto pick, const char*) { std::move(pick(*this)) = pick(read); });
  }
  void operator=(const Ref& value) && { std::move(*this).template operator= <Ref>(value); }
  template <class A>
  void operator=(const A&) const& {
    static_assert(detail::api::kNever<A>,
                  "a named element is a copy: assign to x[i] itself, or declare a Var");
  }

 private:
  friend struct detail::api::Access;
  template <class Make>
  explicit Ref(const Make& make) : detail::api::Members<T, taichi_like::Ref>({}, make) {}
};

// A struct whose members are each a Var.
template <detail::api::Struct T>
class Var<T> : public detail::api::Members<T, Var> {
 public:
  template <detail::api::StructOperand<T> A = T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Var(const A& value = {}, detail::api::Where where = detail::api::Where::current())
      : detail::api::Members<T, taichi_like::Var>({}, [&](auto pick) {
          return Var<detail::api::MemberOf<T, decltype(pick)>>(pick(value), where);
        }) {}
  Var(const Var&) = default;

  template <detail::api::StructOperand<T> A>
  Var& operator=(const A& value) {
    T::taichi_like_visit([&](auto pick, const char*) { pick(*this) = pick(value); });
    return *this;
  }
  Var& operator=(const Var&) = default;
};

// A field of structs. Each member is a field too, as in `particles.mass`.
template <detail::api::Struct T, int Rank>
class Field<T, Rank> : public detail::api::Members<T, detail::api::WithRank<Rank>::template Field> {
  using Members = detail::api::Members<T, detail::api::WithRank<Rank>::template Field>;
  using PerAxis = detail::api::PerAxis<Rank>;
  using Where = detail::api::Where;
  template <class Pick>
  using MemberOf = detail::api::MemberOf<T, Pick>;

 public:
  static constexpr int kRank = Rank;

  // With Layout::kAos an element's members lie together, and with kSoa each scalar has an array.
  explicit Field(const Context& context, PerAxis shape = {}, Layout layout = Layout::kAos,
                 Where where = Where::current())
      : Field(allocate(context, shape.values, {}, layout, where).data()) {}
  Field(const Context& context, PerAxis shape, PerAxis offset, Layout layout = Layout::kAos,
        Where where = Where::current())
      : Field(allocate(context, shape.values, offset.values, layout, where).data()) {}
  explicit Field(const Cells<Rank>& cells, Where where = Where::current())
      : Members({},
                [&](auto pick) { return Field<MemberOf<decltype(pick)>, Rank>(cells, where); }) {}

  // The members' fields, for a member whose name a method hides.
  const Members& members() const { return *this; }

  int shape(int axis, Where where = Where::current()) const { return first().extent(axis, where); }
  int offset(int axis, Where where = Where::current()) const { return first().offset(axis, where); }
  std::size_t size() const { return first().size(); }

  // In a kernel: the element at one index or a vector of indices, or at an index for each axis.
  Ref<T> operator[](detail::api::Index<Rank> index) const { return element({index.node}); }
  template <detail::api::Operand... Rest>
  Ref<T> operator()(detail::api::Index<Rank - (0 + ... + detail::api::kKindOf<Rest>.size())> first,
                    const Rest&... rest) const {
    return element(
        {first.node, detail::api::Index<detail::api::kKindOf<Rest>.size()>(rest).node...});
  }
  Ref<T> operator()(Where where = Where::current()) const {
    static_assert(Rank == 0, "wrong rank: give one index for each axis");
    detail::api::locate(where);
    return element({});
  }

  // On the host, as for any field.
  T get(PerAxis index = {}, Where where = Where::current()) const {
    T whole{};
    each([&](auto pick) { pick(whole) = pick(members()).get(index, where); });
    return whole;
  }
  void set(PerAxis index, const T& whole, Where where = Where::current()) const {
    each([&](auto pick) { pick(members()).set(index, pick(whole), where); });
  }
  void fill(const T& whole, Where where = Where::current()) const {
    each([&](auto pick) { pick(members()).fill(pick(whole), where); });
  }
  std::vector<T> to_vector(Where where = Where::current()) const {
    std::vector<T> all(size());
    each([&](auto pick) {
      const auto parts = pick(members()).to_vector(where);
      for (std::size_t k = 0; k < all.size(); ++k) pick(all[k]) = parts[k];
    });
    return all;
  }
  void copy_from(std::span<const T> source, Where where = Where::current()) const {
    each([&](auto pick) {
      using Member = MemberOf<decltype(pick)>;
      const auto parts = std::make_unique<Member[]>(source.size());
      for (std::size_t k = 0; k < source.size(); ++k) parts[k] = pick(source[k]);
      pick(members()).copy_from(std::span<const Member>(parts.get(), source.size()), where);
    });
  }
  void copy_from(const Field& source, Where where = Where::current()) const {
    each([&](auto pick) { pick(members()).copy_from(pick(source.members()), where); });
  }

 private:
  friend struct detail::api::Access;
  template <class, int>
  friend class Field;

  // Takes as many as it has members, and moves `next` past them.
  explicit Field(const detail::api::Storage*&& next)
      : Members({}, [&](auto pick) {
          using Member = MemberOf<decltype(pick)>;
          if constexpr (detail::api::Struct<Member>) {
            return Field<Member, Rank>(std::move(next));
          } else {
            return detail::api::Access::make_field<Field<Member, Rank>>(*next++);
          }
        }) {}

  static const std::vector<detail::api::Storage> allocate(const Context& context,
                                                          detail::api::Extents shape,
                                                          detail::api::Extents offset,
                                                          Layout layout, Where where) {
    std::vector<detail::api::Kind> kinds;
    detail::api::list_kinds<T>(kinds);
    return detail::api::Storage::members(context, kinds, shape, offset, layout == Layout::kSoa,
                                         where);
  }

  template <class Visit>
  static void each(const Visit& visit) {
    T::taichi_like_visit([&](auto pick, const char*) { visit(pick); });
  }
  detail::api::Storage first() const { return detail::api::leaves_of(*this).front().storage; }
  detail::api::Node grid() const { return first().grid(); }

  Ref<T> element(std::initializer_list<detail::api::Node> indices) const {
    using namespace detail::api;
    return Access::make_struct<Ref<T>>([&](auto pick) {
      using Member = MemberOf<decltype(pick)>;
      if constexpr (Struct<Member>) {
        return pick(members()).element(indices);
      } else {
        return Access::make<Ref<Member>>(element_of(Access::grid(pick(members())), indices));
      }
    });
  }
};

template <detail::api::Struct T>
Expr(const Ref<T>&) -> Expr<T>;
template <detail::api::Struct T>
Var(const Ref<T>&) -> Var<T>;
template <detail::api::Struct T>
Var(const Expr<T>&) -> Var<T>;

}  // namespace taichi_like
