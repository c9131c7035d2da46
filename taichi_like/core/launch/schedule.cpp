#include "taichi_like/core/launch/schedule.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "codegen/passes/canonical/cut_segments.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {
namespace {

// Enough for a few simulations, or for buffers that rotate.
constexpr std::size_t kMostGraphs = 8;

bool has_effects(const ir::Module& module) {
  return std::ranges::any_of(module.instructions, [](const ir::Instruction& at) {
    return at.op == ir::Op::Store || at.op == ir::Op::Atomic || at.op == ir::Op::Report ||
           at.op == ir::Op::Check;
  });
}

// Allocates the Field buffers that have no binding yet.
void bind_carriers(const std::shared_ptr<Context>& context, const ir::Signature& signature,
                   std::vector<FieldBinding>& fields) {
  std::size_t seen = 0;
  for (const ir::Buffer& buffer : signature.buffers) {
    if (buffer.kind != ir::BufferKind::Field || seen++ < fields.size()) continue;
    const Shape element{1, buffer.components, 1};
    fields.push_back(Field(context, buffer, element, "a variable of " + signature.name).binding());
  }
}

std::vector<abi::Word> key_of(const ir::Signature& signature, std::span<const abi::Word> params,
                              std::span<const ArrayView> arrays) {
  std::vector key(params.begin(), params.end());
  auto view = arrays.begin();
  for (const ir::Buffer& buffer : signature.buffers) {
    if (buffer.kind != ir::BufferKind::Array) continue;
    key.push_back(runtime::address_of(view->data));
    key.insert(key.end(), view->shape.begin(), view->shape.begin() + buffer.rank);
    key.insert(key.end(), view->strides.begin(), view->strides.begin() + buffer.rank);
    key.push_back(view->row_stride);
    key.push_back(view->column_stride);
    key.push_back(view->padded);
    ++view;
  }
  return key;
}

}  // namespace

Schedule::Schedule(const ir::Module& module, std::vector<FieldBinding> fields,
                   std::span<const Mark> marks, ir::BufferId marker, std::shared_ptr<Field> flag)
    : flag_(std::move(flag)) {
  const std::shared_ptr<Context>& context = flag_->context();
  std::vector<ir::Module> modules = codegen::cut_segments(module, marker);
  bind_carriers(context, modules.front().signature, fields);

  std::vector<Part*> open{&whole_};
  bool is_after_section = false;
  for (std::size_t k = 0; k < modules.size(); ++k) {
    if (has_effects(modules[k])) {
      segments_.push_back(std::make_shared<Kernel>(context, std::move(modules[k]), fields));
      open.back()->parts.push_back({.segment = segments_.back()});
      is_after_section = false;
    }
    if (k == marks.size()) break;
    std::vector<Part>& parts = open.back()->parts;
    if (marks[k] == Mark::kLoop) {
      open.push_back(&parts.emplace_back(Part{Kind::kLoop}));
      has_loops_ = true;
    } else if (marks[k] == Mark::kSection) {
      if (!is_after_section) parts.push_back({Kind::kBranches});
      open.push_back(&parts.back().parts.emplace_back());
    } else if (marks[k] != Mark::kJoin) {
      open.pop_back();
    }
    is_after_section = marks[k] == Mark::kSectionEnd;
  }
  // Debug mode and the profiler wait for each task, which a graph cannot do.
  const Settings& settings = context->settings();
  may_be_graph_ = context->cuda() != nullptr && !settings.debug && !settings.check_finite &&
                  !settings.kernel_profiler && module.signature.results.empty() &&
                  !segments_.empty() && (!has_loops_ || runtime::has_graph_loops(*context->cuda()));
  // Sections that write different quantised fields may still write the same words.
  if (std::ranges::count(marks, Mark::kSection) > 1 &&
      std::ranges::any_of(fields, [](const FieldBinding& field) { return !!field.packing; }))
    may_be_graph_ = false;
}

void Schedule::launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
                      std::span<abi::Word> results) {
  // All launches share the flag and the carried variables.
  const std::scoped_lock lock(flag_->context()->launch_mutex());
  if (run_as_graph({params, arrays})) return;
  InterruptionWatch watch;
  watch.start();
  run_on_host(whole_, {params, arrays}, results, watch);
}

void Schedule::run_on_host(const Part& part, Arguments given, std::span<abi::Word> results,
                           InterruptionWatch& watch) const {
  if (part.segment) {
    return part.segment->launch(given.params, given.arrays,
                                results.first(part.segment->signature().results.size()));
  }
  abi::Word repeats = 0;
  do {
    for (const Part& inner : part.parts) run_on_host(inner, given, results, watch);
    if (part.kind != Kind::kLoop) return;
    flag_->read({}, 0, {&repeats, 1});
    watch.poll();
    if (watch.has_fired()) throw Interrupted();
  } while (repeats == 1);
}

bool Schedule::run_as_graph(Arguments given) {
  Context& context = *flag_->context();
  if (!may_be_graph_ || context.is_differentiating() ||
      std::ranges::any_of(given.arrays, &ArrayView::on_host)) {
    return false;
  }
  context.require_open();
  const ir::Signature& signature = segments_.front()->signature();
  std::vector<abi::Word> key = key_of(signature, given.params, given.arrays);
  const auto found = std::ranges::find(graphs_, key, &Graph::key);
  if (found == graphs_.end()) {
    graphs_.push_front({std::move(key)});
    if (graphs_.size() > kMostGraphs) graphs_.pop_back();
    return false;
  }
  graphs_.splice(graphs_.begin(), graphs_, found);
  if (!found->executable) {
    runtime::GraphPart whole;
    found->scratch.clear();
    if (!outline(whole_, given, whole, *found)) return false;
    found->executable = std::make_unique<runtime::CudaGraph>(context.cuda()->stream(), whole);
  }
  found->executable->launch({&signature.name, 1});
  context.deliver_reports();
  return true;
}

// Returns false if the part cannot be in a graph, or not yet.
bool Schedule::outline(const Part& part, Arguments given, runtime::GraphPart& made, Graph& graph) {
  made.kind = part.kind;
  made.flag = flag_->address();
  for (const Part& inner : part.parts) {
    if (!outline(inner, given, made.parts.emplace_back(), graph)) return false;
  }
  if (!part.segment) return true;
  PreparedLaunch launch = part.segment->prepare(given.params, given.arrays);
  // The host could not count a loop's random launches.
  may_be_graph_ = fits_in_graph(*part.segment, launch) && !launch.draws;
  if (!may_be_graph_ || !launch.is_final) return false;
  if (const std::size_t bytes = launch.variant->scratch_bytes; bytes != 0) {
    graph.scratch.push_back(flag_->context()->device().allocate(bytes, "a graph's scratch memory"));
    launch.arguments[abi::kScratchWord] = graph.scratch.back()->address();
  }
  append_graph_nodes(*launch.variant, launch.arguments, made.nodes);
  return true;
}

void Schedule::compile(std::span<const abi::Word> params, std::span<const ArrayView> arrays) const {
  for (const auto& segment : segments_) segment->compile(params, arrays);
}

Inspection Schedule::inspect(std::span<const ArrayView> arrays) const {
  Inspection all;
  for (const auto& segment : segments_) {
    const Inspection one = segment->inspect(arrays);
    all.ir += one.ir;
    all.llvm_ir += one.llvm_ir;
    all.assembly += one.assembly;
    all.loops.insert(all.loops.end(), one.loops.begin(), one.loops.end());
    all.hash += (all.hash.empty() ? "" : " ") + one.hash;
  }
  return all;
}

}  // namespace taichi_like::detail
