#include "taichi_like/core/settings_parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <initializer_list>
#include <utility>
#include <vector>

#include "codegen/driver/pass_table.h"
#include "runtime/errors.h"
#include "taichi_like/core/settings_text.h"

namespace taichi_like::detail {
namespace {

// Taichi's options that tune its own compiler, control features that we lack, or are obsolete.
constexpr auto kIgnoredOptions = std::to_array<std::string_view>({
    "_test_mode",
    "ad_stack_size",
    "advanced_optimization",
    "allow_nv_shader_extension",
    "async_mode",
    "auto_mesh_local_default_occupacy",
    "cache_loop_invariant_global_vars",
    "cfg_optimization",
    "cpu_block_dim_adaptive",
    "default_cpu_block_dim",
    "default_gpu_block_dim",
    "default_up",
    "demote_dense_struct_fors",
    "demote_no_access_mesh_fors",
    "detect_read_only",
    "dynamic_index",
    "excepthook",
    "experimental_auto_mesh_local",
    "flatten_if",
    "force_scalarize_matrix",
    "gdb_trigger",
    "gpu_max_reg",
    "half2_vectorization",
    "log_level",
    "lower_access",
    "make_block_local",
    "make_cpu_multithreading_loop",
    "make_mesh_block_local",
    "make_thread_local",
    "max_block_dim",
    "mesh_localize_all_attr_mappings",
    "mesh_localize_from_end_mapping",
    "mesh_localize_to_end_mapping",
    "move_loop_invariant_outside_if",
    "offline_cache_cleaning_factor",
    "offline_cache_cleaning_policy",
    "opt_level",
    "optimize_mesh_reordered_mapping",
    "packed",
    "print_accessor_ir",
    "print_full_traceback",
    "print_ir_dbg_info",
    "print_kernel_amdgcn",
    "print_kernel_asm",
    "print_kernel_llvm_ir",
    "print_kernel_llvm_ir_optimized",
    "print_preprocessed",
    "print_preprocessed_ir",
    "print_struct_llvm_ir",
    "quant_opt_atomic_demotion",
    "quant_opt_store_fusion",
    "real_matrix",
    "real_matrix_scalarize",
    "require_version",
    "saturating_grid_dim",
    "short_circuit_operators",
    "simplify_after_lower_access",
    "simplify_before_lower_access",
    "timeline",
    "unrolling_limit",
    "use_llvm",
    "verbose",
    "verbose_kernel_launches",
    "vk_api_version",
});

constexpr auto kMissingBackends = std::to_array<std::string_view>(
    {"vulkan", "metal", "opengl", "gles", "dx11", "dx12", "amdgpu"});

// A value as the user gave it, under the name that they used.
struct Entry {
  [[noreturn]] void reject(std::string_view expected) const {
    throw SettingError(fmt::format("{}={} is not valid: expected {}", name, text, expected));
  }

  template <typename T>
  T require(std::optional<T> parsed, std::string_view expected) const {
    if (!parsed) reject(expected);
    return *parsed;
  }

  template <typename T>
  T one_of(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::string names;
    for (const auto& [choice, value] : choices) {
      if (normalized(text) == choice) return value;
      names += names.empty() ? "one of " : ", ";
      names += choice;
    }
    reject(names);
  }

  bool flag() const {
    return require(parse_flag(normalized(text)), "1, 0, true, false, on or off");
  }
  std::int64_t integer() const { return require(parse_integer(normalized(text)), "an integer"); }
  double number() const { return require(parse_number(normalized(text)), "a number such as 0.5"); }

  // Expands a leading ~, since no shell has seen a path that comes from a program or an env file.
  std::string path() const {
    if (!text.starts_with('~')) return text;
    const std::size_t end = std::min(text.find('/'), text.size());
    const char* home = end == 1 ? std::getenv("HOME") : nullptr;
    if (home == nullptr) {
      const passwd* user =
          end == 1 ? getpwuid(getuid()) : getpwnam(text.substr(1, end - 1).c_str());
      if (user == nullptr) reject("a path whose ~ stands for the home of a known user");
      home = user->pw_dir;
    }
    return home + text.substr(end);
  }

  int count() const {
    const std::int64_t value = integer();
    if (value < 0 || value > INT_MAX) reject("an integer from 0 to 2^31 - 1");
    return static_cast<int>(value);
  }

  double fraction() const {
    const double value = number();
    if (!(value > 0 && value <= 1)) reject("a part of the device's memory, above 0 and at most 1");
    return value;
  }

