#include "taichi_like/core/kernel.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "codegen/errors.h"
#include "codegen/ir/printer.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {
namespace {

// Room for one launch's values: on the stack unless there are unusually many.
template <class T, std::size_t kUsual>
class LaunchStorage {
 public:
  explicit LaunchStorage(std::size_t size) : heap_(size > kUsual ? size : 0), size_(size) {}
  std::span<T> span() { return {heap_.empty() ? stack_.data() : heap_.data(), size_}; }

 private:
  std::array<T, kUsual> stack_;
  std::vector<T> heap_;
  std::size_t size_;
};

void fill_array_words(const ir::Buffer& buffer, const ArrayView& view, abi::Word* word) {
  *word++ = runtime::address_of(view.data);
  word = std::copy_n(view.shape.begin(), buffer.rank, word);
  if (!buffer.strided) return;
  word = std::copy_n(view.strides.begin(), buffer.rank, word);
  word[0] = view.row_stride;
  word[1] = view.column_stride;
}

}  // namespace

struct Kernel::State {
  std::shared_ptr<Context> context;
  ir::Module module;
  std::vector<FieldBinding> fields;
  std::vector<ArrayParameter> parameters;
  std::vector<std::unique_ptr<Variant>> variants;

  std::unique_ptr<Variant> lower(const Executor& executor,
                                 std::span<const codegen::ArrayTraits> traits) const {
    const codegen::PassOptions& options = executor.options();
    auto variant = std::make_unique<Variant>(codegen::lower(module, traits, options), options.gpu);
    const ir::Signature& signature = variant->module.signature;
    variant->traits.assign(traits.begin(), traits.end());
    variant->scratch_bytes = ir::scratch_bytes(signature);
    variant->arguments.resize(variant->plan.layout.size());
    auto field = fields.begin();
    for (ir::BufferId id = 0; id < signature.buffers.size(); ++id) {
      if (signature.buffers[id].kind == ir::BufferKind::Array) variant->arrays.push_back(id);
      if (signature.buffers[id].kind != ir::BufferKind::Field) continue;
      variant->arguments[variant->plan.layout.address(id)] =
          field->memory->address() + field->byte_offset;
      ++field;
    }
    return variant;
  }

  const Variant& variant_for(Executor& executor, std::span<const ArrayView> arrays) {
    LaunchStorage<codegen::ArrayTraits, 8> traits(arrays.size());
    classify_arrays(parameters, arrays, executor.options(), traits.span());
    for (const auto& variant : variants) {
      if (std::ranges::equal(variant->traits, traits.span())) return *variant;
    }
    auto variant = lower(executor, traits.span());
    variant->code = &executor.code_for(*variant);
    return *variants.emplace_back(std::move(variant));
  }
};

Kernel::Kernel(std::shared_ptr<Context> context, ir::Module module,
               std::vector<FieldBinding> fields)
    : state_(std::make_unique<State>(
          State{std::move(context), std::move(module), std::move(fields)})) {
  ir::Module& m = state_->module;
  std::vector<bool> written(m.signature.buffers.size());
  for (const ir::Instruction& at : m.instructions) {
    if (at.op == ir::Op::Store || at.op == ir::Op::Atomic) written[at.ref] = true;
  }
  std::size_t bound = 0;
  for (std::size_t id = 0; id < written.size(); ++id) {
    ir::Buffer& buffer = m.signature.buffers[id];
    if (buffer.kind == ir::BufferKind::Array) state_->parameters.push_back({&buffer, written[id]});
    if (buffer.kind != ir::BufferKind::Field) continue;
    buffer.aligned = state_->fields.at(bound++).byte_offset % ir::kAlignedBytes == 0 &&
                     state_->context->cuda() != nullptr;
  }
}

Kernel::~Kernel() = default;

void Kernel::launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                    std::span<abi::Word> results) {
  const ir::Signature& signature = state_->module.signature;
  codegen::ensure(params.size() == signature.params.size() &&
                      arrays.size() == state_->parameters.size() &&
                      results.size() == signature.results.size(),
                  "a launch must match its kernel's signature");
  Context& context = *state_->context;
  std::unique_lock lock(context.launch_mutex());
  context.require_open();
  Executor& executor = Executor::of(context);
  const Variant& variant = state_->variant_for(executor, arrays);

  LaunchStorage<abi::Word, 128> storage(variant.arguments.size());
  const std::span<abi::Word> words = storage.span();
  std::ranges::copy(variant.arguments, words.begin());
  std::ranges::copy(params, words.begin() + abi::kHeaderWords);
  words[abi::kRandomKeyWord] = context.next_random_key();
  if (variant.scratch_bytes != 0) words[abi::kScratchWord] = context.scratch(variant.scratch_bytes);
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const ir::BufferId id = variant.arrays[k];
    fill_array_words(variant.module.buffer(id), arrays[k], &words[variant.plan.layout.address(id)]);
  }

  Launch launch{variant, words, state_->parameters, arrays};
  executor.run(launch);
  if (!results.empty()) {
    context.device().copy_to_host(results.data(), words[abi::kScratchWord], results.size_bytes());
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = ir::Constant::of_bits(signature.results[k], results[k]).bits;
    }
  }
  lock.unlock();
  if (!launch.transcript.output.empty()) context.write_output(launch.transcript.output);
  if (!launch.transcript.failure.empty()) throw KernelFailure(launch.transcript.failure);
}

Inspection Kernel::inspect(std::span<const ArrayView> arrays) const {
  Context& context = *state_->context;
  const std::scoped_lock lock(context.launch_mutex());
  context.require_open();
  Executor& executor = Executor::of(context);
  std::vector<codegen::ArrayTraits> traits(arrays.size());
  classify_arrays(state_->parameters, arrays, executor.options(), traits);
  const auto variant = state_->lower(executor, traits);
  const ir::Module& m = variant->module;

  codegen::Listing listing = executor.backend().list(m, variant->plan);
  Inspection inspection{ir::print(m), std::move(listing.llvm_ir), std::move(listing.assembly)};
  inspection.hash = codegen::ir_hash(state_->module, traits, executor.options());
  for (const codegen::TaskLaunch& task : variant->plan.tasks) {
    if (task.loop == ir::kNoId) continue;
    const ir::Plan& plan = m.plan(task.task);
    inspection.loops.push_back(
        {ir::describe(m.signature, m[task.task].location), plan.lanes, plan.reason});
  }
  return inspection;
}

bool Kernel::writes_array(std::size_t k) const { return state_->parameters.at(k).written; }

bool Kernel::uses(const runtime::Allocation& memory) const {
  return std::ranges::any_of(
      state_->fields, [&](const FieldBinding& field) { return field.memory.get() == &memory; });
}

const ir::Signature& Kernel::signature() const { return state_->module.signature; }

}  // namespace taichi_like::detail
