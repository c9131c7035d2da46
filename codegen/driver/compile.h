// From what a front end has built to machine code.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "codegen/driver/disk_cache.h"
#include "codegen/driver/options.h"
#include "codegen/targets/launch_plan.h"

namespace taichi_like::codegen {

// A compiled kernel. It holds no address, so it serves any fields of the same layouts.
struct Artifact {
  ir::Module module;        // after all passes
  Assumptions assumptions;  // the code is right for the launches in which these hold
  LaunchPlan plan;
  // Equal for kernels that have the same code on one target, whatever their names and lines.
  std::string code_id;
  // The tasks are compiled in groups, each to one loadable object, or to several that link.
  std::vector<TaskRange> groups;
  std::vector<std::string> objects;  // empty if Services::needs_code said no
};

// What the caller lends to a compile. None of it changes the result.
struct Services {
  DiskCache* cache = nullptr;
  // Calls job(k) for each k below `count`, on any threads, and passes on the first exception.
  // Without it, the jobs run here.
  std::function<void(std::size_t count, const std::function<void(std::size_t)>& job)> run_jobs;
  // Sees the artifact before it has objects. It may decline them, if it has that code already.
  std::function<bool(const Artifact&)> needs_code;
  Trace trace;
};

// A pure function of its first three arguments, so any number of threads may call it at once.
// Throws CompileError for a kernel that passes a limit.
Artifact compile(const ir::Module& module, const Target& target, const CompileOptions& options = {},
                 const Services& services = {});

// A hash of the lowered IR that ignores the order in which the front end evaluated operands.
std::string ir_hash(const ir::Module& module, const Target& target, CompileOptions options);

}  // namespace taichi_like::codegen
