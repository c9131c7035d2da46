// The driver's status codes. We keep our own table because a stub driver cannot name them.
#pragma once

#include <string>

namespace taichi_like::runtime::cuda {

// CUresult.
using Result = int;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotInitialized = 3;
inline constexpr Result kNoDevice = 100;
inline constexpr Result kNotReady = 600;

// Whether the context is unusable from this result on.
bool is_sticky(Result result);

// "CUDA_ERROR_NO_DEVICE (100): " and what that means for the user.
std::string describe(Result result);

// Throws OutOfMemoryError or DeviceError for a call that failed.
[[noreturn]] void throw_failure(const char* symbol, Result result);

}  // namespace taichi_like::runtime::cuda
