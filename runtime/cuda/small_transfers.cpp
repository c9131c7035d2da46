#include "runtime/cuda/small_transfers.h"

#include <cstring>

#include "runtime/cuda/cuda_stream.h"

namespace taichi_like::runtime {
namespace {

constexpr std::size_t kUnitBytes = 4;
constexpr std::uint32_t kBlockSize = 256;
// A larger transfer takes longer than the launch that batching would save.
constexpr std::size_t kMostMovedBytes = 4 << 20;
constexpr std::size_t kStagingBytes = 16 << 10;
// Loading the kernel or pinning memory takes milliseconds, so a program must show the need first.
constexpr int kUsesBeforePreparing = 32;

// Its arguments are a target, a source, a count of 4-byte units, and a pattern of four units. With
// no source, it repeats the pattern.
constexpr const char* kMoveKernel = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry move_units(.param .align 8 .b8 arguments[40]) {
  .reg .b64 %target, %source, %offset;
  .reg .b32 %count, %unit, %block, %thread, %bit, %first, %second, %low, %high, %value;
  .reg .pred %is_past, %is_odd, %is_high, %has_source;
  ld.param.u64 %target, [arguments];
  ld.param.u64 %source, [arguments+8];
  ld.param.u32 %count, [arguments+16];
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %unit, %block, 256, %thread;
  setp.ge.u32 %is_past, %unit, %count;
  @%is_past ret;
  and.b32 %bit, %unit, 1;
  setp.ne.u32 %is_odd, %bit, 0;
  and.b32 %bit, %unit, 2;
  setp.ne.u32 %is_high, %bit, 0;
  ld.param.u32 %first, [arguments+24];
  ld.param.u32 %second, [arguments+28];
  selp.b32 %low, %second, %first, %is_odd;
  ld.param.u32 %first, [arguments+32];
  ld.param.u32 %second, [arguments+36];
  selp.b32 %high, %second, %first, %is_odd;
  selp.b32 %value, %high, %low, %is_high;
  mul.wide.u32 %offset, %unit, 4;
  setp.ne.u64 %has_source, %source, 0;
  add.u64 %source, %source, %offset;
  add.u64 %target, %target, %offset;
  @%has_source ld.global.u32 %value, [%source];
  st.global.u32 [%target], %value;
  ret;
}
)";

}  // namespace

bool SmallTransfers::move(Address target, Address source, std::size_t bytes,
                          const Pattern& pattern) {
  if (stream_->forked() || bytes > kMostMovedBytes || (target | source | bytes) % kUnitBytes != 0 ||
      !stream_->batch().is_batching()) {
    return false;
  }
  const std::size_t units = bytes / kUnitBytes;
  const std::array<abi::Word, 5> arguments{target, source, units, pattern[0], pattern[1]};
  if (stream_->others().may_see(std::span(arguments).first(2))) return false;
  std::unique_lock lock(code_mutex_);
  const bool has_run = function_.handle != nullptr;
  if (!has_run) {
    if (++moves_wanted_ != kUsesBeforePreparing) return false;
    function_ = code_.emplace(stream_, kMoveKernel, Assembly::kWhole).function("move_units");
  }
  lock.unlock();
  const auto grid = static_cast<std::uint32_t>((units + kBlockSize - 1) / kBlockSize);
  stream_->launch({function_, grid, kBlockSize, arguments}, {.may_queue = has_run});
  return true;
}

bool SmallTransfers::fill_zero(Address target, std::size_t bytes) { return move(target, 0, bytes); }

bool SmallTransfers::copy(Address target, Address source, std::size_t bytes) {
  return move(target, source, bytes);
}

bool SmallTransfers::copy_from_host(Address target, const void* source, std::size_t bytes) {
  Pattern pattern{};
  if (bytes > sizeof pattern) return false;
  std::memcpy(pattern.data(), source, bytes);
  return move(target, 0, bytes, pattern);
}

// The driver would stage the copy too, but more slowly.
bool SmallTransfers::copy_to_host(void* target, Address source, std::size_t bytes) {
  if (bytes > kStagingBytes || stream_->forked()) return false;
  const std::unique_lock lock(staging_mutex_, std::try_to_lock);
  if (!lock || (!staging_ && ++reads_ != kUsesBeforePreparing)) return false;
  if (!staging_) staging_.emplace(stream_, kStagingBytes);
  if (stream_->batch().is_empty() || !move(staging_->address(), source, bytes)) {
    stream_->queue(stream_->driver().copy_to_host, staging_->data(), source, bytes,
                   stream_->handle());
  }
  stream_->synchronize();
  std::memcpy(target, staging_->data(), bytes);
  return true;
}

}  // namespace taichi_like::runtime
