#include "taichi_like/core/profile.h"

#include <nlohmann/json.hpp>

namespace taichi_like::detail {

std::string Profile::trace_events(std::string_view device,
                                  const std::function<std::string(const Task&)>& label) const {
  using Json = nlohmann::json;
  constexpr double kMicroseconds = 1e6;
  Json events = Json::array();
  for (const auto& [key, name] :
       {std::pair<std::string_view, std::string_view>{"process_name", "taichi_like"},
        {"thread_name", device}})
    events.push_back(
        {{"ph", "M"}, {"pid", 1}, {"tid", 1}, {"name", key}, {"args", {{"name", name}}}});
  for (const Run& run : trace_) {
    events.push_back({{"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"cat", "kernel"},
                      {"name", run.task->first + ": " + label(*run.task)},
                      {"ts", run.start * kMicroseconds},
                      {"dur", run.seconds * kMicroseconds},
                      {"args", {{"kernel", run.task->first}}}});
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace taichi_like::detail
