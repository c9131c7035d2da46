#include "python/bindings/specialisations.h"

#include <unordered_set>
#include <utility>

#include "python/bindings/convert.h"
#include "python/bindings/free_threading.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/field.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;

// Far more than a ring of buffers needs. Beyond it, the least recently used is dropped.
constexpr std::size_t kMostUnderOneKey = 128;
// Eviction keeps this many keys with values, and runs before there are twice as many.
constexpr std::size_t kMostKeysWithValues = 1024;
// This many recent specialisations outlive their template arguments, for equal objects to share.
constexpr std::size_t kMostShared = 8;

// Never destroyed: launchers can die after static destructors have run.
std::unordered_set<Specialisations*>& all_live() {
  static auto* live = new std::unordered_set<Specialisations*>;
  return *live;
}

std::uint64_t next_use() {
  static std::uint64_t uses = 0;  // guarded by an Exclusive
  return ++uses;
}

}  // namespace

Parameter::Parameter(py::handle parameter)
    : described(py::reinterpret_borrow<py::object>(parameter)),
      passing(static_cast<Passing>(parameter.attr("passing").cast<int>())),
      shape(parameter.attr("shape").cast<detail::Shape>()),
      takes_gradient(parameter.attr("takes_gradient").cast<bool>()) {
  if (const py::tuple classes = parameter.attr("templates"); !classes.empty()) templates = classes;
}

Specialisations::Specialisations() { all_live().insert(this); }

Specialisations::~Specialisations() { all_live().erase(this); }

std::shared_ptr<Specialisation> Specialisations::Holder::use(Arguments arguments, Hidden& hidden) {
  std::shared_ptr<Specialisation> found = held;
  if (!found || !found->context->is_open()) return nullptr;
  last_use = next_use();
  if (!found->guards.empty() && !found->guards.hold(arguments, hidden)) found.reset();
  return found;
}

// Guards can run Python code, which can change the table. The fast path touches nothing after
// running them, so it need not keep the entry alive.
std::shared_ptr<Specialisation> Specialisations::find(KeyWords key, Arguments arguments,
                                                      Hidden& hidden) const {
  auto place = table_->find(key);
  if (place == table_->end()) return nullptr;
  Entry& first = *place->second;
  const std::size_t latest = first.latest;
  const std::size_t expected = first.latest = first.candidates[latest].successor;
  if (auto found = first.candidates[expected].holder->use(arguments, hidden)) return found;

  place = table_->find(key);
  if (place == table_->end() || place->second.get() != &first) return nullptr;
  const std::shared_ptr<Entry> entry = place->second;
  std::vector<Candidate>& candidates = entry->candidates;
  entry->latest = std::min(latest, candidates.size() - 1);
  for (std::size_t k = 0; k < candidates.size(); ++k) {
    if (k == expected) continue;
    const std::shared_ptr<Holder> holder = candidates[k].holder;
    const std::uint64_t earlier_use = holder->last_use;
    if (auto found = holder->use(arguments, hidden)) {
      entry->latest = candidates[entry->latest].successor = k;
      return found;
    }
    holder->last_use = earlier_use;
  }
  return nullptr;
}

std::shared_ptr<Specialisation> Specialisations::share(KeyWords key, NewCall& call,
                                                       Arguments arguments, Hidden& hidden) {
  for (const std::shared_ptr<Holder>& holder : std::vector(newest_.begin(), newest_.end())) {
    if (!std::ranges::equal(holder->key_by_type, call.key_by_type.span())) continue;
    if (auto found = holder->use(arguments, hidden)) {
      enter(key, call, holder);
      return found;
    }
  }
  return nullptr;
}

void Specialisations::add(KeyWords key, NewCall& call, std::shared_ptr<Specialisation> made) {
  made->serial = next_use();
  const auto holder = std::make_shared<Holder>();
  const py::cpp_function empty([weak = std::weak_ptr(holder)](py::handle /*reference*/) {
    const Exclusive exclusive;
    if (const auto live = weak.lock()) const auto dropped = std::move(live->held);
  });
  std::unordered_set<PyObject*> watched;
  for (const py::object& reference : made->guards.weak_references()) {
    const py::object object = reference();
    if (object.is_none()) return;
    if (watched.insert(object.ptr()).second) holder->watches.push_back(py::weakref(object, empty));
  }
  holder->held = std::move(made);
  holder->key_by_type.assign(call.key_by_type.span().begin(), call.key_by_type.span().end());
  holder->last_use = next_use();
  enter(key, call, holder);
  if (call.identities.empty()) return;
  newest_.push_front(holder);
  if (newest_.size() <= kMostShared) return;
  const std::shared_ptr<Holder> dropped = std::move(newest_.back());
  newest_.pop_back();
}

