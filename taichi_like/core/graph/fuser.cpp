#include "taichi_like/core/graph/fuser.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <utility>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::detail {
namespace {

// A smaller grid stays in the last cache from one sweep to the next, or is too quick to matter.
constexpr std::int64_t kFewestBlockedCells = 1 << 21;
constexpr std::size_t kMostEntries = 2048;
constexpr std::size_t kMostRequests = 16;
// The share of the memory that is left which shadows may take.
constexpr std::size_t kShadowShare = 4;

// A batch asks for a kernel once fusion would have saved this long, by the estimate below.
constexpr double kPatienceSeconds = 4e-3;
constexpr double kLaunchSeconds = 1.5e-6;
constexpr double kSavedSecondsPerByte = 0.5 / 3e12;

}  // namespace

Fuser* Fuser::of(Context& context) {
  const Settings& settings = context.settings();
  if (settings.fuse_launches == Fusion::kOff || settings.debug || settings.check_finite ||
      settings.kernel_profiler)
    return nullptr;
  std::shared_ptr<Fuser>& fuser = context.fuser();
  if (!fuser) fuser = std::make_shared<Fuser>(context);
  return fuser.get();
}

Fuser::Fuser(Context& context)
    : context_(context),
      executor_(*Executor::of(context)),
      is_forced_(context.settings().fuse_launches == Fusion::kAlways) {
  if (context_.cuda() != nullptr) context_.cuda()->stream()->batch().set_combiner(this);
}

Fuser::~Fuser() {
  if (context_.cuda() != nullptr) context_.cuda()->stream()->batch().set_combiner(nullptr);
}

bool Fuser::may_lead_block(const Fusible& kernel) const {
  return kernel.is_stencil && (is_forced_ || kernel.iterations >= kFewestBlockedCells);
}

// ---- Kernels.

Fuser::Request Fuser::request_for(const Window& window, bool is_blocked) {
  const std::size_t length = window.lengths().back();
  return {window.key(length), window.sequence(length),
          is_blocked ? window.lengths() : std::vector<std::size_t>()};
}

Fuser::Choice Fuser::compile(const Request& request) const {
  try {
    return {request.lengths.empty()
                ? merge_loops(executor_, request.sequence)
                : block_sweeps(context_, executor_, request.sequence, request.lengths)};
  } catch (const fusion::Obstacle& obstacle) {
    return {nullptr, obstacle.what()};
  }
}

// A program that never repeats itself must not fill the memory.
Fuser::Entry& Fuser::entry_for(const Window::Key& key) {
  if (entries_.size() >= kMostEntries && !entries_.contains(key)) {
    std::erase_if(entries_,
                  [](const auto& entry) { return entry.second.state == Entry::State::kSeen; });
    if (entries_.size() >= kMostEntries / 2) entries_.clear();
  }
  return entries_[key];
}

void Fuser::settle(const Window::Key& key, Choice choice) {
  const std::scoped_lock lock(mutex_);
  entry_for(key) = {.state = Entry::State::kSettled, .choice = std::move(choice)};
}

Fuser::Choice Fuser::settled_choice(const Window& window, bool is_blocked) {
  if (window.lengths().empty()) return {nullptr, std::string(window.limit())};
  const Window::Key key = window.key(window.lengths().back());
  if (const std::scoped_lock lock(mutex_); entry_for(key).state == Entry::State::kSettled)
    return entry_for(key).choice;
  Choice choice = compile(request_for(window, is_blocked));
  settle(key, choice);
  return choice;
}

Fuser::Choice Fuser::choose(const Launches& launches) {
  const Fusible& first = *member_of(launches, 0).kernel;
  Window window;
  Choice blocked{
      nullptr, fmt::format("only a loop of at least {} iterations is blocked, and this one has {}",
                           kFewestBlockedCells, first.iterations)};
  if (may_lead_block(first)) {
    window.gather_sweeps(launches);
    blocked = settled_choice(window, true);
    const std::size_t bytes = blocked.kernel ? blocked.kernel->shadow_bytes : 0;
    if (bytes != 0 && shadows(bytes) == 0)
      blocked = {nullptr, "blocking needs memory of its own, and too little memory is free"};
    if (blocked.kernel) return blocked;
  }
  window.gather_loops(launches, executor_.target().costs().max_fused_size);
  const Choice merged = settled_choice(window, false);
  return merged.kernel || !first.is_stencil ? merged : blocked;
}

// ---- Shadows.

runtime::Address Fuser::shadows(std::size_t bytes) {
  if (bytes <= spare_bytes()) return shadows_ ? shadows_->address() : 0;
  if (bytes >= refused_bytes_) return 0;
  runtime::Device& device = context_.device();
  const MemoryStats stats = device.memory_stats();
  const std::size_t limit = std::min(stats.cap_bytes, device.info().free_bytes);
  const std::size_t used = stats.in_use_bytes - spare_bytes();
  release_spare();
  try {
    if (used + (kShadowShare * bytes) <= limit)
      shadows_ = device.allocate_uninitialized(bytes, "the copies that blocked sweeps work in");
  } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): the sweeps run one by one
  }
  if (!shadows_) refused_bytes_ = bytes;
  const std::scoped_lock lock(mutex_);
  shadow_bytes_ = spare_bytes();
  return shadow_address_ = shadows_ ? shadows_->address() : 0;
}

