#include "runtime/cuda/result.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "runtime/errors.h"

namespace taichi_like::runtime::cuda {
namespace {

struct KnownResult {
  Result code;
  const char* name;
  const char* meaning;
  bool sticky = false;
};

constexpr auto kKnownResults = std::to_array<KnownResult>({
    {1, "INVALID_VALUE", "an address, size or launch shape is out of range"},
    {2, "OUT_OF_MEMORY", "the GPU is full; see what holds its memory with nvidia-smi"},
    {3, "NOT_INITIALIZED",
     "the driver did not start; in a forked child, use the 'spawn' start method instead"},
    {4, "DEINITIALIZED", "the driver is shutting down"},
    {34, "STUB_LIBRARY",
     "this is the toolkit's stub, not a driver; take its folder off LD_LIBRARY_PATH"},
    {46, "DEVICE_UNAVAILABLE", "the GPU is busy in exclusive mode, or in prohibited mode"},
    {100, "NO_DEVICE", "no GPU is visible; check CUDA_VISIBLE_DEVICES and nvidia-smi"},
    {101, "INVALID_DEVICE", "the GPU does not support this call"},
    {200, "INVALID_IMAGE", "the driver does not recognise the code"},
    {201, "INVALID_CONTEXT", "the CUDA context is gone; another library may have reset it"},
    {209, "NO_BINARY_FOR_GPU", "the code was made for another GPU"},
    {214, "ECC_UNCORRECTABLE", "the GPU's memory is faulty", true},
    {218, "INVALID_PTX", "the driver could not compile the PTX"},
    {221, "JIT_COMPILER_NOT_FOUND", "libnvidia-ptxjitcompiler is missing; reinstall the driver"},
    {222, "UNSUPPORTED_PTX_VERSION", "the driver is too old for the PTX; update it"},
    {223, "JIT_COMPILATION_DISABLED", "PTX compilation is off; unset CUDA_DISABLE_JIT"},
    {226, "CONTAINED", "the GPU contained a memory or hardware error", true},
    {304, "OPERATING_SYSTEM", "a system call failed; check access to /dev/nvidia*"},
    {400, "INVALID_HANDLE", "the object is gone; another library may have reset the context"},
    {500, "NOT_FOUND", "there is nothing of that name"},
    {700, "ILLEGAL_ADDRESS", "a kernel used an invalid address, often an index out of range", true},
    {701, "LAUNCH_OUT_OF_RESOURCES", "the block needs too many registers; lower block_dim"},
    {702, "LAUNCH_TIMEOUT", "the display's watchdog stopped a long kernel", true},
    {709, "CONTEXT_IS_DESTROYED", "another library reset the CUDA context", true},
    {710, "ASSERT", "an assertion failed on the GPU", true},
    {714, "HARDWARE_STACK_ERROR", "a kernel overflowed its stack", true},
    {715, "ILLEGAL_INSTRUCTION", "a kernel ran an illegal instruction", true},
    {716, "MISALIGNED_ADDRESS", "a kernel used a misaligned address", true},
    {717, "INVALID_ADDRESS_SPACE", "a kernel used the wrong kind of memory", true},
    {718, "INVALID_PC", "a kernel jumped to an invalid address", true},
    {719, "LAUNCH_FAILED", "a kernel raised an exception on the GPU", true},
    {721, "TENSOR_MEMORY_LEAK", "a kernel ended without freeing tensor memory", true},
    {801, "NOT_SUPPORTED", "this system does not support the call"},
    {802, "SYSTEM_NOT_READY", "a service that the GPU needs, such as the fabric manager, is down"},
    {803, "SYSTEM_DRIVER_MISMATCH",
     "the driver library and the kernel module differ; reboot after a driver update"},
    {804, "COMPAT_NOT_SUPPORTED_ON_DEVICE",
     "this GPU cannot use the forward-compatibility driver; take cuda-compat off LD_LIBRARY_PATH"},
    {810, "MPS_CLIENT_TERMINATED", "the MPS server ended this client", true},
    {911, "EXTERNAL_DEVICE", "a device outside the GPU reported an error", true},
    {999, "UNKNOWN", "the driver gave no reason; check nvidia-smi and dmesg"},
});

const KnownResult* find(Result result) {
  const auto* known = std::ranges::find(kKnownResults, result, &KnownResult::code);
  return known == kKnownResults.end() ? nullptr : known;
}

}  // namespace

bool is_sticky(Result result) {
  const KnownResult* known = find(result);
  return known && known->sticky;
}

std::string describe(Result result) {
  const KnownResult* known = find(result);
  return known ? fmt::format("CUDA_ERROR_{} ({}): {}", known->name, result, known->meaning)
               : fmt::format("CUDA error {}", result);
}

void throw_failure(const char* symbol, Result result) {
  const std::string message = fmt::format("{} failed with {}", symbol, describe(result));
  if (result == kOutOfMemory) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

}  // namespace taichi_like::runtime::cuda
