#include "taichi_like/core/recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "taichi_like/core/field.h"
#include "taichi_like/core/graph/replayer.h"
#include "taichi_like/core/launch/array_traits.h"
#include "taichi_like/core/stored_launch.h"

namespace taichi_like::detail {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
// A graph may hold hundreds of launches, and whatever is queued still runs after Ctrl-C.
constexpr std::int64_t kMostQueuedGraphs = 16;

thread_local std::weak_ptr<Recording> begun_by_this_thread;

// A host array, with its checksum at the time of a captured launch. No kernel runs during a
// capture, so any change comes from the host.
struct HostArray {
  ir::Buffer buffer;
  ArrayView view;
  std::string kernel;
  std::uint64_t checksum = current_checksum();

  bool has_changed() const { return checksum != current_checksum(); }
  std::uint64_t current_checksum() const {
    return checksum_from(0, static_cast<const char*>(view.data), 0);
  }

  // Skips the gaps between scalars, which may belong to another array.
  std::uint64_t checksum_from(std::uint32_t axis, const char* first, std::uint64_t sum) const {
    const std::int64_t size = ir::byte_size(buffer.type);
    const auto add = [&](const char* bytes, std::int64_t count) {
      sum = abi::random_key(sum ^ std::hash<std::string_view>()(std::string_view(bytes, count)));
    };
    if (axis == buffer.rank) {
      for (std::uint32_t k = 0; k < buffer.components; ++k) {
        add(first + component_offset(buffer, view, k) * size, size);
      }
    } else if (axis + 1 == buffer.rank && buffer.components == 1 && view.strides[axis] == 1) {
      add(first, view.shape[axis] * size);
    } else {
      for (std::int64_t k = 0; k < view.shape[axis]; ++k) {
        sum = checksum_from(axis + 1, first + k * view.strides[axis] * size, sum);
      }
    }
    return sum;
  }
};

}  // namespace

struct Recording::Contents {
  explicit Contents(Context& context) : replayer(context, launches) {}

  std::map<std::pair<runtime::Address, runtime::Address>, HostArray> host_arrays;  // by byte range
  std::vector<StoredLaunch> launches;
  std::vector<std::shared_ptr<void>> memory;
  Replayer replayer;
};

std::shared_ptr<Recording> Recording::begin(std::shared_ptr<Context> context, std::string origin) {
  forbid("another capture", "end the first one before the second begins");
  context->require_open();
  auto recording = std::make_shared<Recording>(std::move(context), std::move(origin));
  begun_by_this_thread = recording;
  return recording;
}

std::shared_ptr<Recording> Recording::current() {
  std::shared_ptr<Recording> recording = begun_by_this_thread.lock();
  if (!recording || recording->is_capturing_) return recording;
  begun_by_this_thread.reset();
  return nullptr;
}

void Recording::forbid(std::string_view action, std::string_view remedy) {
  if (const auto recording = current()) recording->refuse(action, remedy);
}

Recording::Recording(std::shared_ptr<Context> context, std::string origin)
    : context_(std::move(context)),
      origin_(std::move(origin)),
      contents_(std::make_shared<Contents>(*context_)) {}

Recording::~Recording() = default;

void Recording::refuse(std::string_view action, std::string_view remedy) const {
  throw CaptureError(fmt::format("{} cannot be part of the capture that began at {}: {}", action,
                                 origin_, remedy));
}

std::shared_ptr<Recording::Contents> Recording::contents() const {
  const std::scoped_lock lock(context_->launch_mutex());
  if (contents_) return contents_;
  throw CaptureError(
      fmt::format("the capture that began at {} cannot be used, because {}: capture the step again",
                  origin_, why_discarded_));
}

