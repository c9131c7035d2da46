// The parts of DLPack's binary interface, version 1, that we use.
#pragma once

#include <cstdint>

#include "codegen/ir/type.h"

namespace taichi_like::python::dlpack {

enum class DeviceKind : std::int32_t {  // NOLINT(performance-enum-size): fixed by the interface
  kCpu = 1,
  kCuda = 2,
  kPinned = 3,
  kManaged = 13,
};

struct Scalar {
  enum class Kind : std::uint8_t { kSigned = 0, kUnsigned = 1, kFloat = 2, kBool = 6 };

  Kind kind;
  std::uint8_t bits;
  std::uint16_t lanes = 1;

  bool operator==(const Scalar&) const = default;
};

struct Tensor {
  void* data;
  DeviceKind device_kind = DeviceKind::kCpu;
  std::int32_t device;
  std::int32_t axes;
  Scalar scalar;
  std::int64_t* shape;
  std::int64_t* strides;  // in scalars; null means C order
  std::uint64_t byte_offset;
};
static_assert(sizeof(Tensor) == 48);

// What a capsule holds for a consumer that does not request a version.
struct OldExport {
  static constexpr const char* kName = "dltensor";

  Tensor tensor;
  void* owner;
  void (*release)(OldExport*);
};

struct Export {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kCopied = 2;

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* owner;
  void (*release)(Export*);
  std::uint64_t flags;
  Tensor tensor;
};

// A type's `__dlpack_c_exchange_api__`. Its functions return 0, or set a Python exception.
struct Exchange {
  static constexpr const char* kName = "dlpack_exchange_api";

  std::uint32_t major;
  std::uint32_t minor;
  const void* older;
  const void* allocate;
  const void* export_owned;
  const void* import_owned;
  int (*describe)(void* object, Tensor* tensor);  // may be null
  int (*current_stream)(DeviceKind kind, std::int32_t device, void** stream);
};

inline Scalar scalar_of(ir::Type type) {
  using enum Scalar::Kind;
  const auto bits = static_cast<std::uint8_t>(8 * ir::byte_size(type));
  if (type == ir::Type::U1) return {kBool, bits};
  if (ir::is_float(type)) return {kFloat, bits};
  return {type < ir::Type::U8 ? kSigned : kUnsigned, bits};
}

// Void if kernels have no such type.
inline ir::Type type_of(Scalar scalar) {
  for (int code = static_cast<int>(ir::Type::F64); code >= static_cast<int>(ir::Type::U1); --code) {
    if (scalar_of(static_cast<ir::Type>(code)) == scalar) return static_cast<ir::Type>(code);
  }
  return ir::Type::Void;
}

}  // namespace taichi_like::python::dlpack
