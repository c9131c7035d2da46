#include "taichi_like/core/launch/quantised_fields.h"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/driver/pass_table.h"
#include "codegen/quant/lower_quant.h"
#include "taichi_like/core/autodiff/derivatives.h"
#include "taichi_like/core/layout/packed_words.h"

namespace taichi_like::detail {
namespace {

bool writes(const ir::Module& module, ir::BufferId buffer) {
  return std::ranges::any_of(module.instructions, [&](const ir::Instruction& at) {
    return (at.op == ir::Op::Store || at.op == ir::Op::Atomic) && at.ref == buffer;
  });
}

}  // namespace

QuantisedFields::QuantisedFields(ir::Module& module, std::vector<FieldBinding>& fields) {
  std::vector<ir::Buffer>& buffers = module.signature.buffers;
  std::map<const PackedWords*, ir::BufferId> ids;
  std::size_t position = 0;
  for (ir::BufferId id = 0; id < buffers.size(); ++id) {
    if (buffers[id].kind != ir::BufferKind::Field || !fields[position++].packing) continue;
    // Its buffer stays, unused, so that the others keep their numbers.
    const FieldBinding own = std::exchange(fields[position - 1], {});
    fields[position - 1] = {own.memory, 0, std::make_shared<FieldDerivatives>()};
    packings_.push_back(own.packing);
    if (ir::is_float(buffers[id].type) && writes(module, id))
      targets_.push_back({buffers[id].name, own.derivatives});
    for (const auto& [words, member] : own.packing->entries) {
      const auto [known, is_new] = ids.try_emplace(words.get(), buffers.size());
      uses_.fields[id].push_back({known->second, member});
      if (!is_new) continue;
      const Field& field = words->field();
      uses_.words[known->second] = {&words->word(), field.is_sparse()};
      buffers.push_back(field.layout());
      buffers.back().name = buffers[id].name;
      // The field's own index selects its word, and a transfer counts that from zero.
      if (words->word().axes.empty()) buffers.back().origin = buffers[id].origin;
      fields.push_back(field.binding());
    }
  }
}

ir::Module QuantisedFields::lower_as_written(const ir::Module& module, bool check_bounds) const {
  return without_fields(quant::lower_quant(module, uses_, check_bounds));
}

ir::Module QuantisedFields::lower(ir::Module module, bool check_bounds) const {
  // A load does not give back what was stored, so the passes must not treat these as memory.
  const auto trust = [&](bool trusted) {
    for (const auto& [id, entries] : uses_.fields) module.signature.buffers[id].trusted = trusted;
  };
  trust(true);
  module = codegen::canonicalise(std::move(module), false);
  trust(false);
  return without_fields(quant::order_and_lower_quant(module, uses_, check_bounds));
}

ir::Module QuantisedFields::without_fields(ir::Module lowered) const {
  for (const auto& [id, entries] : uses_.fields)
    lowered.signature.buffers[id] = ir::dense_field(ir::Type::U8, {});
  return lowered;
}

}  // namespace taichi_like::detail
