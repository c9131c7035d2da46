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
    using library::Expr;
    using ir::Type;
    require_cuda(r);
    const auto move = [&](const Expr& word) {
      return library::simt(ir::simt_named(kind).value(),
                           {r.value(mask), word, Expr(r.value(lane))[0].to(Type::I32)});
    };
    Value moved = r.value(value);
    for (ir::Id& id : moved.ids) {
      const Expr entry(id);
      if (ir::bit_width(moved.type) < 32) {
        id = move(entry.to(Type::F32)).bits(Type::F32).to(moved.type).id();
      } else if (ir::bit_width(moved.type) == 32) {
        id = move(entry).bits(moved.type).id();
      } else {
        const auto half = [&](int shift) {
          const Expr word = move((entry.bits(Type::U64) >> shift).to(Type::U32));
          return word.to(Type::U32).to(Type::U64) << shift;
        };
        const Expr low = half(0);
        id = (low | half(32)).bits(moved.type).id();
      }
    }
    return r.add(Expr(moved).value());
  });
}

Node declare_shared(Kind element, Extents shape) {
  return record_with_library([&](Recorder& r) {
    require_cuda(r);
    if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 1; }))
      r.refuse("every extent of a shared array must be positive");
    return r.add(
        shared_array(r.builder(), to_ir(element.type), {shape.begin(), shape.end()}, shape_of(element)));
  });
}

}  // namespace taichi_like::detail::api
