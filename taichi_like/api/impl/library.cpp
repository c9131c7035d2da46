#include "taichi_like/api/impl/library.h"

#include <fmt/format.h>

#include <mutex>

#include "taichi_like/api/impl/observation.h"
#include "taichi_like/core/context.h"

namespace taichi_like::detail::api {

// A library's kernels keep their context alive, so the context cannot own it.
std::shared_ptr<library::Library> library_of(const std::shared_ptr<detail::Context>& context) {
  static runtime::ForkSafeMutex mutex;
  static std::map<const detail::Context*, std::weak_ptr<library::Library>> known;
  const std::scoped_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<library::Library> library = known[context.get()].lock();
  if (!library) known[context.get()] = library = std::make_shared<library::Library>(context);
  return library;
}

library::Allocate allocator(const std::shared_ptr<detail::Context>& context, Where where) {
  return [context, where](const std::string&, ir::Type type, Shape element,
                          const std::vector<std::int64_t>& shape) {
    return std::make_shared<Field>(context, packed_layout(type, shape, element), element,
                                   describe(where));
  };
}

int lowest_index(const Storage& storage, int axis) { return storage.offset(axis, {}); }

void without_derivatives(std::string_view what, const std::shared_ptr<detail::Context>& context,
                         Where where, const std::function<void(library::Library&)>& action) {
  on_host(what, where, [&] {
    if (is_differentiated()) {
      throw std::invalid_argument(fmt::format(
          "{} has no derivative: do it outside the tape or forward mode, or in no_grad", what));
    }
    observe(context);
    action(*library_of(context));
  });
}

Found found_by(std::function<library::Nest(Recorder&)> open) {
  return {[open = std::move(open)](Node& index, Callback body) {
    const library::Nest nest = record_with_library(open);
    record([&](Recorder& r, KernelBuilder& kernel) {
      index = r.add(nest.index);
      r.loops().push_back({nest.outermost, nest.innermost});
      r.run_region(body, r.where());
      r.loops().pop_back();
      nest.close(kernel);
    });
  }};
}

}  // namespace taichi_like::detail::api
