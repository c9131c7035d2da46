// A stand-in for libnvidia-ml.so.1: a hot card that is held back by its power limit.
#include <cstring>

extern "C" {
#pragma GCC visibility push(default)

int nvmlInit_v2() { return 0; }

int nvmlShutdown() { return 0; }

int nvmlSystemGetDriverVersion(char* version, unsigned length) {
  std::strncpy(version, "580.0.1", length);
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, const void** device) {
  *device = id;
  return std::strcmp(id, "0000:01:00.0") == 0 ? 0 : 6;
}

int nvmlDeviceGetEnforcedPowerLimit(void* /*device*/, unsigned* milliwatts) {
  *milliwatts = 250000;
  return 0;
}

int nvmlDeviceGetPowerUsage(void* /*device*/, unsigned* /*milliwatts*/) {
  return 3;  // not supported, as on many laptops
}

int nvmlDeviceGetTemperature(void* /*device*/, int /*sensor*/, unsigned* celsius) {
  *celsius = 83;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* reasons) {
  *reasons = 0x4 | 0x1;
  return 0;
}

#pragma GCC visibility pop
}
