// Writes a file so that a failure leaves the earlier one whole.
#pragma once

#include <filesystem>
#include <functional>

namespace taichi_like::detail::api {

// `write` fills a draft beside the file, which then takes its place. Throws std::system_error.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& draft)>& write);

}  // namespace taichi_like::detail::api
