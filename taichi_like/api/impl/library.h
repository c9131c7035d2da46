// Connects the C++ front end to the algorithms that both front ends share.
#pragma once

#include "taichi_like/api/algorithms.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/library/library.h"

namespace taichi_like::detail::api {

// The context's compiled algorithms, which last as long as someone holds them.
std::shared_ptr<library::Library> library_of(const std::shared_ptr<detail::Context>& context);

// Makes the fields of a library object.
library::Allocate allocator(const std::shared_ptr<detail::Context>& context, Where where);

inline library::Items items_of(const Storage& storage) {
  return library::Items::of(storage.field());
}
int lowest_index(const Storage& storage, int axis = 0);

// Runs host work on the storage's context. It is refused under a tape, unless inside no_grad.
void without_derivatives(std::string_view what, const std::shared_ptr<detail::Context>& context,
                         Where where, const std::function<void(library::Library&)>& action);

// Calls `write(recorder)` while the library writes into the kernel that is being recorded.
template <class Write>
auto record_with_library(const Write& write) {
  return record([&](Recorder& r, KernelBuilder& kernel) {
    r.settle();
    const library::Writing writing(kernel);
    return write(r);
  });
}

// A loop over what `open` finds.
Found found_by(std::function<library::Nest(Recorder&)> open);

}  // namespace taichi_like::detail::api
