// Whatever is written over part of an entry, reading it gives the stored code or a miss.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "codegen/driver/disk_cache.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fs = std::filesystem;
  FuzzedDataProvider input(data, size);
  const fs::path folder = "cache";
  taichi_like::codegen::DiskCache cache(folder, 1 << 20);
  const std::string code = input.ConsumeRandomLengthString();
  cache.store("key", code);
  if (cache.find("key") != code) std::abort();

  const fs::path entry = fs::directory_iterator(folder)->path();
  if (input.ConsumeBool()) fs::resize_file(entry, input.ConsumeIntegral<std::uint8_t>());
  std::fstream(entry, std::ios::in | std::ios::out | std::ios::binary)
          .seekp(input.ConsumeIntegral<std::uint8_t>())
      << input.ConsumeRandomLengthString();
  if (cache.find("key").value_or(code) != code) std::abort();
  return 0;
}
