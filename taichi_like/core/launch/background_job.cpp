#include "taichi_like/core/launch/background_job.h"

#include <pthread.h>

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace taichi_like::detail {
namespace {

struct Cancelled {};

// Plain atomics, since they must work after static destructors, and in a forked child.
std::atomic<bool> is_taken = false;
std::atomic<bool> must_stop = false;
thread_local bool is_jobs_thread = false;

void take_over() {
  while (is_taken.exchange(true)) {
    must_stop = true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void give_up() { is_taken = false; }

// The main thread's thread-local objects end before any static object of LLVM's does.
struct CancelAtThreadExit {
  CancelAtThreadExit() = default;
  CancelAtThreadExit(const CancelAtThreadExit&) = delete;
  CancelAtThreadExit& operator=(const CancelAtThreadExit&) = delete;
  ~CancelAtThreadExit() { BackgroundJob::cancel_any(); }
};

}  // namespace

std::unique_ptr<BackgroundJob> BackgroundJob::try_start(std::function<void()> work) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    pthread_atfork(take_over, give_up, give_up);
    std::atexit(cancel_any);
  });
  thread_local const CancelAtThreadExit guard;
  if (is_taken.exchange(true)) return nullptr;
  must_stop = false;
  std::unique_ptr<BackgroundJob> job(new BackgroundJob);
  const auto run = [&state = job->state_, work = std::move(work)] {
    is_jobs_thread = true;
    State outcome = State::kDone;
    try {
      work();
    } catch (const Cancelled&) {
      outcome = State::kCancelled;
    } catch (const std::exception&) {
      outcome = State::kFailed;
    }
    state = outcome;
    give_up();
  };
  try {
    std::thread(run).detach();
  } catch (const std::system_error&) {
    job->state_ = State::kFailed;
    give_up();
  }
  return job;
}

BackgroundJob::~BackgroundJob() {
  if (state_ == State::kRunning) cancel_any();
}

void BackgroundJob::cancel_any() {
  take_over();
  give_up();
}

bool BackgroundJob::is_this_thread() { return is_jobs_thread; }

void BackgroundJob::leave_if_cancelled() {
  if (is_jobs_thread && must_stop) throw Cancelled();
}

}  // namespace taichi_like::detail