// Candidates are replaced in place and never removed, so positions stay valid.
void Specialisations::enter(KeyWords key, const NewCall& call, std::shared_ptr<Holder> holder) {
  if (call.has_values && ++new_keys_ == kMostKeysWithValues) drop_old_keys();
  const std::vector<std::uint64_t> words(key.begin(), key.end());
  auto entry = std::make_shared<Entry>();
  if (const auto known = table_->find(key); known != table_->end()) {
    entry = known->second;
  } else {
    const py::cpp_function forget([words, weak = std::weak_ptr(table_)](py::handle /*reference*/) {
      const Exclusive exclusive;
      if (const auto live = weak.lock()) const auto dropped = live->extract(words);
    });
    // An object that allows no weak reference is not kept alive. Another may reuse its address, and
    // then the guards decide, as they do for any object that shares a translation.
    for (const py::object& object : call.identities) {
      if (PyType_SUPPORTS_WEAKREFS(Py_TYPE(object.ptr()))) {
        entry->watches.push_back(py::weakref(object, forget));
      }
    }
    entry->has_values = call.has_values;
    table_->emplace(words, entry);
  }
  std::vector<Candidate>& candidates = entry->candidates;
  auto stalest = std::ranges::min_element(candidates, {}, [](const Candidate& candidate) {
    return candidate.holder->held ? candidate.holder->last_use : 0;
  });
  if (candidates.empty() || (stalest->holder->held && candidates.size() < kMostUnderOneKey)) {
    stalest = candidates.emplace(candidates.end());
  }
  const auto position = static_cast<std::size_t>(stalest - candidates.begin());
  std::swap(stalest->holder, holder);
  stalest->successor = position;
  entry->latest = candidates[entry->latest].successor = position;
}

void Specialisations::drop_old_keys() {
  new_keys_ = 0;
  std::vector<std::pair<std::uint64_t, Table::iterator>> by_use;
  for (auto place = table_->begin(); place != table_->end(); ++place) {
    const Entry& entry = *place->second;
    if (entry.has_values)
      by_use.emplace_back(entry.candidates[entry.latest].holder->last_use, place);
  }
  if (by_use.size() <= kMostKeysWithValues) return;
  std::ranges::sort(by_use, std::greater(), [](const auto& pair) { return pair.first; });
  std::vector<Table::node_type> dropped;
  for (const auto& [use, place] : std::span(by_use).subspan(kMostKeysWithValues)) {
    dropped.push_back(table_->extract(place));
  }
  // A value that is seen again gets a new number, and so a new key.
  if (numbering_.size() >= 2 * kMostKeysWithValues) numbering_.clear();
}

void Specialisations::forget_all() {
  const Exclusive exclusive;
  std::vector<Table> dropped;
  std::vector<std::deque<std::shared_ptr<Holder>>> newest;
  std::vector<py::dict> numberings;
  for (Specialisations* kept : all_live()) {
    dropped.push_back(std::exchange(*kept->table_, {}));
    newest.push_back(std::exchange(kept->newest_, {}));
    numberings.push_back(kept->numbering_);
  }
  for (py::dict& numbering : numberings) numbering.clear();
}

void Specialisations::forget_users(const detail::Field& field) {
  const Exclusive exclusive;
  std::vector<std::shared_ptr<Specialisation>> dropped;
  const auto forget = [&](Holder& holder) {
    if (holder.held && holder.held->kernel->uses(*field.binding().memory)) {
      dropped.push_back(std::move(holder.held));
    }
  };
  for (Specialisations* kept : all_live()) {
    for (const auto& [key, entry] : *kept->table_) {
      for (const Candidate& candidate : entry->candidates) forget(*candidate.holder);
    }
    for (const std::shared_ptr<Holder>& holder : kept->newest_) forget(*holder);
  }
}

}  // namespace taichi_like::python
