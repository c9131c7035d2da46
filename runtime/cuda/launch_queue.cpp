#include "runtime/cuda/launch_queue.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "runtime/cpu/affinity.h"
#include "runtime/cpu/spin.h"
#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kCapacity = 512;
// On an H200, a node of a graph takes 1.65 us among 8, 1.5 us among 32, and no less among more.
constexpr std::size_t kLongRun = 32;
constexpr std::size_t kShortRun = 8;
constexpr std::size_t kShortestGraph = 2;
// The driver may be at most twice this many calls ahead of the GPU. That is about as many as it
// takes one by one, and it bounds the work that still runs after Ctrl-C.
constexpr std::size_t kCallsBetweenMilestones = 512;

// The thread spins while it is awake, so it is woken only by a burst of launches.
constexpr std::uint64_t kBurstCalls = 16;
constexpr auto kBurstTime = 1ms;
constexpr auto kLinger = 1ms;
// How long a call waits for the next. An idle GPU waits no longer than one plain launch would take.
constexpr auto kHoldWhileIdle = 3us;
constexpr auto kHoldForMore = 30us;  // if its note expects more, and so a far greater gain
constexpr auto kHoldWhileBusy = 200us;

// No thread may be inside the driver when it shuts down.
std::atomic<bool> is_exiting = false;
std::atomic<int> serving_threads = 0;

void register_process_hooks() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    pthread_atfork(nullptr, nullptr, [] { serving_threads = 0; });
    std::atexit([] {
      is_exiting = true;
      while (serving_threads != 0) std::this_thread::yield();
    });
  });
}

}  // namespace

void LaunchQueue::open() {
  ring_.resize(kCapacity);
  state_ = State::kAsleep;
}

void LaunchQueue::close() noexcept {
  {
    const std::scoped_lock lock(adding_);
    flush();
    must_end_ = true;
    state_ = State::kClosed;
  }
  state_.notify_one();
  if (thread_) thread_->join();
  thread_.reset();
  forget_graphs();
  for (cuda::Handle& event : milestones_) {
    if (event != nullptr) owner_.attempt(owner_.driver().event_destroy, std::exchange(event, {}));
  }
}

void LaunchQueue::abandon() noexcept { std::ignore = thread_.release(); }

// ---- Adding.

bool LaunchQueue::add(const KernelCall& call, const LaunchNote* note) {
  const std::scoped_lock lock(adding_);
  if (!takes(note)) {
    ++position_;
    return false;
  }
  const std::uint64_t tail = tail_.load(std::memory_order_relaxed);
  while (tail - head_.load(std::memory_order_acquire) == kCapacity) {
    const auto submitting = lock_submitting();
    combine(true);
    submit(kLongRun);
    if (tail - head_ == kCapacity) submit_all();
  }
  QueuedCall& slot = ring_[tail % kCapacity];
  slot.node.assign(call);
  if (note != nullptr) slot.note = *note;
  tail_.store(tail + 1, std::memory_order_release);
  return true;
}

bool LaunchQueue::is_batching() {
  if (state_ == State::kAwake) return true;
  const std::scoped_lock lock(adding_);
  return takes(nullptr);
}

// Waking takes about 50 us. Calls are made directly meanwhile, unless they are long.
bool LaunchQueue::takes(const LaunchNote* note) {
  if (state_ == State::kAwake) return true;
  if (state_ == State::kClosed || is_exiting) return !is_empty();
  if (const auto now = Clock::now(); now - burst_start_ > kBurstTime) {
    burst_start_ = now;
    burst_calls_ = 0;
  }
  const bool follows_another = burst_calls_++ > 0 && position_ > 0;
  const bool is_worth_waking =
      note != nullptr && note->is_long && (follows_another || note->expects_more);
  if (state_ == State::kAsleep &&
      (burst_calls_ >= kBurstCalls || was_waking_worthwhile_ || is_worth_waking)) {
    wake();
  }
  return state_ != State::kClosed && (is_worth_waking || !is_empty());
}

void LaunchQueue::wake() {
  tail_at_waking_ = tail_;
  state_ = State::kWaking;
  state_.notify_one();
  if (thread_) return;
  register_process_hooks();
  try {
    thread_ = std::make_unique<std::thread>([this] { work(); });
    // It would inherit the single core to which OpenMP may have bound this thread.
    const CpuMask cpus = process_cpus();
    pthread_setaffinity_np(thread_->native_handle(), sizeof cpus.sets, cpus.sets.data());
  } catch (const std::system_error&) {
    state_ = State::kClosed;
  }
}

// ---- The thread.

void LaunchQueue::work() {
  while (!must_end_) {
    state_.wait(State::kAsleep);
    State waking = State::kWaking;
    if (!state_.compare_exchange_strong(waking, State::kAwake)) continue;
    ++serving_threads;
    serve();
    --serving_threads;
  }
}

