#include "runtime/cuda/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "runtime/cuda/cuda_device.h"
#include "runtime/errors.h"
#include "runtime/fork.h"

namespace taichi_like::runtime {
namespace {

using cuda::Attribute;

constexpr int kOldestDriver = 11000;
constexpr int kOldestDriverWithPools = 11020;
constexpr int kOldestComputeCapability = 50;

// Stores its second argument at the address in its first.
constexpr const char* kProbeKernel = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry probe(.param .align 8 .b8 arguments[16]) {
  .reg .b64 %target, %value;
  ld.param.u64 %target, [arguments];
  ld.param.u64 %value, [arguments+8];
  st.global.u64 [%target], %value;
  ret;
}
)";

// Frees a trial allocation however the trial ends.
struct TrialMemory {
  ~TrialMemory() {
    if (address != 0) stream.attempt(stream.driver().free, address);
  }

  CudaStream& stream;
  Address address = 0;
};

// The fork generation in which cuInit succeeded. It is global because the driver's state is.
std::atomic<std::int64_t> driver_generation = -1;

// Checks the driver's version and returns the CUdevice.
int select_device(const cuda::Driver& driver, DeviceInfo& info) {
  cuda::call(driver.driver_version, &info.driver_version);
  if (info.driver_version < kOldestDriver) {
    throw DeviceError(fmt::format("the driver is for CUDA {}.{}; install one for 11.0 or newer",
                                  info.driver_version / 1000, info.driver_version % 1000 / 10));
  }
  info.ptx_version = newest_ptx_version(info.driver_version);

  cuda::call(driver.device_count, &info.device_count);
  if (info.device_count <= 0) throw DeviceError(cuda::describe(cuda::kNoDevice));
  if (info.device_id >= info.device_count) {
    throw SettingError(
        fmt::format("device_id (or TI_DEVICE_ID) is {}, but the last visible GPU is number {}; see "
                    "CUDA_VISIBLE_DEVICES",
                    info.device_id, info.device_count - 1));
  }
  int device = 0;
  cuda::call(driver.device_get, &device, info.device_id);
  return device;
}

void read_properties(const cuda::Driver& driver, int device, DeviceInfo& info) {
  const auto text = [&](const cuda::Function<char*, int, int>& function) {
    std::array<char, 256> buffer{};
    cuda::call(function, buffer.data(), static_cast<int>(buffer.size()) - 1, device);
    return std::string(buffer.data());
  };
  const auto number = [&](Attribute attribute) {
    int value = 0;
    cuda::call(driver.device_attribute, &value, attribute, device);
    return value;
  };
  info.name = text(driver.device_name);
  info.pci_bus_id = text(driver.device_pci_bus_id);
  info.compute_capability = 10 * number(Attribute::kComputeMajor);
  info.compute_capability += number(Attribute::kComputeMinor);
  info.multiprocessors = number(Attribute::kMultiprocessors);
  info.max_threads_per_multiprocessor = number(Attribute::kMaxThreadsPerMultiprocessor);
  info.max_threads_per_block = number(Attribute::kMaxThreadsPerBlock);
  info.max_shared_bytes_per_block = number(Attribute::kMaxSharedBytesPerBlock);
  info.max_shared_bytes_on_request = number(Attribute::kMaxSharedBytesOnRequest);
  info.unified_addressing = number(Attribute::kUnifiedAddressing) != 0;
  info.managed_memory = number(Attribute::kManagedMemory) != 0;
  info.concurrent_managed_access = number(Attribute::kConcurrentManagedAccess) != 0;
  info.integrated = number(Attribute::kIntegrated) != 0;
  info.host_page_tables = number(Attribute::kHostPageTables) != 0;
  info.memory_pools = driver.has_pools && info.driver_version >= kOldestDriverWithPools &&
                      number(Attribute::kMemoryPools) != 0;

  if (info.compute_capability < kOldestComputeCapability) {
    throw DeviceError(
        fmt::format("{} has compute capability {}.{}, and 5.0 is the oldest supported", info.name,
                    info.compute_capability / 10, info.compute_capability % 10));
  }
}

void run_trial_kernel(const std::shared_ptr<CudaStream>& stream) {
  constexpr abi::Word kExpected = 0x0123456789abcdef;
  const cuda::Driver& driver = stream->driver();
  const CudaModule module(stream, kProbeKernel, Assembly::kWhole);
  TrialMemory memory{*stream};
  stream->call(driver.allocate, &memory.address, sizeof(abi::Word));
  stream->call(driver.fill, memory.address, 0, sizeof(abi::Word), stream->handle());
  stream->launch({module.function("probe"), 1, 1, std::array{memory.address, kExpected}},
                 {"probe"});
  abi::Word result = 0;
  stream->call(driver.copy_to_host, &result, memory.address, sizeof result, stream->handle());
  stream->synchronize();
  if (result != kExpected) throw DeviceError("a trial kernel ran, but gave a wrong result");
}

// Some drivers report concurrent managed access and then refuse the advice that it promises.
bool advice_works(CudaStream& stream) {
  constexpr std::size_t kTrialBytes = 4096;
  const cuda::Driver& driver = stream.driver();
  TrialMemory memory{stream};
  return stream.attempt(driver.allocate_managed, &memory.address, kTrialBytes,
                        cuda::kAttachGlobal) == cuda::kSuccess &&
         stream.attempt(driver.advise, memory.address, kTrialBytes,
                        cuda::Advice::kSetPreferredLocation, stream.device()) == cuda::kSuccess;
}

[[noreturn]] void throw_unavailable(const Error& cause, const std::string& driver_path) {
  const std::string_view message = cause.what();
  const std::string_view first_line = message.substr(0, message.find('\n'));
  throw ArchUnavailableError(driver_path.empty()
                                 ? std::string(first_line)
                                 : fmt::format("{} [driver {}]", first_line, driver_path));
}

}  // namespace

int newest_ptx_version(int driver_version) {
  const int minor = driver_version % 1000 / 10;
  if (driver_version >= 13000) return 90;
  if (driver_version >= 12000) return 80 + (minor <= 5 ? minor : minor - 1);
  return 70 + std::min(minor, 8);
}

ProbedGpu probe_gpu(int device_id) {
  if (driver_generation >= 0 && driver_generation != fork_generation()) throw_forked_child();

  DeviceInfo info{.arch = Arch::kCuda, .device_id = device_id};
  try {
    const cuda::Driver driver;
    info.driver_path = driver.path;
    cuda::call(driver.init, 0);
    driver_generation = fork_generation();
    const int device = select_device(driver, info);
    read_properties(driver, device, info);

    auto stream = std::make_shared<CudaStream>(driver, device);
    run_trial_kernel(stream);
    // Without concurrent access, the host touching any managed memory can be a bus error.
    info.memory_advice =
        info.managed_memory && info.concurrent_managed_access && advice_works(*stream);
    stream->call(driver.memory_info, &info.free_bytes, &info.total_bytes);
    return {std::move(stream), info};
  } catch (const SettingError&) {
    throw;
  } catch (const Error& cause) {
    throw_unavailable(cause, info.driver_path);
  }
}

}  // namespace taichi_like::runtime
