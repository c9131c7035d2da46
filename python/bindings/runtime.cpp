#include "python/bindings/runtime.h"

#include <pybind11/stl.h>

#include <csignal>
#include <memory>

#include "python/bindings/convert.h"
#include "runtime/cuda/cuda_stream.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/interruption.h"

namespace taichi_like::python {
namespace {

namespace py = pybind11;
using namespace py::literals;
using detail::Context;

// They hold no Python object, so a context can die on any thread, even after the interpreter.
detail::Callbacks python_callbacks() {
  return {.write_output =
              [](std::string_view text) {
                const py::gil_scoped_acquire gil;
                py::print(decode(text), "end"_a = "");
              },
          .warn =
              [](std::string_view message) {
                const py::gil_scoped_acquire gil;
                py::module_::import("logging")
                    .attr("getLogger")("taichi_like")
                    .attr("warning")("[taichi_like] %s", decode(message));
              },
          .collect_garbage =
              [] {
                const py::gil_scoped_acquire gil;
                py::module_::import("gc").attr("collect")();
              }};
}

// Consumes a pending SIGINT without running a handler. If the program has its own handler, the
// signal stays pending until the kernel ends.
bool take_keyboard_interrupt() noexcept {
  try {
    const py::gil_scoped_acquire gil;
    const py::module_ signal = py::module_::import("_signal");
    return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) &&
           PyOS_InterruptOccurred() != 0;
  } catch (...) {
    return false;
  }
}

py::dict to_dict(const DeviceInfo& info) {
  py::dict fields("arch"_a = name_of(info.arch), "name"_a = decode(info.name),
                  "total_bytes"_a = info.total_bytes, "free_bytes"_a = info.free_bytes,
                  "pool"_a = name_of(info.pool), "pool_reason"_a = info.pool_reason,
                  "cap_bytes"_a = info.cap_bytes);
  if (info.arch == Arch::kCpu) {
    fields["cpu_threads"] = info.cpu_threads;
    return fields;
  }
  const auto version = [](int major, int minor) { return py::make_tuple(major, minor); };
  fields["driver_path"] = decode(info.driver_path);
  fields["driver_version"] = version(info.driver_version / 1000, info.driver_version % 1000 / 10);
  fields["ptx_version"] = version(info.ptx_version / 10, info.ptx_version % 10);
  fields["device_id"] = info.device_id;
  fields["device_count"] = info.device_count;
  fields["pci_bus_id"] = info.pci_bus_id;
  fields["compute_capability"] =
      version(info.compute_capability / 10, info.compute_capability % 10);
  fields["multiprocessors"] = info.multiprocessors;
  fields["max_threads_per_multiprocessor"] = info.max_threads_per_multiprocessor;
  fields["max_threads_per_block"] = info.max_threads_per_block;
  fields["max_shared_bytes_per_block"] = info.max_shared_bytes_per_block;
  fields["max_shared_bytes_on_request"] = info.max_shared_bytes_on_request;
  fields["unified_addressing"] = info.unified_addressing;
  fields["managed_memory"] = info.managed_memory;
  fields["concurrent_managed_access"] = info.concurrent_managed_access;
  fields["memory_advice"] = info.memory_advice;
  fields["memory_pools"] = info.memory_pools;
  fields["integrated"] = info.integrated;
  fields["host_page_tables"] = info.host_page_tables;
  return fields;
}

py::dict to_dict(const MemoryStats& stats) {
  return py::dict("in_use_bytes"_a = stats.in_use_bytes, "cached_bytes"_a = stats.cached_bytes,
                  "reserved_bytes"_a = stats.reserved_bytes,
                  "peak_in_use_bytes"_a = stats.peak_in_use_bytes,
                  "peak_reserved_bytes"_a = stats.peak_reserved_bytes,
                  "cap_bytes"_a = stats.cap_bytes, "live_allocations"_a = stats.live_allocations);
}

auto profile_totals(Context& context) {
  const std::scoped_lock lock(context.launch_mutex());
  std::map<detail::Profile::Task, std::tuple<std::int64_t, double, double, double>> totals;
  for (const auto& [task, times] : context.profile().totals())
    totals[task] = {times.runs, times.total, times.shortest, times.longest};
  return totals;
}

auto profile_trace(Context& context) {
  const std::scoped_lock lock(context.launch_mutex());
  std::vector<std::tuple<std::string, std::string, double>> runs;
  for (const auto& [task, start, seconds] : context.profile().trace())
    runs.emplace_back(task->first, task->second, seconds);
  return runs;
}

std::string profile_events(Context& context, std::string_view device,
                           const std::map<detail::Profile::Task, std::string>& labels) {
  const std::scoped_lock lock(context.launch_mutex());
  return context.profile().trace_events(device, [&](const detail::Profile::Task& task) {
    return labels.contains(task) ? labels.at(task) : task.second;
  });
}

void clear_profile(Context& context) {
  const std::scoped_lock lock(context.launch_mutex());
  context.profile().clear();
}

std::uint64_t random_counter(Context& context) {
  const std::scoped_lock lock(context.launch_mutex());
  return context.random_counter();
}

void set_random_counter(Context& context, std::uint64_t counter) {
  const std::scoped_lock lock(context.launch_mutex());
  context.set_random_counter(counter);
}

py::dict batch_stats(const Context& context) {
  const runtime::BatchStats stats =
      context.cuda() != nullptr ? context.cuda()->stream()->batch().stats() : runtime::BatchStats{};
  return py::dict(py::arg("queued") = stats.queued, py::arg("submitted") = stats.submitted,
                  py::arg("in_graphs") = stats.in_graphs);
}

// An object that keeps the GPU's primary context alive, and none of our memory; None on the CPU.
py::object hold_gpu(const Context& context) {
  using Hold = std::shared_ptr<runtime::CudaStream>;
  if (context.cuda() == nullptr) return py::none();
  return py::capsule(new Hold(context.cuda()->stream()),
                     [](void* hold) { delete static_cast<Hold*>(hold); });
}

void bind_context(py::module_& module) {
  py::class_<Context, std::shared_ptr<Context>> context(module, "Context");
  context
      .def(py::init([](const detail::Options& options) {
        const ReleasedGil release;
        return std::make_shared<Context>(Settings(), python_callbacks(), options);
      }))
      .def_property_readonly("arch",
                             [](const Context& self) { return name_of(self.settings().arch); })
      .def_property_readonly(
          "default_fp_bits",
          [](const Context& self) { return static_cast<int>(self.settings().default_fp); })
      .def_property_readonly(
          "default_ip_bits",
          [](const Context& self) { return static_cast<int>(self.settings().default_ip); })
      .def_property_readonly("fallback_reason",
                             [](const Context& self) { return decode(self.fallback_reason()); })
      .def_property_readonly("is_open", &Context::is_open)
      .def("device_info", [](const Context& self) { return to_dict(self.device().info()); })
      .def("memory_stats", [](Context& self) { return to_dict(self.memory_stats()); })
      .def("batch_stats", batch_stats)
      .def("synchronize", &Context::synchronize, WithoutGil())
      .def("deliver_last_reports", &Context::deliver_last_reports, WithoutGil())
      .def("empty_cache", &Context::empty_cache, WithoutGil())
      .def("hold_gpu", hold_gpu)
      .def("profile_totals", profile_totals, WithoutGil())
      .def("profile_trace", profile_trace, WithoutGil())
      .def("profile_events", profile_events, WithoutGil())
      .def("clear_profile", clear_profile, WithoutGil())
      .def("random_counter", random_counter, WithoutGil())
      .def("set_random_counter", set_random_counter, WithoutGil())
      .def("close", &Context::close, WithoutGil());

  const auto expose = [&](const char* name, bool Settings::* option) {
    context.def_property(
        name, [option](const Context& self) { return self.settings().*option; },
        [option](Context& self, bool value) {
          const ReleasedGil release;
          self.set_switch(option, value);
        });
  };
  expose("debug", &Settings::debug);
  expose("check_finite", &Settings::check_finite);
  expose("check_out_of_bound", &Settings::check_out_of_bound);
  expose("fast_math", &Settings::fast_math);
  expose("print_ir", &Settings::print_ir);
  expose("kernel_profiler", &Settings::kernel_profiler);
  context.def_property_readonly("deterministic",
                                [](const Context& self) { return self.settings().deterministic; });
  context.def_property_readonly("random_seed",
                                [](const Context& self) { return self.settings().random_seed; });
}

}  // namespace

void bind_runtime(py::module_& module) {
  detail::set_interruption_check(take_keyboard_interrupt);
  module.attr("version") = TAICHI_LIKE_VERSION;
  module.attr("llvm_version") = TAICHI_LIKE_LLVM_VERSION;
  module.def("is_ignored_option", detail::is_ignored_option);
  bind_context(module);
}

}  // namespace taichi_like::python
