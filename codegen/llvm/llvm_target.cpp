#include "codegen/llvm/llvm_target.h"

#include <fmt/format.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <utility>

#include "codegen/errors.h"
#include "codegen/llvm/emission.h"
#include "codegen/llvm/module_parts.h"
#include "codegen/llvm/optimiser.h"
#include "codegen/llvm/outliner.h"

namespace taichi_like::codegen {
namespace {

// By default, LLVM prints an error and exits the process.
void throw_errors(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text = "LLVM: ";
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  internal_error(text);
}

void set_options() {
  // These options are global, but this copy of LLVM is ours alone.
  const std::array options{
      "taichi_like",
      // Schedulers are quadratic in a block's length, and out-of-order cores gain nothing.
      "-enable-misched=false", "-disable-post-ra",
      // This pass can move a large frame's probing loop, which clobbers r11, to where r11 is live.
      "-enable-shrink-wrap=false",
      // Most vectors of a simulation have three entries.
      "-slp-vectorize-non-power-of-2"};
  llvm::cl::ParseCommandLineOptions(options.size(), options.data());
}

// Unwinding through LLVM leaks some memory, which is better than ending the user's process.
void throw_fatal_errors() {
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { internal_error(fmt::format("LLVM: {}", reason)); });
}

// LLVM's registry of back ends is global, and has no lock of its own. A warm start never needs it.
const llvm::Target* find_back_end(const LlvmMachine& machine) {
  static std::mutex mutex;
  static std::once_flag configured;
  const std::scoped_lock lock(mutex);
  std::call_once(configured, set_options);
  machine.register_back_end();
  std::string error;
  const llvm::Target* found =
      llvm::TargetRegistry::lookupTarget(llvm::Triple(machine.triple), error);
  ensure(found != nullptr, error);
  return found;
}

std::string emit_code(llvm::TargetMachine& machine, llvm::Module& module, bool as_text) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  const auto kind =
      as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  ensure(!machine.addPassesToEmitFile(passes, stream, nullptr, kind), "LLVM cannot emit code");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace

// Exclusive use of a TargetMachine from the pool. It never blocks on the lock, because after a fork
// the holder may no longer exist.
class LlvmTarget::Borrowed {
 public:
  explicit Borrowed(const LlvmTarget& target) : target_(target) {
    if (const std::unique_lock lock(target.idle_mutex_, std::try_to_lock);
        lock && !target.idle_.empty()) {
      machine_ = std::move(target.idle_.back());
      target.idle_.pop_back();
      return;
    }
    const LlvmMachine& named = target.machine_;
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // only the IR's fma is fused
    machine_.reset(find_back_end(target.machine_)
                       ->createTargetMachine(llvm::Triple(named.triple), named.processor,
                                             named.features, options, llvm::Reloc::PIC_,
                                             llvm::CodeModel::Small,
                                             llvm::CodeGenOptLevel::Default));
  }

  ~Borrowed() {
    if (const std::unique_lock lock(target_.idle_mutex_, std::try_to_lock); lock)
      target_.idle_.push_back(std::move(machine_));
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  llvm::TargetMachine& operator*() const { return *machine_; }

 private:
  const LlvmTarget& target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

LlvmTarget::LlvmTarget(LlvmMachine machine, const std::string& variant,
                       const Capabilities& capabilities, const Costs& costs)
    : Target(fmt::format("{} {} {} {} {} {}", machine.triple, machine.processor, machine.features,
                         capabilities.vector_bytes, capabilities.stack_bytes, variant),
             capabilities, costs),
      machine_(std::move(machine)) {
  static std::once_flag installed;
  std::call_once(installed, throw_fatal_errors);
}

LlvmTarget::~LlvmTarget() = default;

std::unique_ptr<llvm::Module> LlvmTarget::translate(llvm::LLVMContext& context,
                                                    const ir::Module& source,
                                                    const LaunchPlan& plan, TaskRange tasks) const {
  auto module = std::make_unique<llvm::Module>("kernel", context);
  module->setTargetTriple(llvm::Triple(machine_.triple));
  module->setDataLayout((*Borrowed(*this)).createDataLayout());
  const Unit unit{source, plan, *this, Uses(source), *module};
  for (std::size_t task = tasks.begin; task < tasks.end; ++task) emit_task(unit, task);
  for (llvm::Function* function : long_functions(*module)) {
    if (!can_outline(*function)) continue;
    for (llvm::Function* piece : outline(*function)) adapt_piece(*piece);
  }
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(*module, &stream)) internal_error(faults);
  return module;
}

void LlvmTarget::improve(llvm::Module& module, llvm::TargetMachine& machine, bool fast_math) const {
  module.getContext().setDiagnosticHandlerCallBack(throw_errors);
  optimise(module, machine, link_library(module, fast_math) + machine_.passes);
  finish(module);
}

std::string LlvmTarget::make_object(llvm::Module& module, bool fast_math) const {
  const Borrowed machine(*this);
  improve(module, *machine, fast_math);
  return emit_code(*machine, module, machine_.loads_text);
}

std::vector<CodeJob> LlvmTarget::prepare(const ir::Module& module, const LaunchPlan& plan,
                                         TaskRange tasks) const {
  const auto context = std::make_shared<llvm::LLVMContext>();
  context->setDiscardValueNames(true);
  llvm::Module* whole = translate(*context, module, plan, tasks).release();  // the context owns it
  const bool fast_math = module.signature.fast_math;
  if (machine_.loads_text || !has_pieces(*whole)) {
    return {{whole->getInstructionCount(),
             [this, context, whole, fast_math] { return make_object(*whole, fast_math); }}};
  }
  std::vector<CodeJob> jobs;
  for (const ModulePart& part : split_module(*whole, plan.symbols[tasks.begin])) {
    jobs.push_back({part.size, [this, part, fast_math] {
                      llvm::LLVMContext own;
                      own.setDiscardValueNames(true);
                      return make_object(*part.load(own), fast_math);
                    }});
  }
  return jobs;
}

Listing LlvmTarget::list(const ir::Module& module, const LaunchPlan& plan) const {
  llvm::LLVMContext context;
  const auto translated = translate(context, module, plan, {0, plan.tasks.size()});
  const Borrowed machine(*this);
  improve(*translated, *machine, module.signature.fast_math);
  Listing listing;
  llvm::raw_string_ostream(listing.llvm_ir) << *translated;
  listing.assembly = emit_code(*machine, *translated, true);
  return listing;
}

}  // namespace taichi_like::codegen
