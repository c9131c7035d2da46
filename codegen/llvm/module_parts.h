// Splits a module with outlined pieces into parts that compile at once, and link to each other.
#pragma once

#include <llvm/IR/Module.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

namespace taichi_like::codegen {

// A context serves one thread, so a part reaches its own through bitcode.
struct ModulePart {
  std::shared_ptr<const std::string> bitcode;  // of the whole module
  std::set<std::string> functions;             // the tasks and pieces that this part defines
  std::size_t size = 0;                        // their instructions

  std::unique_ptr<llvm::Module> load(llvm::LLVMContext& context) const;
};

bool has_pieces(const llvm::Module& module);

// Exports the pieces, under names that start with `prefix`. The parts depend on the module alone.
std::vector<ModulePart> split_module(llvm::Module& module, const std::string& prefix);

}  // namespace taichi_like::codegen