void LaunchQueue::serve() {
  std::uint64_t seen = head_;
  Clock::time_point last_arrival = Clock::now();
  bool has_news = false;
  while (!must_end_) {
    // Looking more often would slow the adding thread down.
    for (int spin = 0; spin < 8; ++spin) pause_spinning();
    const Clock::time_point now = Clock::now();
    if (const std::uint64_t tail = tail_; tail != seen) {
      seen = tail;
      last_arrival = now;
      has_news = true;
    }
    const auto quiet = now - last_arrival;
    if (quiet > kHoldForMore) std::this_thread::yield();  // another process may want the core
    if (is_empty()) {
      if ((quiet > kLinger || is_exiting) && try_to_sleep()) return;
      continue;
    }
    if (waiters_ != 0) continue;
    const std::unique_lock lock(submitting_, std::try_to_lock);
    if (!lock) continue;
    if (std::exchange(has_news, false)) {
      const std::uint64_t before = head_;
      combine(true);
      submit(kLongRun);
      if (head_ != before || is_empty()) continue;
    }
    const LaunchNote& first = ring_[head_ % kCapacity].note;
    const bool expects_more =
        head_ == combined_ && head_ < seen && first.kernel && first.expects_more;
    const bool has_paused = quiet > (expects_more ? kHoldForMore : kHoldWhileIdle) && tail_ == seen;
    if (has_paused && (quiet > kHoldWhileBusy || is_exiting || is_gpu_idle())) {
      submit_all();
    } else if (!has_paused && combined_ - head_ >= kShortRun && is_gpu_idle()) {
      submit(kShortRun);
    }
  }
}

bool LaunchQueue::try_to_sleep() {
  const std::scoped_lock lock(adding_);
  if (state_ != State::kAwake || !is_empty()) return false;
  was_waking_worthwhile_ = tail_ - tail_at_waking_ >= kBurstCalls;
  state_ = State::kAsleep;
  return true;
}

bool LaunchQueue::is_gpu_idle() {
  return owner_.attempt(owner_.driver().stream_query, owner_.unflushed_handle()) != cuda::kNotReady;
}

// ---- Submitting.

// Spins, since a thread that sleeps would wake long after the holder has finished.
std::unique_lock<std::mutex> LaunchQueue::lock_submitting() noexcept {
  constexpr int kSpinsBeforeSleeping = 1 << 14;
  std::unique_lock lock(submitting_, std::defer_lock);
  ++waiters_;
  for (int spin = 0; spin < kSpinsBeforeSleeping && !lock.try_lock(); ++spin) pause_spinning();
  if (!lock) lock.lock();
  --waiters_;
  return lock;
}

void LaunchQueue::flush() noexcept {
  if (!is_empty() && !owner_.forked()) {
    const auto lock = lock_submitting();
    submit_all();
  }
  position_.store(0, std::memory_order_relaxed);
}

void LaunchQueue::submit_all() {
  combine(false);
  submit(1);
}

void LaunchQueue::combine(bool may_wait) {
  const std::uint64_t tail = tail_.load(std::memory_order_acquire);
  while (combined_ < tail) {
    const QueuedCalls calls{ring_, combined_, static_cast<std::size_t>(tail - combined_)};
    const std::size_t final =
        combiner_ != nullptr && calls[0].note.kernel ? combiner_->combine(calls, may_wait) : 1;
    if (final == 0) return;
    combined_ += final;
  }
}

// Submits final calls, as long as each run ends at a position that is a multiple of this.
void LaunchQueue::submit(std::size_t multiple) {
  std::array<const GraphNode*, kLongRun> run{};
  while (head_ != combined_) {
    const std::uint64_t position = position_;
    std::size_t most = position % kLongRun == 0 ? kLongRun : kShortRun - (position % kShortRun);
    const auto gather = [&](std::uint64_t& end) {
      std::size_t length = 0;
      for (end = head_; end != combined_ && length < most; ++end) {
        if (ring_[end % kCapacity].node.grid != 0) run[length++] = &ring_[end % kCapacity].node;
      }
      return length;
    };
    std::uint64_t end = 0;
    std::size_t length = gather(end);
    if (length < most && most == kLongRun && multiple == kShortRun) {
      most = kShortRun;
      length = gather(end);
    }
    if (length < most && multiple != 1) return;
    launch(std::span(run).first(length));
    position_ = position + length;
    stats_.queued += end - head_;
    stats_.submitted += length;
    for (std::uint64_t k = head_; k != end; ++k) ring_[k % kCapacity].note.kernel.reset();
    head_.store(end, std::memory_order_release);
  }
}

void LaunchQueue::launch(GraphCache::Run run) {
  limit_lead(run.size());
  if (run.size() >= kShortestGraph && graphs_.launch(run, owner_.unflushed_handle())) {
    stats_.in_graphs += run.size();
    return;
  }
  for (const GraphNode* node : run) {
    cuda::Result none = cuda::kSuccess;
    if (const cuda::Result result = owner_.attempt_launch(node->call(), owner_.unflushed_handle()))
      failure_.compare_exchange_strong(none, result);
  }
}

// A failure here only lets the lead grow.
void LaunchQueue::limit_lead(std::size_t calls) {
  calls_since_milestone_ += calls;
  if (calls_since_milestone_ < kCallsBetweenMilestones) return;
  calls_since_milestone_ = 0;
  const cuda::Driver& driver = owner_.driver();
  std::swap(milestones_[0], milestones_[1]);
  cuda::Handle& event = milestones_[0];
  if (event != nullptr) {
    owner_.attempt(driver.event_synchronize, event);
  } else if (owner_.attempt(driver.event_create, &event, cuda::kUntimedEvent) != cuda::kSuccess) {
    return;
  }
  owner_.attempt(driver.event_record, event, owner_.unflushed_handle());
}

void LaunchQueue::forget_graphs() noexcept {
  if (owner_.forked()) return;
  const auto lock = lock_submitting();
  submit_all();
  graphs_.clear();
}

void LaunchQueue::set_combiner(LaunchCombiner* combiner) noexcept {
  if (owner_.forked()) return;
  const auto lock = lock_submitting();
  submit_all();
  combiner_ = combiner;
}

BatchStats LaunchQueue::stats() {
  if (owner_.forked()) return {};
  const auto lock = lock_submitting();
  return stats_;
}

}  // namespace taichi_like::runtime
