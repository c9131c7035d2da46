#include "taichi_like/api/impl/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace taichi_like::detail::api {

void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& draft)>& write) {
  namespace fs = std::filesystem;
  const fs::path target = fs::weakly_canonical(fs::absolute(path));  // a link stays a link
  const fs::path draft = target.parent_path() / fmt::format(".draft-{:x}", std::random_device()());
  const int file = open(draft.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0) throw std::system_error(errno, std::generic_category());
  try {
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    write(draft);
    if (fsync(file) != 0) throw std::system_error(errno, std::generic_category());
    fs::rename(draft, target);
  } catch (...) {
    close(file);
    unlink(draft.c_str());
    throw;
  }
  close(file);
}

}  // namespace taichi_like::detail::api
