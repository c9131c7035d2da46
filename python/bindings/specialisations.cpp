#include "python/bindings/specialisations.h"

#include <unordered_set>
#include <utility>

#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

// Never destroyed: launchers can die after static destructors have run.
std::unordered_set<Specialisations*>& all_live() {
  static auto* live = new std::unordered_set<Specialisations*>;
  return *live;
}

}  // namespace

Specialisations::Specialisations() { all_live().insert(this); }

Specialisations::~Specialisations() { all_live().erase(this); }

std::shared_ptr<Specialisation> Specialisations::find(std::span<const std::uint64_t> key) const {
  const auto found = table_->find(key);
  return found != table_->end() && found->second->context->is_open() ? found->second : nullptr;
}

std::shared_ptr<Specialisation> Specialisations::add(std::span<const std::uint64_t> key,
                                                     const Identities& identities,
                                                     std::shared_ptr<Specialisation> made) {
  const std::vector<std::uint64_t> words(key.begin(), key.end());
  const py::cpp_function forget([words, weak = std::weak_ptr(table_)](py::handle /*reference*/) {
    if (const auto live = weak.lock()) const auto dropped = live->extract(words);
  });
  for (const py::object& object : identities) {
    made->watches.push_back(
        PyType_SUPPORTS_WEAKREFS(Py_TYPE(object.ptr())) ? py::weakref(object, forget) : object);
  }
  std::shared_ptr<Specialisation>& entry = (*table_)[words];
  if (!entry || !entry->context->is_open()) std::swap(entry, made);
  return entry;
}

void Specialisations::forget_all() {
  std::vector<Table> dropped;
  std::vector<py::dict> numberings;
  for (Specialisations* kept : all_live()) {
    dropped.push_back(std::exchange(*kept->table_, {}));
    numberings.push_back(kept->numbering_);
  }
  for (py::dict& numbering : numberings) numbering.clear();
}

void Specialisations::forget_users(const detail::Field& field) {
  std::vector<Table::node_type> dropped;
  for (Specialisations* kept : all_live()) {
    Table& table = *kept->table_;
    for (auto next = table.begin(); next != table.end();) {
      const auto entry = next++;
      if (entry->second->kernel->uses(*field.binding().memory)) {
        dropped.push_back(table.extract(entry));
      }
    }
  }
}

}  // namespace taichi_like::python
