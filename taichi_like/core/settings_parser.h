// Combines a Settings, the TI_ variables and options given as text.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "taichi_like/core/settings.h"

namespace taichi_like::detail {

// Settings by name, as text. They override both a Settings and the TI_ variables, except TI_ARCH.
// "arch" may list several, in order of preference: "vulkan,cuda,cpu".
using Options = std::map<std::string, std::string>;

struct ResolvedSettings {
  Settings settings;
  std::string missing_backend;  // an unsupported back end, like "vulkan", if no other was named
  bool cpu_was_listed = false;  // the CPU is then a choice, not a fallback
};

// Throws SettingError for a bad value and UnknownSettingError for a bad name. The message has it.
ResolvedSettings resolve_settings(const Settings& settings, const Options& options);

// Whether this is one of Taichi's options that are accepted but have no effect.
bool is_ignored_option(std::string_view name);

}  // namespace taichi_like::detail
