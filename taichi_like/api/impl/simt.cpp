#include "taichi_like/api/simt.h"

#include <fmt/format.h>

#include <algorithm>

#include "taichi_like/api/impl/library.h"
#include "taichi_like/lang/simt.h"

namespace taichi_like::detail::api {
namespace {

constexpr int kMostThreads = 1024;

void require_cuda(const Recorder& recorder) {
  if (library::on_gpu()) return;
  recorder.refuse(
      "the simt functions need CUDA, and this kernel is for the CPU: choose its code with a plain "
      "`if (context.arch() == Arch::kCuda)`");
}

}  // namespace

void set_block_size(int threads) {
  Recorder& recorder = Recorder::current();
  if (threads < 1 || threads > kMostThreads)
    recorder.refuse(fmt::format("a block has from 1 to {} threads, not {}", kMostThreads, threads));
  recorder.next_block_size() = threads;
}

Node cooperate(std::string_view kind, std::initializer_list<Node> operands) {
  return record_with_library([&](Recorder& r) {
    require_cuda(r);
    return r.add(detail::simt(r.builder(), ir::simt_named(kind).value(), r.values(operands)));
  });
}

Node exchange(std::string_view kind, Node mask, Node value, Node lane) {
  return record_with_library([&](Recorder& r) {
    require_cuda(r);
    return r.add(library::shuffle(ir::simt_named(kind).value(), r.value(mask), r.value(value),
                                  r.value(lane).entry(0))
                     .value());
  });
}

Node declare_shared(Kind element, Extents shape) {
  return record_with_library([&](Recorder& r) {
    require_cuda(r);
    if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 1; }))
      r.refuse("every extent of a shared array must be positive");
    return r.add(shared_array(r.builder(), to_ir(element.type), {shape.begin(), shape.end()},
                              shape_of(element)));
  });
}

}  // namespace taichi_like::detail::api
