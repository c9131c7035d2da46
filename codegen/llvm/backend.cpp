#include "codegen/backend.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>

#include <utility>

#include "codegen/limits.h"
#include "codegen/llvm/libdevice.h"
#include "codegen/llvm/optimiser.h"
#include "codegen/llvm/outliner.h"
#include "codegen/llvm/roots.h"
#include "codegen/llvm/setup.h"
#include "codegen/llvm/store_masks.h"
#include "codegen/llvm/tasks.h"

namespace taichi_like::codegen {
namespace {

// Left to itself, LLVM prints an error and ends the process.
void throw_errors(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text = "LLVM: ";
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  internal_error(text);
}

}  // namespace

class Backend::Machine {
 public:
  explicit Machine(const Target& target) : target_(target) {
    initialise_llvm();
    const llvm::Triple triple(target.gpu ? "nvptx64-nvidia-cuda" : "x86_64-unknown-linux-gnu");
    std::string error;
    const llvm::Target* description = llvm::TargetRegistry::lookupTarget(triple, error);
    ensure(description != nullptr, error);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // the IR says what is fused
    machine_.reset(description->createTargetMachine(
        triple, target.processor, target.features, options, llvm::Reloc::PIC_,
        llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  }

  std::unique_ptr<llvm::Module> translate(llvm::LLVMContext& context, const ir::Module& source,
                                          const LaunchPlan& plan) const {
    check_limits(source, plan, target_);
    context.setDiagnosticHandlerCallBack(throw_errors);
    auto module = std::make_unique<llvm::Module>("kernel", context);
    module->setTargetTriple(machine_->getTargetTriple());
    module->setDataLayout(machine_->createDataLayout());
    const Unit unit{source, plan, target_, Uses(source), *module};
    for (std::size_t task = 0; task < plan.tasks.size(); ++task) {
      target_.gpu ? emit_gpu_task(unit, task) : emit_cpu_task(unit, task);
    }
    outline_long_functions(*module);
    std::string faults;
    llvm::raw_string_ostream stream(faults);
    if (llvm::verifyModule(*module, &stream)) internal_error(faults);
    const bool has_library = target_.gpu && link_libdevice(*module, source.signature.fast_math);
    optimise(*module, *machine_, has_library, source.signature.fast_math);
    if (!target_.gpu) expand_estimates(*module, target_);
    if (!target_.gpu) hide_store_masks(*module);
    return module;
  }

  std::string generate(llvm::Module& module, bool as_text) const {
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    llvm::legacy::PassManager passes;
    const auto kind =
        as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
    ensure(!machine_->addPassesToEmitFile(passes, stream, nullptr, kind), "LLVM cannot emit code");
    passes.run(module);
    return std::string(bytes);
  }

 private:
  const Target& target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

Backend::Backend(Target target)
    : target_(std::move(target)), machine_(std::make_unique<Machine>(target_)) {}

Backend::~Backend() = default;

std::string Backend::compile(const ir::Module& module, const LaunchPlan& plan) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  return machine_->generate(*machine_->translate(context, module, plan), target_.gpu);
}

bool is_in_pieces(std::string_view ptx) {
  return ptx.find(std::string(" ") + kPieceName) != std::string_view::npos;
}

Listing Backend::list(const ir::Module& module, const LaunchPlan& plan) {
  llvm::LLVMContext context;
  const auto translated = machine_->translate(context, module, plan);
  Listing listing;
  llvm::raw_string_ostream(listing.llvm_ir) << *translated;
  listing.assembly = machine_->generate(*translated, true);
  return listing;
}

}  // namespace taichi_like::codegen
