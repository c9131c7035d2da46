// A loop is cut into chunks, and each worker's share of them is one atomic word on its own cache
// line. The worker spins on that word, so a single store both wakes it and hands it work. Chunks
// are claimed by compare-and-swap, and the loop ends when all chunks have run, so nobody waits for
// a worker that is asleep or descheduled. A worker reads the loop's description only after claiming
// a chunk. The loop cannot end then, so a late worker never sees a stale description.
#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <ctime>
#include <optional>
#include <vector>

#include "runtime/cpu/affinity.h"
#include "runtime/cpu/flush_denormals.h"
#include "runtime/cpu/spin.h"
#include "runtime/fork.h"
#include "runtime/memory/byte_size.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kCacheLinePair = 128;     // x86 prefetches lines in pairs
constexpr std::size_t kStackBytes = 64 * kMiB;  // kernels keep local matrices on the stack
constexpr std::int64_t kChunksPerWorker = 32;
constexpr std::uint32_t kClaimDivisor = 8;  // a claim takes 1 / this of what is left in a share
constexpr std::chrono::microseconds kSpinTime{200};  // spans the Python between two launches
constexpr timespec kLongestWait{.tv_sec = 0, .tv_nsec = 50'000'000};

void sleep_while_equal(std::atomic<std::uint32_t>& word, std::uint32_t value,
                       const timespec* limit = nullptr) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit, nullptr, 0);
}

void wake_all(std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

// Spins until `done()` or for kSpinTime. Returns whether it is done.
template <typename Condition>
bool spin_until(Condition done) {
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int spin = 0; spin < 64; ++spin) {
      if (done()) return true;
      pause_spinning();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) deadline = now + kSpinTime;
    if (now > deadline) return false;
  }
}

// Chunks [first, last) of one loop.
struct Chunks {
  std::uint64_t first : 24 = 0;
  std::uint64_t last : 24 = 0;
  std::uint64_t loop_number : 16 = 0;

  std::uint32_t size() const { return last - first; }
};

class alignas(kCacheLinePair) Share {
 public:
  void assign(Chunks chunks) { left_.store(chunks, std::memory_order_release); }
  bool has_work() const { return left_.load().size() > 0; }

  // The owner takes from the front, so that its loads stay sequential. A thief takes from the back,
  // and only from the loop that it was working on: in a newer loop, its own share comes first.
  Chunks claim(std::optional<std::uint16_t> thiefs_loop) {
    Chunks left = left_.load(std::memory_order_relaxed);
    while (left.size() > 0 && (!thiefs_loop || *thiefs_loop == left.loop_number)) {
      const std::uint32_t count = std::max(left.size() / kClaimDivisor, 1U);
      Chunks taken = left;
      Chunks rest = left;
      if (thiefs_loop) {
        taken.first = rest.last = left.last - count;
      } else {
        taken.last = rest.first = left.first + count;
      }
      if (left_.compare_exchange_weak(left, rest, std::memory_order_acquire,
                                      std::memory_order_relaxed)) {
        return taken;
      }
    }
    return {};
  }

 private:
  std::atomic<Chunks> left_;
  static_assert(std::atomic<Chunks>::is_always_lock_free);
};

struct alignas(kCacheLinePair) Loop {
  ThreadPool::Body body = nullptr;
  void* state = nullptr;
  std::int64_t count = 0;
  std::int64_t grain = 0;
  std::int64_t grains_per_chunk = 0;
  std::int64_t longer_chunks = 0;  // how many of the first chunks have one more grain
  std::uint32_t chunks = 0;
  int workers = 0;
  std::uint16_t number = 0;

  std::int64_t start_of(std::uint32_t chunk) const {
    if (chunk == chunks) return count;
    return (chunk * grains_per_chunk + std::min<std::int64_t>(chunk, longer_chunks)) * grain;
  }
};

}  // namespace

