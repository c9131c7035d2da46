// Keeps the developer's own TI_ variables out of a test, and the test's out of the next one.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <string_view>

namespace taichi_like {

// Removes all TI_ variables while it lives.
class CleanEnvironment {
 public:
  CleanEnvironment() : saved_(take_variables()) {}
  ~CleanEnvironment() {
    take_variables();
    for (const auto& [name, value] : saved_) setenv(name.c_str(), value.c_str(), 1);
  }
  CleanEnvironment(const CleanEnvironment&) = delete;
  CleanEnvironment& operator=(const CleanEnvironment&) = delete;

 private:
  static std::map<std::string, std::string> take_variables() {
    std::map<std::string, std::string> taken;
    for (char** entry = environ; *entry; ++entry) {
      const std::string_view text = *entry;
      const std::size_t equals = text.find('=');
      if (text.starts_with("TI_")) taken.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    for (const auto& [name, value] : taken) unsetenv(name.c_str());
    return taken;
  }

  std::map<std::string, std::string> saved_;
};

}  // namespace taichi_like