  double gigabytes() const {
    const double value = number();
    if (!(value > 0 && std::isfinite(value))) reject("a number of gigabytes above 0");
    return value;
  }

  Width float_width() const {
    return one_of<Width>(
        {{"f32", Width::k32}, {"f64", Width::k64}, {"32", Width::k32}, {"64", Width::k64}});
  }
  Width integer_width() const {
    return one_of<Width>(
        {{"i32", Width::k32}, {"i64", Width::k64}, {"32", Width::k32}, {"64", Width::k64}});
  }

  CpuSimd simd() const {
    return one_of<CpuSimd>({{"auto", CpuSimd::kAuto},
                            {"avx512", CpuSimd::kAvx512},
                            {"avx2", CpuSimd::kAvx2},
                            {"off", CpuSimd::kOff}});
  }

  Fusion fusion() const {
    if (const auto is_on = parse_flag(normalized(text)))
      return *is_on ? Fusion::kAuto : Fusion::kOff;
    return one_of<Fusion>(
        {{"auto", Fusion::kAuto}, {"always", Fusion::kAlways}, {"off", Fusion::kOff}});
  }

  std::string pass() const {
    const std::vector<std::string_view> names = codegen::traceable_names();
    std::string given = normalized(text);
    if (!given.empty() && std::ranges::count(names, given) == 0)
      reject(fmt::format("one of {}", fmt::join(names, ", ")));
    return given;
  }

  PoolKind pool() const {
    return one_of<PoolKind>({{"auto", PoolKind::kAuto},
                             {"managed", PoolKind::kManaged},
                             {"device", PoolKind::kDevice}});
  }

  std::string name;
  std::string text;
};

// Finds each option's entry, and keeps track of the names that were looked for.
class Sources {
 public:
  explicit Sources(const Options& options) : options_(options) {}

  std::optional<Entry> option(std::string_view name) {
    known_.push_back(name);
    const auto found = options_.find(std::string(name));
    if (found == options_.end()) return std::nullopt;
    return Entry{found->first, found->second};
  }

  // An empty variable counts as unset.
  static std::optional<Entry> variable(std::string_view name) {
    std::string variable = "TI_";
    for (const char c : name)
      variable += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    const char* text = std::getenv(variable.c_str());
    if (!text || normalized(text).empty()) return std::nullopt;
    return Entry{variable, text};
  }

  // Sets a member from its option or else, if it has its default, from its variable.
  template <typename Member, typename Parsed>
  void read(std::string_view name, Settings& settings, Member Settings::* member,
            Parsed (Entry::*parse)() const) {
    std::optional<Entry> entry = option(name);
    if (!entry && settings.*member == Settings().*member) entry = variable(name);
    if (entry) settings.*member = ((*entry).*parse)();
  }

  void reject_unknown_options() {
    known_.insert(known_.end(), kIgnoredOptions.begin(), kIgnoredOptions.end());
    for (const auto& [name, text] : options_) {
      if (std::ranges::find(known_, name) != known_.end()) continue;
      const std::string_view closest = closest_name(name, known_);
      throw UnknownSettingError(
          closest.empty() ? fmt::format("unknown option '{}'", name)
                          : fmt::format("unknown option '{}'; did you mean '{}'?", name, closest));
    }
  }

