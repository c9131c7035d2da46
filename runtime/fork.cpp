#include "runtime/fork.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/launch_abi.h"

namespace taichi_like::runtime {
namespace {

struct ProcessState {
  std::atomic<std::uint32_t> generation = 0;
  std::uint64_t identity = 0;  // written only in a new child, which has one thread
  std::uint64_t forks = 0;
  std::mutex bookkeeping;
  std::vector<std::recursive_mutex*> fork_safe_mutexes;
};

ProcessState& process_state();

void prepare_fork() {
  ProcessState& state = process_state();
  state.bookkeeping.lock();
  ++state.forks;
}

void unlock_bookkeeping() { process_state().bookkeeping.unlock(); }

void start_child() {
  ProcessState& state = process_state();
  ++state.generation;
  state.identity = abi::random_key(state.identity + state.forks);
  for (std::recursive_mutex* mutex : state.fork_safe_mutexes) std::construct_at(mutex);
  unlock_bookkeeping();
}

ProcessState& process_state() {
  // Never destroyed: allocations may be dropped after static destructors have run.
  static ProcessState* const state = [] {
    pthread_atfork(prepare_fork, unlock_bookkeeping, start_child);
    return new ProcessState;
  }();
  return *state;
}

}  // namespace

std::uint32_t fork_generation() {
  return process_state().generation.load(std::memory_order_relaxed);
}

std::uint64_t fork_identity() { return process_state().identity; }

std::mutex& bookkeeping_mutex() { return process_state().bookkeeping; }

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(bookkeeping_mutex());
  process_state().fork_safe_mutexes.push_back(&mutex_);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(bookkeeping_mutex());
  std::erase(process_state().fork_safe_mutexes, &mutex_);
}

}  // namespace taichi_like::runtime
