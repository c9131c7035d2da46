// The passes in the order in which they run, by stage, and what each stage leaves to the next.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "codegen/driver/options.h"

namespace taichi_like::codegen {

// What a pass may read besides its module.
struct PassContext {
  const Target* target = nullptr;  // the canonical stage needs none
  const CompileOptions& options;
  Assumptions assumptions = options.assumptions;  // which passes add to
};

using Condition = bool (*)(const ir::Module&, const PassContext&);

struct Pass {
  std::string_view name;  // that of its file
  ir::Module (*run)(ir::Module&&, PassContext&);
  Condition applies = nullptr;  // null for always
};

struct Stage {
  std::string_view name;  // that of its passes' folder
  // What later stages may assume, and the test of it that runs at the end of this one.
  std::string_view contract;
  bool (*keeps_contract)(const ir::Module&);
  std::vector<Pass> passes;
  Condition applies = nullptr;
};

std::span<const Stage> pass_table();

// The names that Trace::ir_after takes.
std::vector<std::string_view> traceable_names();

// Runs the stages in order. Throws InternalError if one breaks its contract.
ir::Module run_stages(ir::Module module, std::span<const Stage> stages, PassContext& context,
                      const Trace& trace = {});

// Runs the canonical stage alone, which changes nothing the second time.
ir::Module canonicalise(ir::Module module, bool check_bounds);

}  // namespace taichi_like::codegen
