// What the threads of a CUDA block or warp do together. On the CPU, all but block_dim throw
// KernelError, so choose with a plain `if` on the context's arch.
#pragma once

#include "taichi_like/api/control.h"
#include "taichi_like/api/storage.h"

namespace taichi_like {
namespace detail::api {

TAICHI_LIKE_API void set_block_size(int threads);
// `kind` is a name from codegen/ir/simt.h.
TAICHI_LIKE_API Node cooperate(std::string_view kind, std::initializer_list<Node> operands);
// Moves each entry of a value of any type.
TAICHI_LIKE_API Node exchange(std::string_view kind, Node mask, Node value, Node lane);
TAICHI_LIKE_API Node declare_shared(Kind element, Extents shape);

template <class Result>
Expr<Result> cooperate_as(Where where, std::string_view kind,
                          std::initializer_list<Node> operands) {
  locate(where);
  return wrap<Result>(convert(cooperate(kind, operands), kKindOf<Result>));
}

inline Node truth(const Condition& condition) { return convert(condition.node, kKindOf<int>); }

template <class A>
Expr<ElementOf<A>> shuffled(std::string_view kind, const A& value, const Index<1>& lane,
                            const Expr<unsigned>& mask) {
  return wrap<ElementOf<A>>(exchange(kind, node_of(mask), node_of(value), lane.node));
}

}  // namespace detail::api

namespace simt {

// A mask has a bit for each lane of a warp that takes part.
inline constexpr unsigned kAllLanes = ~0U;

// Sets the number of threads in each block of the next parallel_for.
inline void block_dim(int threads, detail::api::Where where = detail::api::Where::current()) {
  detail::api::locate(where);
  detail::api::set_block_size(threads);
}

// This thread's index in its block.
inline Expr<int> thread_idx(detail::api::Where where = detail::api::Where::current()) {
  return detail::api::cooperate_as<int>(where, "thread_in_block", {});
}

// Waits for every thread of the block, and makes their writes visible.
inline void block_sync(detail::api::Where where = detail::api::Where::current()) {
  detail::api::cooperate_as<int>(where, "block_sync", {});
}
// The same, and counts the threads in which the condition holds.
inline Expr<int> block_count(const detail::api::Condition& condition) {
  return detail::api::cooperate_as<int>(condition.where, "block_count",
                                        {detail::api::truth(condition)});
}

// Order this thread's writes, as the block or the whole grid sees them.
inline void block_fence(detail::api::Where where = detail::api::Where::current()) {
  detail::api::cooperate_as<int>(where, "block_fence", {});
}
inline void grid_fence(detail::api::Where where = detail::api::Where::current()) {
  detail::api::cooperate_as<int>(where, "grid_fence", {});
}

// The lanes of the warp that are running.
inline Expr<unsigned> active_mask(detail::api::Where where = detail::api::Where::current()) {
  return detail::api::cooperate_as<unsigned>(where, "active_mask", {});
}
// Waits for the lanes of the mask.
inline void warp_sync(const Expr<unsigned>& mask = kAllLanes,
                      detail::api::Where where = detail::api::Where::current()) {
  detail::api::cooperate_as<int>(where, "warp_sync", {detail::api::node_of(mask)});
}
// The lanes in which the condition holds.
inline Expr<unsigned> ballot(const detail::api::Condition& condition,
                             const Expr<unsigned>& mask = kAllLanes) {
  using namespace detail::api;
  return cooperate_as<unsigned>(condition.where, "ballot", {node_of(mask), truth(condition)});
}
// The lanes that hold the same value as this one.
inline Expr<unsigned> match_any(const Expr<int>& value, const Expr<unsigned>& mask = kAllLanes,
                                detail::api::Where where = detail::api::Where::current()) {
  using namespace detail::api;
  return cooperate_as<unsigned>(where, "match_any", {node_of(mask), node_of(value)});
}

// The value of a given lane, of the lane so far below or above, or of this lane's number xor
// `bits`.
template <detail::api::Traced A>
auto shuffle(const A& value, detail::api::Index<1> lane, const Expr<unsigned>& mask = kAllLanes) {
  return detail::api::shuffled("shuffle", value, lane, mask);
}
template <detail::api::Traced A>
auto shuffle_up(const A& value, detail::api::Index<1> by, const Expr<unsigned>& mask = kAllLanes) {
  return detail::api::shuffled("shuffle_up", value, by, mask);
}
template <detail::api::Traced A>
auto shuffle_down(const A& value, detail::api::Index<1> by,
                  const Expr<unsigned>& mask = kAllLanes) {
  return detail::api::shuffled("shuffle_down", value, by, mask);
}
template <detail::api::Traced A>
auto shuffle_xor(const A& value, detail::api::Index<1> bits,
                 const Expr<unsigned>& mask = kAllLanes) {
  return detail::api::shuffled("shuffle_xor", value, bits, mask);
}

// An array in each block's shared memory, made inside a parallel_for. It starts with any contents.
template <class T, int Rank = 1>
class SharedArray : public detail::api::KernelAccess<SharedArray<T, Rank>, T, Rank> {
 public:
  explicit SharedArray(detail::api::PerAxis<Rank> shape,
                       detail::api::Where where = detail::api::Where::current())
      : node_((detail::api::locate(where),
               detail::api::declare_shared(detail::api::kKindOf<T>, shape.values))) {}

 private:
  friend struct detail::api::Access;
  detail::api::Node grid() const { return node_; }

  detail::api::Node node_;
};

}  // namespace simt
}  // namespace taichi_like
