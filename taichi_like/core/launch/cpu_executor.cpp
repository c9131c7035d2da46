// Runs tasks on the thread pool.
#include <algorithm>
#include <chrono>
#include <mutex>

#include "codegen/targets/cpu/host.h"
#include "codegen/targets/cpu/jit.h"
#include "runtime/cpu/flush_denormals.h"
#include "runtime/cpu/private_scatter.h"
#include "taichi_like/core/interruption.h"
#include "taichi_like/core/launch/background_job.h"
#include "taichi_like/core/launch/cpu_sink.h"
#include "taichi_like/core/launch/executor.h"

namespace taichi_like::detail {
namespace {

using codegen::cpu::Simd;
using runtime::ScatterCopy;

// In deterministic mode, a scatter is split into at most this many shares, each with its own copy.
constexpr int kFixedShares = 16;

struct CpuCode final : Code {
  codegen::cpu::Jit::Loaded loaded;
};

Simd simd_of(CpuSimd setting) {
  // clang-format off
  switch (setting) {
    case CpuSimd::kAvx512: return Simd::Avx512;
    case CpuSimd::kAvx2:   return Simd::Avx2;
    case CpuSimd::kOff:    return Simd::Off;
    default:               return Simd::Best;
  }
  // clang-format on
}

codegen::Threading threading_of(const Context& context) {
  if (context.settings().deterministic) {
    // A loop's width depends on its atomics, and its rounding on its width, so nothing here may
    // depend on the number of threads.
    constexpr std::int64_t kPrivateBytes = 32 << 20;
    return {.fixed_order = true, .max_private_bytes = kPrivateBytes};
  }
  const int threads = context.cpu()->threads().size();
  return {.single_thread = threads == 1,
          .max_private_bytes =
              static_cast<std::int64_t>(context.device().info().cap_bytes / 4 / threads)};
}

// Appends a column to the copy for each component of a target, and takes the target's shape.
void add_columns(ScatterCopy& copy, const Launch& launch, ir::BufferId id) {
  const Variant& variant = launch.variant;
  const ir::Buffer& target = variant.module.buffer(id);
  const ArrayView* view = nullptr;
  std::vector<std::int64_t> strides(target.rank);
  if (target.kind == ir::BufferKind::Field) {
    copy.shape = target.shape;
    for (const ir::Digit& digit : target.digits) strides[digit.axis] = digit.stride;
  } else {
    view = &launch.arrays[std::ranges::find(variant.arrays, id) - variant.arrays.begin()];
    copy.shape.assign(view->shape.begin(), view->shape.begin() + target.rank);
    std::copy_n(view->strides.begin(), target.rank, strides.begin());
  }
  std::byte* first = runtime::host_pointer(launch.arguments[variant.plan.layout.address(id)]);
  for (std::uint32_t k = 0; k < target.components; ++k) {
    const std::int64_t offset =
        view == nullptr ? k * target.component_stride : component_offset(target, *view, k);
    copy.columns.push_back({first + (offset * byte_size(target.type)), strides});
  }
}

// Offsets the columns to the single index that this launch uses on an axis, and drops that axis.
void leave_out(ScatterCopy& copy, const Launch& launch, const ir::Buffer& cells,
               std::size_t entry) {
  const ir::Signature& signature = launch.variant.module.signature;
  const std::int64_t axis = cells.slice[entry];
  std::int64_t index = cells.slice[entry + 2];
  if (cells.slice[entry + 1] >= 0) {
    const auto param = static_cast<std::uint32_t>(cells.slice[entry + 1]);
    const abi::Word word = launch.arguments[codegen::ArgumentLayout::param(param)];
    index += ir::Constant::of_bits(signature.params[param], word).as_int();
  }
  const std::vector<std::int64_t>& origin = signature.buffers[cells.targets.front()].origin;
  // Clamping is safe: if the index is out of range, the loop adds nothing to the copy.
  index = std::max<std::int64_t>(
      std::min(index - (origin.empty() ? 0 : origin[axis]), copy.shape[axis] - 1), 0);
  for (ScatterCopy::Column& column : copy.columns) {
    column.target += index * column.strides[axis] * byte_size(cells.type);
    column.strides.erase(column.strides.begin() + axis);
  }
  copy.shape.erase(copy.shape.begin() + axis);
}

ScatterCopy describe_copy(const Launch& launch, const ir::Buffer& cells) {
  using Scalar = ScatterCopy::Scalar;
  ScatterCopy copy;
  const bool wide = bit_width(cells.type) == 64;
  copy.scalar = is_float(cells.type) ? (wide ? Scalar::kFloat64 : Scalar::kFloat32)
                                     : (wide ? Scalar::kInt64 : Scalar::kInt32);
  copy.cell_width = cells.components;
  for (const std::int64_t target : cells.targets)
    add_columns(copy, launch, static_cast<ir::BufferId>(target));
  for (std::size_t end = cells.slice.size(); end > 0; end -= 3)
    leave_out(copy, launch, cells, end - 3);
  for (auto step = cells.reach.begin(); step != cells.reach.end();) {
    std::int64_t distance = 0;
    for (const std::int64_t extent : copy.shape) distance = (distance * extent) + *step++;
    copy.reach.push_back(distance);
  }
  return copy;
}

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(Context& context)
      : Executor(context, codegen::cpu::host_target(simd_of(context.settings().cpu_simd)),
                 threading_of(context)),
        threads_(context.cpu()->threads()),
        scatter_(threads_, threading().fixed_order ? kFixedShares : threads_.size()) {}
  // Both must happen before the JIT is destroyed.
  ~CpuExecutor() override {
    BackgroundJob::cancel_any();
    loaded_.clear();
  }

