// The exceptions that devices, memory and settings raise.
#pragma once

#include <stdexcept>

namespace taichi_like {

// The base of the exceptions below. Each message gives the cause and, if there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A setting has a value that makes no sense. ValueError in Python.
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

// The GPU is gone for the rest of this process: a kernel faulted, or this is a forked child.
class DeviceLostError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// Something cannot be part of a capture, or a capture cannot be replayed.
class CaptureError : public Error {
 public:
  using Error::Error;
};

// Only Python names settings by text, and closes contexts.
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
