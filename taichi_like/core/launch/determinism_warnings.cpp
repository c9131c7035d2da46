#include "taichi_like/core/launch/determinism_warnings.h"

#include <fmt/format.h>

#include <set>

#include "codegen/analysis/contention.h"
#include "codegen/driver/pass_table.h"
#include "codegen/sparse/lower_sparse.h"
#include "taichi_like/core/layout/sparse_tree.h"

namespace taichi_like::detail {
namespace {

using Kind = codegen::Contention::Kind;

class Warnings {
 public:
  Warnings(const Context& context, const ir::Module& module)
      : context_(context), m_(module), uses_(module) {}

  void add(ir::Id at, std::string_view cause) {
    const std::string text = fmt::format("{}: this line is not deterministic: {}",
                                         ir::describe(m_.signature, m_[at].location), cause);
    if (shown_.insert(text).second) context_.warn(text);
  }

  void add_each(Kind wanted, std::string_view cause) {
    for (ir::Id loop = 0; loop < m_.size(); loop = m_.next(loop)) {
      if (m_.op(loop) != ir::Op::Parallel) continue;
      for (const auto& [atomic, kind] : codegen::find_contention(m_, uses_, loop)) {
        if (kind == wanted) add(atomic, fmt::format("{}, or serialize the loop", cause));
      }
    }
  }

 private:
  const Context& context_;
  const ir::Module& m_;
  codegen::Uses uses_;
  std::set<std::string> shown_;
};

// A sparse loop visits a pool's blocks in activation order, which varies between runs. Any state
// that a serial loop carries depends on that order.
void warn_of_sparse_orders(const Context& context, const ir::Module& m,
                           std::span<const FieldBinding> fields) {
  std::set<ir::BufferId> listings;
  auto next = fields.begin();
  for (ir::BufferId id = 0; id < m.signature.buffers.size(); ++id) {
    if (m.buffer(id).kind != ir::BufferKind::Field) continue;
    const FieldBinding& field = *next++;
    if (field.role == sparse::Role::kListing &&
        field.tree->layout()[field.node].pool != sparse::kRoot)
      listings.insert(id);
  }
  Warnings warnings(context, m);
  for (ir::Id top = 0; top < m.size(); top = m.next(top)) {
    bool is_sparse = false;
    for (ir::Id id = top; id < m.next(top); ++id)
      is_sparse |= m.op(id) == ir::Op::Load && listings.contains(m[id].ref);
    if (is_sparse && m.op(top) != ir::Op::Parallel) {
      warnings.add(top,
                   "this serial loop takes a sparse layout's blocks in the order of their "
                   "activation; loop over ti.ndrange, and test ti.is_active");
    }
  }
}

}  // namespace

void warn_of_races(const Context& context, const ir::Module& module,
                   std::span<const FieldBinding> fields) {
  warn_of_sparse_orders(context, module, fields);
  const ir::Module normal = codegen::canonicalise(module, false);
  Warnings warnings(context, normal);
  warnings.add_each(Kind::UsedResult,
                    "it uses an atomic's old value, as append and a matrix builder do; number the "
                    "items with a prefix sum");
  warnings.add_each(Kind::Claim,
                    "of iterations that tie here, or store to one element, any one may get the "
                    "gradient; avoid both");
  warnings.add_each(Kind::Product, "it multiplies floats atomically; add their logarithms");
}

void warn_of_inexact_sums(const Context& context, const ir::Module& module) {
  Warnings(context, module)
      .add_each(Kind::ObservedSum,
                "it adds floats to a shared array, or to memory that its loop also reads or sets; "
                "add into a field of its own");
}

}  // namespace taichi_like::detail
