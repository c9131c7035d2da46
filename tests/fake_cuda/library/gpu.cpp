#include "tests/fake_cuda/library/gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

namespace fake_cuda {
namespace {

constexpr Address kDeviceOnly = Address{1} << 62;  // makes the host fault if it uses the address

std::mutex& state_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void configure(Gpu& state, const std::string& name, const std::string& value) {
  if (name == "fail") {
    const std::size_t colon = value.find(':');
    state.failing[value.substr(0, colon)] = std::stoi(value.substr(colon + 1));
  } else if (name == "emulate") {
    state.emulates = true;
    state.attributes[kComputeMajor] = std::stoi(value) / 10;
    state.attributes[kComputeMinor] = std::stoi(value) % 10;
    state.attributes[kMultiprocessors] = 1;
  } else if (name == "faulting_kernel") {
    state.faulting_kernel = value;
  } else if (name == "driver_version") {
    state.driver_version = std::stoi(value);
  } else if (name == "device_count") {
    state.device_count = std::stoi(value);
  } else if (name == "sliced") {
    state.is_sliced = value == "1";
  } else if (name == "foreign_mib") {
    state.foreign_bytes = std::stoul(value) * kMiB;
  } else {
    state.attributes[std::stoi(name)] = std::stoi(value);
  }
}

}  // namespace

std::size_t Gpu::bytes_of(Memory::Kind kind) const {
  std::size_t bytes = 0;
  for (const auto& [address, block] : memory) bytes += block.kind == kind ? block.bytes : 0;
  return bytes;
}

std::size_t Gpu::free_bytes() const {
  std::size_t used = foreign_bytes + pool_reserved_bytes;
  for (const auto& [address, block] : memory) used += block.resident ? block.bytes : 0;
  return total_bytes - std::min(used, total_bytes);
}

std::size_t Gpu::count_calls(const std::string& symbol) const {
  return std::ranges::count(calls, symbol);
}

Gpu& gpu() {
  static Gpu* const state = [] {  // never destroyed: programs call the driver while they exit
    auto* fresh = new Gpu{.abort_on_misuse = true};
    const char* text = std::getenv("FAKE_CUDA");
    std::istringstream settings(text ? text : "");
    for (std::string setting; settings >> setting;) {
      const std::size_t equals = setting.find('=');
      configure(*fresh, setting.substr(0, equals), setting.substr(equals + 1));
    }
    return fresh;
  }();
  return *state;
}

ContextStack& context_stack() {
  thread_local ContextStack stack;
  return stack;
}

Call::Call(const char* symbol, Needs needs)
    : lock_(state_mutex()), symbol_(symbol), result_(decide(needs)) {}

int Call::decide(Needs needs) const {
  Gpu& state = gpu();
  const bool chosen = std::ssize(state.calls) == state.failing_call;
  if (!state.emulates) state.calls.push_back(symbol_);
  if (state.initialized_by != 0 && state.initialized_by != getpid()) {
    return misuse("called in a forked child", 3);
  }
  if (needs != Needs::kNothing && state.initialized_by == 0) return misuse("before cuInit", 3);
  if (needs == Needs::kContext) {
    if (context_stack().top() != primary_context() || state.context_references == 0) {
      return misuse("the primary context is not current", 201);
    }
    if (state.fault != 0) return state.fault;
  }
  if (chosen) {
    if (state.failing_result == 700) state.fault = 700;
    return state.failing_result;
  }
  const auto failing = state.failing.find(symbol_);
  return failing == state.failing.end() ? 0 : failing->second;
}

int Call::misuse(const std::string& what, int code) const {
  gpu().misuses.push_back(symbol_ + ": " + what);
  if (gpu().abort_on_misuse) {
    std::fprintf(stderr, "fake libcuda: %s\n", gpu().misuses.back().c_str());
    std::abort();
  }
  return code;
}

void* new_handle() {
  static std::uintptr_t handles = 0x1000;
  return std::bit_cast<void*>(++handles);
}

void* primary_context() { return &gpu(); }

Address map_memory(Memory::Kind kind, std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) std::abort();
  std::memset(pages, 0xab, std::min(bytes, kMiB));
  const Address address =
      std::bit_cast<Address>(pages) |
      (kind == Memory::Kind::kManaged || kind == Memory::Kind::kHost ? 0 : kDeviceOnly);
  gpu().memory[address] = {kind, bytes, kind == Memory::Kind::kPlain};
  return address;
}

bool unmap_memory(Address address) {
  const auto found = gpu().memory.find(address);
  if (found == gpu().memory.end()) return false;
  munmap(resolve(address, 0), found->second.bytes);
  gpu().memory.erase(found);
  return true;
}

std::byte* resolve(Address address, std::size_t bytes) {
  auto found = gpu().memory.upper_bound(address);
  if (found == gpu().memory.begin()) return nullptr;
  --found;
  if (address + bytes > found->first + found->second.bytes) return nullptr;
  return std::bit_cast<std::byte*>(address & ~kDeviceOnly);
}

std::size_t pool_bytes_for(std::size_t bytes) {
  constexpr std::size_t kGranule = 32 * kMiB;
  return (bytes + kGranule - 1) / kGranule * kGranule;
}

void trim_pool() {
  gpu().pool_reserved_bytes = pool_bytes_for(gpu().bytes_of(Memory::Kind::kPooled));
}

}  // namespace fake_cuda
