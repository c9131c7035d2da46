#include "taichi_like/core/launch/gpu_log.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace taichi_like::detail {
namespace {

constexpr std::size_t kWord = sizeof(abi::Word);

}  // namespace

GpuLog::GpuLog(runtime::CudaDevice& device)
    : device_(device),
      doorbell_(device.stream()),
      header_(device.allocate(sizeof(abi::MessageLog), "the log of faults")) {
  const abi::Word bell = doorbell_.address();
  device_.copy_from_host(address() + offsetof(abi::MessageLog, doorbell), &bell, kWord);
}

abi::Word GpuLog::add_reporter(std::shared_ptr<const ir::Signature> messages, bool prints) {
  if (prints && !prints_) {
    auto room = device_.allocate(abi::kLogWords * kWord, "the log of prints");
    const abi::Word first = room->address();
    device_.copy_from_host(address() + offsetof(abi::MessageLog, prints), &first, kWord);
    prints_ = std::move(room);
  }
  if (reporters_.size() >= next_sweep_) forget_ended_reporters();
  reporters_[last_reporter_ += abi::kReporterUnit] = std::move(messages);
  return last_reporter_;
}

void GpuLog::forget_ended_reporters() {
  device_.synchronize();
  if (doorbell_.has_rung()) return;
  std::erase_if(reporters_, [](const auto& entry) { return entry.second.use_count() == 1; });
  next_sweep_ = std::max(next_sweep_, 2 * reporters_.size());
}

bool GpuLog::collect(Transcript& transcript) {
  if (!doorbell_.has_rung()) return true;
  abi::MessageLog header;
  device_.copy_to_host(&header, address(), sizeof header);
  doorbell_.reset();
  device_.fill_zero(address() + offsetof(abi::MessageLog, used), 2 * kWord);
  std::vector<abi::Word> records(std::min<std::size_t>(header.used, abi::kLogWords));
  device_.copy_to_host(records.data(), header.prints, records.size() * kWord);
  device_.fill_zero(header.prints, records.size() * kWord);

  const auto add = [&](const abi::Word* record) {
    const abi::Word number = record[0] % abi::kReporterUnit;
    const ir::Signature& signature = *reporters_.at(record[0] - number);
    transcript.add(signature, static_cast<std::uint32_t>(number - 1), record + 1);
    return 1 + signature.messages[number - 1].types.size();
  };
  for (std::size_t at = 0; at < records.size() && records[at] != 0;) at += add(&records[at]);
  if (header.failures != 0) add(header.first_failure.data());
  return header.used <= abi::kLogWords;
}

}  // namespace taichi_like::detail
