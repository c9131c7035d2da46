#include "runtime/cpu/fan_out.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "runtime/cpu/affinity.h"

namespace taichi_like::runtime {
namespace {

// A compiler recurses deeply, and `ulimit -s unlimited` would leave a thread only 2 MiB.
constexpr std::size_t kStackBytes = 16 << 20;

struct Work {
  const std::function<void(std::size_t)>& job;
  std::vector<std::exception_ptr> errors;  // one for each job
  std::atomic<std::size_t> next = 0;

  static void* run(void* self) {
    Work& work = *static_cast<Work*>(self);
    for (std::size_t k = work.next++; k < work.errors.size(); k = work.next++) {
      try {
        work.job(k);
      } catch (...) {
        work.errors[k] = std::current_exception();
        work.next = work.errors.size();
      }
    }
    return nullptr;
  }
};

// As many as the system allows.
std::vector<pthread_t> start_threads(std::size_t count, Work& work) {
  std::vector<pthread_t> started;
  started.reserve(count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const CpuMask cpus = process_cpus();  // OpenMP may have bound this thread to one
  pthread_attr_setaffinity_np(&attributes, sizeof cpus.sets, cpus.sets.data());
  for (pthread_t thread{};
       started.size() < count && pthread_create(&thread, &attributes, Work::run, &work) == 0;)
    started.push_back(thread);
  pthread_attr_destroy(&attributes);
  return started;
}

}  // namespace

void fan_out(std::size_t count, int threads, const std::function<void(std::size_t)>& job) {
  Work work{job, std::vector<std::exception_ptr>(count)};
  const std::size_t team = std::min<std::size_t>(count, std::max(threads, 1));
  const std::vector<pthread_t> others =
      team > 1 ? start_threads(team - 1, work) : std::vector<pthread_t>();
  Work::run(&work);
  for (const pthread_t thread : others) pthread_join(thread, nullptr);
  for (const std::exception_ptr& error : work.errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace taichi_like::runtime
