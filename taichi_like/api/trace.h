// The untyped functions through which the templates record a kernel. Programs must not call them.
// Each throws KernelError unless this thread is recording a kernel.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "taichi_like/api/types.h"

namespace taichi_like::detail::api {

// A handle to a value, a variable, an element or an array of the kernel being recorded.
struct Node {
  std::uint64_t kernel = 0;
  std::uint32_t index = 0;
};
using Nodes = std::span<const Node>;

// A non-owning reference to a function object, which must outlive it.
class Callback {
 public:
  template <class Function>
  explicit Callback(const Function& function)
      : function_(&function),
        call_([](const void* erased) { (*static_cast<const Function*>(erased))(); }) {}
  void operator()() const { call_(function_); }

 private:
  const void* function_;
  void (*call_)(const void*);
};

enum class Function : std::uint8_t {
  kProduct,
  kCross,
  kOuterProduct,
  kNorm,
  kInverseNorm,
  kNormalized,
  kNormSquared,
  kTrace,
  kTranspose,
  kDeterminant,
  kInverse,
  kSolve,
  kCholesky,
  kMakeSpd,
};
enum class Factors : std::uint8_t { kPolar, kQr, kEig, kSymEig };

// One part of a message: `value`, or `text` if `value` is a default Node.
struct Shown {
  std::string_view text;
  Node value;
};

// Whether this thread is building a kernel.
TAICHI_LIKE_API bool is_tracing();
// Sets the source location of whatever is recorded next.
TAICHI_LIKE_API void locate(Where where);

// ---- Values. An `op` is spelt as in Python: "+", "sqrt".
TAICHI_LIKE_API Node constant(Kind kind, const void* entries);
// The node's current value, as a new node that cannot be assigned.
TAICHI_LIKE_API Node snapshot(Node node);
// Converts each entry; a scalar fills the shape.
TAICHI_LIKE_API Node convert(Node value, Kind kind);
// The same for a temporary. It keeps what fast math needs to fuse a product with a later sum.
TAICHI_LIKE_API Node convert_written(Node value, Type type);
// Throws KernelError unless the type holds each entry of this integer constant.
TAICHI_LIKE_API void require_in_range(Node constant, Type type);
TAICHI_LIKE_API Node reinterpret(Node value, Type type);
TAICHI_LIKE_API Node apply_unary(std::string_view op, Node operand);
TAICHI_LIKE_API Node apply_binary(std::string_view op, Node left, Node right);
TAICHI_LIKE_API Node apply_function(Function function, std::initializer_list<Node> operands);
TAICHI_LIKE_API Node reduce_entries(std::string_view op, Node value);
TAICHI_LIKE_API Node choose(Node condition, Node if_true, Node if_false);
// The parts' entries in order, as one vector or matrix.
TAICHI_LIKE_API Node assemble(Kind kind, std::initializer_list<Node> parts);
TAICHI_LIKE_API Node diagonal_matrix(Node vector);
TAICHI_LIKE_API Node draw(Kind kind);
TAICHI_LIKE_API std::array<Node, 3> singular_values(Node matrix);
TAICHI_LIKE_API std::array<Node, 2> factor_pair(Factors factors, Node matrix);

// ---- Places.
TAICHI_LIKE_API Node declare_variable(Node initial);
// One entry. With `assignable`, the result is a place within that of `whole`.
TAICHI_LIKE_API Node entry_of(Node whole, std::initializer_list<Node> indices, bool assignable);
// The first `count` entries along `axis`, at `index` along a matrix's other one.
TAICHI_LIKE_API Node slice_of(Node whole, int axis, int count, Node index);
TAICHI_LIKE_API Node element_of(Node grid, std::initializer_list<Node> indices);
// Storage for one Ref, which lives until the recording ends.
TAICHI_LIKE_API void* handle_storage();
TAICHI_LIKE_API Node extent_of(Node grid, int axis);
TAICHI_LIKE_API void assign(Node place, Node value);
// Gives the old value.
TAICHI_LIKE_API Node update_atomically(std::string_view op, Node place, Node value);

// ---- Control flow. A loop's `index` is set before its body is called.
TAICHI_LIKE_API void branch(Node condition, Callback then, const Callback* otherwise);
// Each side's callback sets `side`.
TAICHI_LIKE_API Node branch_value(Node condition, Callback then, Callback otherwise,
                                  const Node& side);
// `bounds` is a begin, an end and a step, or else a begin and an end for each axis.
TAICHI_LIKE_API void loop_over_bounds(Nodes bounds, bool parallel, Node& index, Callback body);
TAICHI_LIKE_API void loop_over_grid(Node grid, bool parallel, Node& index, Callback body);
// `test` sets `condition`.
TAICHI_LIKE_API void loop_while(Callback test, const Node& condition, Callback body);
TAICHI_LIKE_API void leave_iteration(bool ends_loop);
TAICHI_LIKE_API void print_line(std::initializer_list<Shown> parts);
TAICHI_LIKE_API void fail_unless(Node condition, std::initializer_list<Shown> parts);

// ---- Parameters.
TAICHI_LIKE_API Node declare_parameter(Kind kind);
TAICHI_LIKE_API Node declare_array(Kind element, int rank);
TAICHI_LIKE_API void declare_results(std::initializer_list<Node> results);

}  // namespace taichi_like::detail::api