  std::size_t spare_bytes() const override { return scatter_.resident_bytes(); }
  void release_spare() override { scatter_.release(); }

  void run(Launch& launch) override {
    scatter_.count_launch();
    CpuSink sink(launch.variant.module.signature, launch.is_interruptible);
    launch.arguments[abi::kMessagesWord] =
        runtime::address_of(static_cast<abi::MessageSink*>(&sink));
    const auto& code = static_cast<const CpuCode&>(*launch.variant.code).loaded;
    const runtime::FlushDenormals flush;
    run_tasks(launch, [&](std::size_t k) {
      // With an empty range, a serial task runs, and a parallel one only counts its units.
      const std::int64_t units = code.tasks[k](launch.arguments.data(), 0, 0, nullptr);
      if (units > 0) run_loop(launch, launch.variant.plan.tasks[k], code.tasks[k], units);
      sink.flush(launch.transcript);
    });
  }

 private:
  struct Job {
    abi::CpuTask code;
    const abi::Word* arguments;
    runtime::PrivateScatter* scatter;
    std::int64_t piece = 0;  // units between two checks for Ctrl-C; 0 for never
    std::int64_t units = 0;
    std::int64_t share = 0;  // units in each share, in deterministic mode
    InterruptionWatch watch;

    static void run(void* state, std::int64_t begin, std::int64_t end, int worker) {
      static_cast<Job*>(state)->run_units(begin, end, worker, worker);
    }

    static void run_shares(void* state, std::int64_t first, std::int64_t end, int worker) {
      Job& job = *static_cast<Job*>(state);
      for (std::int64_t k = first; k < end; ++k) {
        job.run_units(k * job.share, std::min((k + 1) * job.share, job.units), worker,
                      static_cast<int>(k));
      }
    }

    // Polls while the launching thread waits, since the other workers cannot check for Ctrl-C.
    static void wait(void* state) {
      Job& job = *static_cast<Job*>(state);
      if (job.piece != 0 && !job.watch.has_fired()) job.watch.poll();
    }

    void run_units(std::int64_t begin, std::int64_t end, int worker, int copy) {
      std::byte* copies = scatter == nullptr ? nullptr : scatter->claim(copy);
      if (piece == 0) return void(code(arguments, begin, end, copies));
      for (; begin < end && !watch.has_fired(); begin += piece) {
        code(arguments, begin, std::min(begin + piece, end), copies);
        if (worker == 0) watch.poll();
      }
    }
  };

  void run_loop(Launch& launch, const codegen::TaskLaunch& task, abi::CpuTask code,
                std::int64_t units) {
    Job job{code, launch.arguments.data(), task.private_copies.empty() ? nullptr : &scatter_};
    // On the CPU, a loop's block size limits its number of threads.
    const std::int64_t most = launch.variant.module.block_size(task.loop);
    const std::int64_t grain = std::max(task.grain, most == 0 ? 1 : (units + most - 1) / most);
    // Pieces are sized by count, not by time, so that a thread's sums round alike in every run.
    constexpr std::int64_t kMostPieces = 1024;
    if (launch.is_interruptible && units > task.shortest_piece) {
      job.piece = std::max(units / kMostPieces, task.shortest_piece);
      job.watch.start();
    }
    job.scatter == nullptr ? threads_.run(units, grain, Job::run, &job, Job::wait)
                           : run_scatter(launch, task, job, units, grain);
    if (job.watch.has_fired()) throw Interrupted();
  }

  void run_scatter(Launch& launch, const codegen::TaskLaunch& task, Job& job, std::int64_t units,
                   std::int64_t grain) {
    std::vector<ScatterCopy> copies;
    copies.reserve(task.private_copies.size());
    for (const ir::BufferId cells : task.private_copies) {
      copies.push_back(describe_copy(launch, launch.variant.module.buffer(cells)));
    }
    scatter_.prepare(copies);
    const codegen::ArgumentLayout& layout = launch.variant.plan.layout;
    for (std::size_t k = 0; k < copies.size(); ++k) {
      launch.arguments[layout.address(task.private_copies[k])] = copies[k].cells_offset;
      launch.arguments[layout.address(task.private_copies[k] + 1)] = copies[k].marks_offset;
    }
    if (threading().fixed_order) {
      job.units = units;
      job.share = std::max(grain, ((units - 1) / kFixedShares) + 1);
      threads_.run(((units - 1) / job.share) + 1, 1, Job::run_shares, &job, Job::wait);
    } else {
      threads_.run(units, grain, Job::run, &job, Job::wait);
    }
    scatter_.merge(copies);
  }

  double time(const std::function<void()>& run_task) override {
    const auto start = std::chrono::steady_clock::now();
    run_task();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::unique_ptr<Code> load(const codegen::Artifact& artifact) override {
    auto code = std::make_unique<CpuCode>();
    const std::scoped_lock lock(jit_mutex_);
    code->loaded = jit_.load(artifact.objects, artifact.plan.symbols);
    return code;
  }

  runtime::ThreadPool& threads_;
  runtime::PrivateScatter scatter_;
  runtime::ForkSafeMutex jit_mutex_;
  codegen::cpu::Jit jit_;
};

}  // namespace

void run_on_this_thread(const Variant& variant, std::span<const abi::Word> arguments) {
  for (const abi::CpuTask task : static_cast<const CpuCode&>(*variant.code).loaded.tasks) {
    const std::int64_t units = task(arguments.data(), 0, 0, nullptr);
    if (units > 0) task(arguments.data(), 0, units, nullptr);
  }
}

std::shared_ptr<Executor> make_cpu_executor(Context& context) {
  return std::make_shared<CpuExecutor>(context);
}

}  // namespace taichi_like::detail
