#include "codegen/llvm/optimiser.h"

#include <llvm/Passes/PassBuilder.h>

#include "codegen/llvm/checked.h"
#include "codegen/llvm/loop_sums.h"
#include "codegen/llvm/masked_loads.h"

namespace taichi_like::codegen {
namespace {

// GVN also forwards an element from one iteration to the next, as in a running sum.
constexpr const char* kBeforeVectoriser = "combine,gvn,loop-mssa(licm),loop(indvars)";
constexpr const char* kVectoriserPasses =
    "loop-vectorize,loop-load-elim,combine,simplifycfg,loop-mssa(licm),adce";

}  // namespace

void optimise(llvm::Module& module, llvm::TargetMachine& machine, const std::string& pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  builder.registerPipelineParsingCallback(
      [](llvm::StringRef name, llvm::FunctionPassManager& passes, auto /*nested*/) {
        if (name == "combine") passes.addPass(CombineKeepingLoads());
        return name == "combine";
      });

  llvm::ModulePassManager passes;
  check(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);

  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    llvm::FunctionPassManager vectorisers;
    if (function.hasFnAttribute(kVectorLoopsAttribute)) {
      check(builder.parsePassPipeline(vectorisers, kBeforeVectoriser));
      if (function.hasFnAttribute(kRelaxedSumsAttribute)) vectorisers.addPass(RelaxReductions());
      check(builder.parsePassPipeline(vectorisers, kVectoriserPasses));
    }
    if (function.hasFnAttribute(kVectorEntriesAttribute))
      check(builder.parsePassPipeline(vectorisers, "slp-vectorizer,early-cse"));
    vectorisers.run(function, functions);
  }
}

}  // namespace taichi_like::codegen
