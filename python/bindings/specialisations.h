// The cache of one @ti.kernel's specialisations, looked up by arguments and checked by guards.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "python/bindings/arguments.h"
#include "python/bindings/guards.h"
#include "taichi_like/core/field.h"

namespace taichi_like::python {

// Must match the numbers of taichi_like._frontend.parameters.Passing.
enum class Passing : std::uint8_t { kScalar, kCompound, kTemplate, kArray, kStruct };

struct Parameter {
  // From a taichi_like._frontend.parameters.Parameter.
  explicit Parameter(pybind11::handle parameter);

  // How this argument is passed: an array parameter may also take compile-time values.
  Passing passing_of(PyObject* argument) const {
    if (!templates) return passing;
    return PyObject_IsInstance(argument, templates.ptr()) == 1 ? Passing::kTemplate : passing;
  }

  pybind11::object described;
  Passing passing;
  detail::Shape shape;         // of a matrix; for an array, only the rank of its elements counts
  bool takes_gradient;         // of an array
  pybind11::object templates;  // the classes of those compile-time values, or null
};

// An array of the kernel that follows its array parameters. Positions past the last parameter stand
// for the hidden arrays.
struct LaterArray {
  std::size_t position;
  bool is_gradient;  // the argument's .grad, which the body uses
};

struct Specialisation {
  std::shared_ptr<detail::Kernel> kernel;
  std::shared_ptr<detail::Context> context;
  Guards guards;
  pybind11::object pack_results;  // None where there is at most one scalar
  std::vector<Parameter> hidden_arrays;
  std::vector<LaterArray> later_arrays;
  std::uint64_t serial = 0;  // unique in the process
};

// Describes a call whose key found no specialisation.
struct NewCall {
  Key key_by_type;  // with each object's type in place of its address
  Identities identities;
  bool has_values = false;  // keyed partly by value, so such keys are unbounded in number
};

// Guarded by an Exclusive.
class Specialisations {
 public:
  using KeyWords = std::span<const std::uint64_t>;
  using Arguments = std::span<PyObject* const>;

  Specialisations();
  ~Specialisations();
  Specialisations(const Specialisations&) = delete;
  Specialisations& operator=(const Specialisations&) = delete;

  // For add_template.
  pybind11::handle numbering() const { return numbering_; }

  // A specialisation with this key whose guards pass, or null. Appends its hidden arguments.
  std::shared_ptr<Specialisation> find(KeyWords key, Arguments arguments, Hidden& hidden) const;
  // Like find(), among the latest specialisations made for other objects of the same types. A match
  // is also entered under this key.
  std::shared_ptr<Specialisation> share(KeyWords key, NewCall& call, Arguments arguments,
                                        Hidden& hidden);
  // Keeps `made` until an object that it depends on dies, or it is evicted by others with its key.
  void add(KeyWords key, NewCall& call, std::shared_ptr<Specialisation> made);

  // Both act on all kernels. The second drops the users of a destroyed field, to free its memory.
  static void forget_all();
  static void forget_users(const detail::Field& field);

 private:
  // Several keys may share a holder. It is emptied when an object that its guards refer to dies.
  struct Holder {
    std::shared_ptr<Specialisation> held;
    std::vector<std::uint64_t> key_by_type;
    std::vector<pybind11::object> watches;
    std::uint64_t last_use = 0;

    // Returns null unless the guards pass. Running them may destroy this holder.
    std::shared_ptr<Specialisation> use(Arguments arguments, Hidden& hidden);
  };
  struct Candidate {
    std::shared_ptr<Holder> holder;
    std::size_t successor = 0;  // the one used next last time: buffers rotate in a fixed order
  };
  struct Entry {
    std::vector<Candidate> candidates;
    std::size_t latest = 0;
    bool has_values = false;
    std::vector<pybind11::object> watches;  // weak references to the key's objects, where possible
  };
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(KeyWords a, KeyWords b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  // Destroying a specialisation can run Python code, so each is removed from the table first.
  using Table = std::map<std::vector<std::uint64_t>, std::shared_ptr<Entry>, KeyOrder>;

  void enter(KeyWords key, const NewCall& call, std::shared_ptr<Holder> holder);
  void drop_old_keys();

  std::shared_ptr<Table> table_ = std::make_shared<Table>();
  std::deque<std::shared_ptr<Holder>> newest_;
  std::size_t new_keys_ = 0;  // keys with values added since the last eviction
  pybind11::dict numbering_;
};

}  // namespace taichi_like::python
