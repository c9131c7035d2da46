// The kernels that one @ti.kernel has become, each under the key of the arguments that it suits.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "python/bindings/arguments.h"
#include "taichi_like/core/derivatives.h"

namespace taichi_like::python {

struct Specialisation {
  std::shared_ptr<detail::Kernel> kernel;
  std::shared_ptr<detail::Context> context;
  pybind11::object pack_results;  // None where there is at most one scalar
  std::vector<pybind11::object>
      watches;  // weak references to the key's objects, where they allow one
  std::vector<std::size_t> gradients_used;  // the array parameters whose .grad the body names
  detail::DerivedKernels derived;
};

// Guarded by the GIL.
class Specialisations {
 public:
  Specialisations();
  ~Specialisations();
  Specialisations(const Specialisations&) = delete;
  Specialisations& operator=(const Specialisations&) = delete;

  // For add_template.
  pybind11::handle numbering() const { return numbering_; }

  // Null if there is none, or its context has ended.
  std::shared_ptr<Specialisation> find(std::span<const std::uint64_t> key) const;
  // Keeps `made` until one of `identities` dies. Gives it, or that of a thread that was quicker.
  std::shared_ptr<Specialisation> add(std::span<const std::uint64_t> key,
                                      const Identities& identities,
                                      std::shared_ptr<Specialisation> made);

  // These two act on every kernel's. The second lets go of a destroyed field's memory.
  static void forget_all();
  static void forget_users(const detail::Field& field);

 private:
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  // Dropping a specialisation can run Python code, so each is taken out first.
  using Table = std::map<std::vector<std::uint64_t>, std::shared_ptr<Specialisation>, KeyOrder>;

  std::shared_ptr<Table> table_ = std::make_shared<Table>();
  pybind11::dict numbering_;
};

}  // namespace taichi_like::python