class ThreadPool::Team {
 public:
  explicit Team(int size) : shares_(size) {
    // Signals are for the program's own threads; new threads inherit this mask.
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    threads_.reserve(size);
    const CpuMask cpus = process_cpus();
    const bool is_bound = thread_cpus().count() < cpus.count();
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    // If the system refuses a thread, the others steal its share.
    for (pthread_t thread; std::ssize(threads_) < size - 1; threads_.push_back(thread)) {
      if (pthread_create(&thread, &attributes, start_worker, this) != 0) break;
      // A new thread inherits the single core to which OpenMP bound the caller, so widen it.
      if (is_bound) pthread_setaffinity_np(thread, sizeof cpus.sets, cpus.sets.data());
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    pthread_attr_destroy(&attributes);
  }

  ~Team() {
    if (inherited()) return;
    stopping_ = true;
    wake_workers();
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  }

  // Whether this is a forked child's copy, which has no threads.
  bool inherited() const { return generation_ != fork_generation(); }

  void run(std::int64_t count, std::int64_t grain, Body body, void* state, Waiting waiting) {
    const std::int64_t grains = count / grain;
    const std::int64_t chunks = std::min(grains, std::ssize(shares_) * kChunksPerWorker);
    const auto workers = static_cast<int>(std::min<std::int64_t>(std::ssize(shares_), chunks));
    loop_ = {.body = body,
             .state = state,
             .count = count,
             .grain = grain,
             .grains_per_chunk = grains / chunks,
             .longer_chunks = grains % chunks,
             .chunks = static_cast<std::uint32_t>(chunks),
             .workers = workers,
             .number = static_cast<std::uint16_t>(loop_.number + 1)};
    unfinished_.store(loop_.chunks, std::memory_order_relaxed);
    for (int worker = workers - 1; worker >= 0; --worker) {
      shares_[worker].assign({static_cast<std::uint32_t>(chunks * worker / workers),
                              static_cast<std::uint32_t>(chunks * (worker + 1) / workers),
                              loop_.number});
    }
    // A read-modify-write orders this after the stores above, so a worker that is going to sleep is
    // either counted here or sees its share.
    if (sleepers_.fetch_add(0) > 0) wake_workers();

    work(0, workers);
    wait_for_claimed_chunks(waiting, state);
  }

 private:
  static void* start_worker(void* team) {
    pthread_setname_np(pthread_self(), "ti-worker");
    static_cast<Team*>(team)->serve();
    return nullptr;
  }

  void serve() {
    const FlushDenormals flush;
    const int worker = ++started_;
    const auto called = [&] { return shares_[worker].has_work() || stopping_; };
    while (!stopping_) {
      if (spin_until(called)) {
        work(worker, 1);
        continue;
      }
      const std::uint32_t wakeups = wakeups_;
      ++sleepers_;
      if (!called()) sleep_while_equal(wakeups_, wakeups);
      --sleepers_;
    }
  }

  // Runs the worker's own share, and then steals from the others. `workers` is the number of shares
  // known to be in use. The caller knows it at once; the other workers read it, and the loop's
  // number, after their first claim.
  void work(int worker, int workers) {
    std::optional<std::uint16_t> thiefs_loop;
    for (int step = 0; step < workers; ++step) {
      Share& share = shares_[step == 0 ? worker : (worker + step) % workers];
      std::uint32_t finished = 0;
      for (Chunks mine; (mine = share.claim(thiefs_loop)).size() > 0; finished += mine.size()) {
        loop_.body(loop_.state, loop_.start_of(mine.first), loop_.start_of(mine.last), worker);
      }
      if (finished > 0) {
        workers = loop_.workers;
        thiefs_loop = loop_.number;
        if (unfinished_.fetch_sub(finished) == finished && caller_sleeps_) wake_all(unfinished_);
      }
      if (unfinished_.load(std::memory_order_relaxed) == 0) return;
    }
  }

  void wait_for_claimed_chunks(Waiting waiting, void* state) {
    if (spin_until([&] { return unfinished_ == 0; })) return;
    caller_sleeps_ = true;
    while (const std::uint32_t unfinished = unfinished_) {
      sleep_while_equal(unfinished_, unfinished, &kLongestWait);
      if (waiting != nullptr) waiting(state);
    }
    caller_sleeps_ = false;
  }

  void wake_workers() {
    ++wakeups_;
    wake_all(wakeups_);
  }

  const std::uint32_t generation_ = fork_generation();
  std::vector<Share> shares_;
  std::vector<pthread_t> threads_;
  std::atomic<int> started_ = 0;
  std::atomic<bool> stopping_ = false;
  Loop loop_;
  alignas(kCacheLinePair) std::atomic<std::uint32_t> unfinished_ = 0;
  std::atomic<bool> caller_sleeps_ = false;
  alignas(kCacheLinePair) std::atomic<std::uint32_t> wakeups_ = 0;
  std::atomic<int> sleepers_ = 0;
};

ThreadPool::ThreadPool(int size) : size_(std::max(size, 1)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(std::int64_t count, std::int64_t grain, Body body, void* state,
                     Waiting waiting) {
  if (count <= 0) return;
  const FlushDenormals flush;
  grain = std::max<std::int64_t>(grain, 1);
  if (size_ == 1 || count / 2 < grain) {
    body(state, 0, count, 0);
    return;
  }
  if (!team_ || team_->inherited()) team_ = std::make_unique<Team>(size_);
  team_->run(count, grain, body, state, waiting);
}

void ThreadPool::stop() noexcept { team_.reset(); }

}  // namespace taichi_like::runtime
