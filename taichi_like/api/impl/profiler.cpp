#include "taichi_like/api/profiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <mutex>

#include "taichi_like/api/errors.h"
#include "taichi_like/api/expr.h"
#include "taichi_like/api/impl/files.h"
#include "taichi_like/core/context.h"

namespace taichi_like::profiler {
namespace {

template <class Use>
auto with_profile(const Context& context, const Use& use) {
  if (!context.settings().kernel_profiler)
    throw SettingError("the kernel profiler is off: make the Context with kernel_profiler = true");
  detail::Context& state = *detail::api::Access::state(context);
  const std::scoped_lock lock(state.launch_mutex());
  return use(state.profile());
}

}  // namespace

std::vector<Task> tasks(const Context& context) {
  std::vector<Task> all;
  with_profile(context, [&](const detail::Profile& profile) {
    for (const auto& [task, times] : profile.totals())
      all.push_back(
          {task.first, task.second, times.runs, times.total, times.shortest, times.longest});
  });
  std::ranges::stable_sort(all, std::greater(), &Task::total);
  return all;
}

std::string report(const Context& context) {
  std::string text = fmt::format("{:>10} {:>7} {:>9} {:>9} {:>9}  kernel\n", "total ms", "runs",
                                 "min", "mean", "max");
  for (const Task& task : tasks(context)) {
    text +=
        fmt::format("{:10.3f} {:7} {:9.3f} {:9.3f} {:9.3f}  {}: {}\n", task.total * 1e3, task.runs,
                    task.shortest * 1e3, task.total * 1e3 / static_cast<double>(task.runs),
                    task.longest * 1e3, task.kernel, task.part);
  }
  return text;
}

void write_trace(const Context& context, const std::filesystem::path& path) {
  const std::string events = with_profile(context, [&](const detail::Profile& profile) {
    return profile.trace_events(context.arch() == Arch::kCuda ? "cuda" : "cpu",
                                [](const detail::Profile::Task& task) { return task.second; });
  });
  try {
    detail::api::replace_file(path, [&](const std::filesystem::path& draft) {
      std::ofstream file(draft);
      if (!(file << events).flush()) throw std::system_error(errno, std::generic_category());
    });
  } catch (const std::system_error& error) {
    throw ArgumentError(fmt::format("cannot write {}: {}", path.string(), error.code().message()));
  }
}

void clear(const Context& context) {
  with_profile(context, [](detail::Profile& profile) { profile.clear(); });
}

}  // namespace taichi_like::profiler
