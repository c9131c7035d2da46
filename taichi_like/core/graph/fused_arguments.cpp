#include "taichi_like/core/graph/fused_arguments.h"

#include <algorithm>

namespace taichi_like::detail {

FusedArguments::FusedArguments(const fusion::Sequence& launched, const ir::Signature& signature)
    : launched_buffers_(launched.buffers.size()) {
  constexpr std::size_t kAlignment = 256;
  for (const fusion::Member& member : launched.members) views_.push_back(member.buffers);
  for (const ir::Buffer& own : std::span(signature.buffers).subspan(launched_buffers_)) {
    offsets_.push_back(shadow_bytes_);
    if (own.kind != ir::BufferKind::Field) continue;
    const std::size_t bytes = ir::span_of(own) * ir::byte_size(own.type);
    shadow_bytes_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }
}

std::vector<runtime::Address> FusedArguments::addresses(const Launches& members,
                                                        runtime::Address shadows) const {
  std::vector<runtime::Address> all(launched_buffers_);
  for (std::size_t k = 0; k < views_.size(); ++k) {
    const Candidate member = member_of(members, k);
    for (std::size_t view = 0; view < views_[k].size(); ++view)
      all[views_[k][view]] = member.address(view);
  }
  for (const std::size_t offset : offsets_) all.push_back(shadows + offset);
  return all;
}

std::vector<abi::Word> FusedArguments::block(const Variant& variant, const Launches& members,
                                             runtime::Address shadows,
                                             std::span<const abi::Word> own_params) const {
  std::vector<abi::Word> words = variant.arguments;
  auto param = words.begin() + abi::kHeaderWords;
  for (std::size_t k = 0; k < views_.size(); ++k)
    param = std::ranges::copy(member_of(members, k).params(), param).out;
  std::ranges::copy(own_params, param);
  const std::vector<runtime::Address> all = addresses(members, shadows);
  for (ir::BufferId id = 0; id < all.size(); ++id) {
    if (variant.module.buffer(id).kind == ir::BufferKind::Field)
      words[variant.plan.layout.address(id)] = all[id];
  }
  return words;
}

}  // namespace taichi_like::detail