// Whatever uses that memory next is queued behind the launches that still use it.
void Fuser::release_spare() {
  {
    const std::scoped_lock lock(mutex_);
    shadow_address_ = shadow_bytes_ = 0;
  }
  shadows_.reset();
  refused_bytes_ = ~std::size_t{0};
}

// ---- Batches.

void Fuser::do_chores_now() {
  has_chores_ = false;
  std::unique_lock lock(mutex_);
  const std::size_t bytes = std::exchange(wanted_shadow_bytes_, 0);
  lock.unlock();
  if (bytes != 0) shadows(bytes);
  advance_job();
}

void Fuser::advance_job() {
  if (job_ && job_->state() != BackgroundJob::State::kRunning) {
    if (job_->state() == BackgroundJob::State::kCancelled) {
      const std::scoped_lock lock(mutex_);
      entries_.erase(job_key_);
    } else {
      if (job_choice_.kernel) shadows(job_choice_.kernel->shadow_bytes);
      settle(job_key_, std::exchange(job_choice_, {}));
    }
    job_.reset();
  }
  for (std::unique_lock lock(mutex_); !job_ && !requests_.empty(); lock.lock()) {
    Request request = requests_.front();
    lock.unlock();
    if (is_forced_) {
      Choice choice = compile(request);
      if (choice.kernel) shadows(choice.kernel->shadow_bytes);
      settle(request.key, std::move(choice));
    } else {
      job_key_ = request.key;
      job_ = BackgroundJob::try_start(
          [this, request = std::move(request)] { job_choice_ = compile(request); });
      has_chores_ = true;
      if (!job_) return;
    }
    const std::scoped_lock again(mutex_);
    requests_.erase(requests_.begin());
  }
  if (job_) has_chores_ = true;
}

// Needs the mutex. Until the kernel for the whole window is ready, one for its start may serve.
const FusedKernel* Fuser::ready_kernel(const Window& window, bool is_blocked,
                                       const Fusible& first) {
  if (window.lengths().empty()) return nullptr;
  Entry& whole = entry_for(window.key(window.lengths().back()));
  if (whole.state == Entry::State::kSeen) {
    whole.seconds += (kLaunchSeconds + (first.bytes * kSavedSecondsPerByte)) *
                     static_cast<double>(is_blocked ? window.lengths().back() : 1);
    if ((is_forced_ || whole.seconds >= kPatienceSeconds) && requests_.size() < kMostRequests) {
      requests_.push_back(request_for(window, is_blocked));
      whole.state = Entry::State::kWanted;
      has_chores_ = true;
    }
  }
  for (const std::size_t length : std::views::reverse(window.lengths())) {
    const auto found = entries_.find(window.key(length));
    if (found == entries_.end() || !found->second.choice.kernel) continue;
    const FusedKernel& kernel = *found->second.choice.kernel;
    if (kernel.shadow_bytes <= shadow_bytes_) return &kernel;
    wanted_shadow_bytes_ = std::max(wanted_shadow_bytes_, kernel.shadow_bytes);
    has_chores_ = true;
  }
  return nullptr;
}

std::size_t Fuser::combine(const runtime::QueuedCalls& calls, bool may_wait) {
  if (calls[0].note.call != 0) return 1;
  starts_.assign(1, 0);
  bool has_reached_end = false;
  const auto launch_at = [&](std::size_t k) -> std::optional<Candidate> {
    // Other threads' fills may lie between the calls of one launch.
    for (std::size_t call = starts_[k]; k + 1 == starts_.size(); ++call) {
      has_reached_end |= call == calls.size;
      if (call == calls.size || !calls[call].note.kernel ||
          calls[call].note.call != call - starts_[k])
        return std::nullopt;
      if (calls[call].note.call + 1 == calls[call].note.calls) starts_.push_back(call + 1);
    }
    return Candidate(calls[starts_[k]].note);
  };
  const Launches launches = std::cref(launch_at);
  const Fusible& first = *Candidate(calls[0].note).kernel;
  const bool may_block = may_lead_block(first);
  if (may_block) sweeps_.gather_sweeps(launches);
  loops_.gather_loops(launches, executor_.target().costs().max_fused_size);
  if (has_reached_end && may_wait) return 0;
  if (!may_block && loops_.lengths().empty()) return 1;

  const std::scoped_lock lock(mutex_);
  const FusedKernel* kernel = may_block ? ready_kernel(sweeps_, true, first) : nullptr;
  if (kernel == nullptr && starts_.size() <= 2) first.was_blocked = false;
  for (std::size_t k = 0; kernel != nullptr && k < kernel->launches; ++k)
    member_of(launches, k).kernel->was_blocked = true;
  if (kernel == nullptr) kernel = ready_kernel(loops_, false, first);
  const auto fused = kernel != nullptr ? kernel->prepare(launches, shadow_address_) : std::nullopt;
  if (!fused) return 1;
  std::vector<runtime::GraphNode> nodes;
  append_graph_nodes(*fused->variant, fused->arguments, nodes);
  const std::size_t end = starts_[kernel->launches];
  if (nodes.size() > end) return 1;
  for (std::size_t call = 0; call < end; ++call) calls[call].node.grid = 0;
  for (std::size_t k = 0; k < nodes.size(); ++k)
    calls[end - nodes.size() + k].node.assign(nodes[k].call());
  return end;
}

}  // namespace taichi_like::detail