 private:
  const Options& options_;
  std::vector<std::string_view> known_;
};

// Takes the first supported arch of the list.
void read_arch(const Entry& entry, ResolvedSettings& resolved) {
  std::optional<Arch> first;
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = entry.text.find(',', begin);
    std::string name = normalized(entry.text.substr(begin, end - begin));
    if (name.starts_with("ti.")) name.erase(0, 3);
    if (name == "cpu" || name == "x64" || name == "x86_64" || name == "arm64") {
      first = first.value_or(Arch::kCpu);
      resolved.cpu_was_listed = true;
    } else if (name == "cuda" || name == "gpu") {
      first = first.value_or(Arch::kCuda);
    } else if (std::ranges::find(kMissingBackends, name) == kMissingBackends.end()) {
      entry.reject("cpu, cuda or gpu");
    } else if (resolved.missing_backend.empty()) {
      resolved.missing_backend = name;
    }
  }
  if (first) resolved.missing_backend.clear();
  resolved.settings.arch = first.value_or(Arch::kCuda);
}

// use_unified_memory is another way to write memory_pool.
void read_pool(Sources& sources, Settings& settings) {
  std::optional<Entry> pool = sources.option("memory_pool");
  std::optional<Entry> unified = sources.option("use_unified_memory");
  if (!pool && !unified && settings.memory_pool == PoolKind::kAuto) {
    pool = Sources::variable("memory_pool");
    unified = Sources::variable("use_unified_memory");
  }
  if (pool) settings.memory_pool = pool->pool();
  if (!unified) return;
  const PoolKind implied = unified->flag() ? PoolKind::kManaged : PoolKind::kDevice;
  if (pool && settings.memory_pool != PoolKind::kAuto && settings.memory_pool != implied) {
    throw SettingError(fmt::format("{}={} contradicts {}={}: give only one of them", pool->name,
                                   pool->text, unified->name, unified->text));
  }
  settings.memory_pool = implied;
}

// A C++ program sets members directly, so validate them in the same way as text options.
void check_members(const Settings& settings) {
  const auto entry = [](const char* name, const auto& value) {
    return Entry{name, fmt::to_string(value)};
  };
  entry("cpu_max_num_threads", settings.cpu_max_num_threads).count();
  entry("device_id", settings.device_id).count();
  entry("num_compile_threads", settings.num_compile_threads).count();
  entry("print_ir_after", settings.print_ir_after).pass();
  entry("memory_pool", name_of(settings.memory_pool)).pool();
  if (const auto value = settings.device_memory_fraction) {
    entry("device_memory_fraction", *value).fraction();
  }
  if (const auto value = settings.device_memory_gb) entry("device_memory_gb", *value).gigabytes();
}

}  // namespace

ResolvedSettings resolve_settings(const Settings& settings, const Options& options) {
  check_members(settings);
  ResolvedSettings resolved{settings};
  Settings& result = resolved.settings;
  Sources sources(options);

  const std::optional<Entry> arch_option = sources.option("arch");
  const std::optional<Entry> arch_variable = Sources::variable("arch");
  if (arch_variable || arch_option)
    read_arch(arch_variable ? *arch_variable : *arch_option, resolved);

  sources.read("enable_fallback", result, &Settings::enable_fallback, &Entry::flag);
  sources.read("default_fp", result, &Settings::default_fp, &Entry::float_width);
  sources.read("default_ip", result, &Settings::default_ip, &Entry::integer_width);
  sources.read("fast_math", result, &Settings::fast_math, &Entry::flag);
  sources.read("debug", result, &Settings::debug, &Entry::flag);
  sources.read("check_finite", result, &Settings::check_finite, &Entry::flag);
  sources.read("check_out_of_bound", result, &Settings::check_out_of_bound, &Entry::flag);
  sources.read("print_ir", result, &Settings::print_ir, &Entry::flag);
  sources.read("deterministic", result, &Settings::deterministic, &Entry::flag);
  sources.read("autotune", result, &Settings::autotune, &Entry::flag);
  sources.read("batch_launches", result, &Settings::batch_launches, &Entry::flag);
  sources.read("fuse_launches", result, &Settings::fuse_launches, &Entry::fusion);
  sources.read("kernel_profiler", result, &Settings::kernel_profiler, &Entry::flag);
  sources.read("random_seed", result, &Settings::random_seed, &Entry::integer);
  sources.read("offline_cache", result, &Settings::offline_cache, &Entry::flag);
  sources.read("offline_cache_file_path", result, &Settings::offline_cache_file_path, &Entry::path);
  sources.read("offline_cache_max_size_of_files", result,
               &Settings::offline_cache_max_size_of_files, &Entry::count);
  sources.read("cpu_max_num_threads", result, &Settings::cpu_max_num_threads, &Entry::count);
  sources.read("cpu_simd", result, &Settings::cpu_simd, &Entry::simd);
  sources.read("device_id", result, &Settings::device_id, &Entry::count);
  sources.read("cuda_stack_limit", result, &Settings::cuda_stack_limit, &Entry::count);
  sources.read("device_memory_fraction", result, &Settings::device_memory_fraction,
               &Entry::fraction);
  sources.read("device_memory_GB", result, &Settings::device_memory_gb, &Entry::gigabytes);
  sources.read("num_compile_threads", result, &Settings::num_compile_threads, &Entry::count);
  sources.read("print_pass_times", result, &Settings::print_pass_times, &Entry::flag);
  sources.read("print_ir_after", result, &Settings::print_ir_after, &Entry::pass);
  read_pool(sources, result);
  sources.reject_unknown_options();

  result.check_out_of_bound |= result.debug;
  return resolved;
}

bool is_ignored_option(std::string_view name) {
  return std::ranges::find(kIgnoredOptions, name) != kIgnoredOptions.end();
}

}  // namespace taichi_like::detail