void Recording::add(std::shared_ptr<Kernel> kernel, std::span<const abi::Word> params,
                    std::span<const ArrayView> arrays) {
  const auto refuse_kernel = [&](std::string_view which, std::string_view remedy) {
    refuse(fmt::format("the kernel {}, which {},", kernel->signature().name, which), remedy);
  };
  if (&kernel->context() != context_.get())
    refuse_kernel("belongs to another context", "launch it outside the capture");
  if (!kernel->signature().results.empty()) {
    refuse_kernel("returns a value",
                  "nothing runs until the replay, so store the value in a field, and read it then");
  }
  if (context_->cuda() != nullptr && std::ranges::any_of(arrays, &ArrayView::on_host))
    refuse_kernel("is given an array in the host's memory", "pass it an ndarray instead");

  kernel->compile(params, arrays);  // so that a compile error shows at the line of this launch
  const std::scoped_lock lock(context_->launch_mutex());
  const std::shared_ptr<Contents> held = contents();
  auto next = arrays.begin();
  for (const ir::Buffer& buffer : kernel->signature().buffers) {
    if (buffer.kind != ir::BufferKind::Array) continue;
    const ArrayView& view = *next++;
    if (!view.on_host || view.owner != nullptr) continue;
    const ByteRange range = range_of(buffer, view);
    const std::pair bytes(range.begin, range.end);
    if (const auto known = held->host_arrays.find(bytes); known == held->host_arrays.end()) {
      held->host_arrays.emplace(bytes, HostArray{buffer, view, kernel->signature().name});
    } else if (known->second.has_changed()) {
      refuse_refill(known->second.kernel);
    }
  }
  StoredLaunch& stored = held->launches.emplace_back(std::move(kernel), params, arrays);
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const Field* owner = arrays[k].owner;
    if (owner == nullptr) continue;
    const auto alias =
        std::make_shared<Field>(context_, owner->layout(), owner->element(), owner->binding());
    stored.arrays[k].owner = alias.get();
    held->memory.push_back(alias);
  }
}

void Recording::keep(std::shared_ptr<void> memory) {
  const std::scoped_lock lock(context_->launch_mutex());
  contents()->memory.push_back(std::move(memory));
}

void Recording::refuse_refill(const std::string& kernel) {
  const std::string action =
      fmt::format("a change to an array after the kernel {} was given it", kernel);
  discard("an array changed inside its block");
  refuse(action,
         "nothing runs until the replay, which would see only the last contents. Give each launch "
         "an array of its own, or refill it between replays");
}

void Recording::end() {
  is_capturing_ = false;
  const std::scoped_lock lock(context_->launch_mutex());
  const std::shared_ptr<Contents> held = contents_;
  if (!held) return;
  for (const auto& [bytes, array] : std::exchange(held->host_arrays, {})) {
    if (array.has_changed()) refuse_refill(array.kernel);
  }
}

void Recording::require_ended() const {
  if (!is_capturing_) return;
  throw CaptureError(fmt::format(
      "the capture that began at {} has not ended: replay it after its block", origin_));
}

std::vector<LaunchGroup> Recording::inspect(std::int64_t repeats) {
  require_ended();
  if (repeats < 1) {
    throw std::invalid_argument(
        fmt::format("inspect takes a number of repetitions from 1 up, not {}", repeats));
  }
  return contents()->replayer.inspect(repeats);
}

void Recording::replay(std::int64_t repeats, const std::function<void()>& poll) {
  forbid("a replay", "launch the kernels themselves, or replay after the capture has ended");
  require_ended();
  if (repeats < 0) {
    throw std::invalid_argument(
        fmt::format("a capture is replayed 0 or more times, not {} times", repeats));
  }
  std::shared_ptr<Contents> held = contents();
  auto last_poll = std::chrono::steady_clock::now();
  for (std::int64_t runs = 0; repeats > 0; ++runs) {
    if (runs != 0 && runs % kMostQueuedGraphs == 0) context_->synchronize();
    repeats -= held->replayer.run(repeats);
    if (repeats == 0 || std::chrono::steady_clock::now() - last_poll < kPollInterval) continue;
    if (poll) poll();
    held = contents();
    last_poll = std::chrono::steady_clock::now();
  }
  context_->deliver_reports();
}

void Recording::discard(std::string reason) {
  const std::scoped_lock lock(context_->launch_mutex());
  if (!contents_) return;
  why_discarded_ = std::move(reason);
  contents_.reset();
}

bool Recording::uses(const runtime::Allocation& memory) const {
  const std::scoped_lock lock(context_->launch_mutex());
  return contents_ && std::ranges::any_of(contents_->launches, [&](const StoredLaunch& launch) {
           return launch.kernel->uses(memory);
         });
}

}  // namespace taichi_like::detail
