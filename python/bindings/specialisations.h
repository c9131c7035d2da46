// The kernels that one @ti.kernel has become, each for the arguments and Python values it suits.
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

struct Specialisation {
  std::shared_ptr<detail::Kernel> kernel;
  std::shared_ptr<detail::Context> context;
  Guards guards;
  pybind11::object pack_results;            // None where there is at most one scalar
  std::vector<std::size_t> gradients_used;  // the array parameters whose .grad the body names
};

// What describes a call that its own key has not found.
struct NewCall {
  Key key_by_type;  // with each object's type in place of its address
  Identities identities;
  bool has_values = false;  // whose number, unlike that of live objects, has no bound
};

// Guarded by the GIL.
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

  // One under this key whose guards hold, or null. It adds that one's hidden arguments.
  std::shared_ptr<Specialisation> find(KeyWords key, Arguments arguments, Words& hidden) const;
  // The same among the latest that were made for other objects. It then serves this key too.
  std::shared_ptr<Specialisation> share(KeyWords key, NewCall& call, Arguments arguments,
                                        Words& hidden);
  // Keeps `made` until an object that it depends on dies, or too many others have its key.
  void add(KeyWords key, NewCall& call, std::shared_ptr<Specialisation> made);

  // These two act on every kernel's. The second lets go of a destroyed field's memory.
  static void forget_all();
  static void forget_users(const detail::Field& field);

 private:
  // Several keys may share it. It is emptied when an object that its guards name dies.
  struct Holder {
    std::shared_ptr<Specialisation> held;
    std::vector<std::uint64_t> key_by_type;
    std::vector<pybind11::object> watches;
    std::uint64_t last_use = 0;

    // Null unless it suits the call. The guards may end the holder's life.
    std::shared_ptr<Specialisation> use(Arguments arguments, Words& hidden);
  };
  struct Candidate {
    std::shared_ptr<Holder> holder;
    std::size_t successor = 0;  // what followed it last time: buffers take turns in one order
  };
  struct Entry {
    std::vector<Candidate> candidates;
    std::size_t latest = 0;
    bool has_values = false;
    std::vector<pybind11::object> watches;  // weak references to the key's objects, if they allow
  };
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(KeyWords a, KeyWords b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  // Dropping a specialisation can run Python code, so each is taken out first.
  using Table = std::map<std::vector<std::uint64_t>, std::shared_ptr<Entry>, KeyOrder>;

  void enter(KeyWords key, const NewCall& call, std::shared_ptr<Holder> holder);
  void drop_old_keys();

  std::shared_ptr<Table> table_ = std::make_shared<Table>();
  std::deque<std::shared_ptr<Holder>> newest_;
  std::size_t new_keys_ = 0;  // with values, since the old ones were last dropped
  pybind11::dict numbering_;
};

}  // namespace taichi_like::python
