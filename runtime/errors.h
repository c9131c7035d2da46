// The exceptions that devices, memory and settings raise.
#pragma once

#include <stdexcept>

namespace taichi_like {

// The base of the exceptions below. Each message gives the cause and, if there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A setting has an invalid value. ValueError in Python.
class SettingError : public Error {
 public:
  using Error::Error;
};

// The arch that was asked for cannot run here.
class ArchUnavailableError : public Error {
 public:
  using Error::Error;
};

// An allocation does not fit. Existing data is intact and the program can go on.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

// The device refused a call, and is still usable.
class DeviceError : public Error {
 public:
  using Error::Error;
};

// This process can no longer use the GPU: a kernel faulted, or it is a forked child.
class DeviceLostError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// Something cannot be part of a capture, or a capture cannot be replayed.
class CaptureError : public Error {
 public:
  using Error::Error;
};

// These are internal, because only Python names settings by strings, and closes contexts.
namespace detail {

// A setting's name is not known. KeyError in Python.
class UnknownSettingError : public SettingError {
 public:
  using SettingError::SettingError;
};

// Something made in a context was used after that context was closed.
class ContextClosedError : public Error {
 public:
  using Error::Error;
};

}  // namespace detail
}  // namespace taichi_like
