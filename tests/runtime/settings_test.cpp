#include "runtime/errors.h"
#include "taichi_like/core/settings_parser.h"
#include "tests/support/clean_environment.h"
#include "tests/support/thrown.h"

namespace taichi_like::detail {
namespace {

class SettingsTest : public testing::Test {
 protected:
  static Settings resolve(const Options& options, const Settings& settings = {}) {
    return resolve_settings(settings, options).settings;
  }

  CleanEnvironment environment;
};

TEST_F(SettingsTest, ReadsVariablesAsPeopleTypeThem) {
  const Options variables = {{"TI_ARCH", " CUDA "},
                             {"TI_DEBUG", "On"},
                             {"TI_FAST_MATH", "'false'"},
                             {"TI_DEFAULT_FP", "64"},
                             {"TI_DEFAULT_IP", "I64"},
                             {"TI_CPU_SIMD", "AVX2"},
                             {"TI_RANDOM_SEED", "-7"},
                             {"TI_PRINT_IR", ""},
                             {"TI_DEVICE_MEMORY_GB", "1.5\r"},
                             {"TI_USE_UNIFIED_MEMORY", "1"},
                             {"TI_DEVICE_MEMORY_FRACTION", "0,5"},
                             {"TI_CPU_MAX_NUM_THREADS", "+4"}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const Settings settings = resolve({});
  EXPECT_EQ(settings.arch, Arch::kCuda);
  EXPECT_TRUE(settings.debug && settings.check_out_of_bound);
  EXPECT_FALSE(settings.fast_math || settings.print_ir);
  EXPECT_EQ(settings.default_fp, Width::k64);
  EXPECT_EQ(settings.default_ip, Width::k64);
  EXPECT_EQ(settings.cpu_simd, CpuSimd::kAvx2);
  EXPECT_EQ(settings.random_seed, -7);
  EXPECT_EQ(settings.device_memory_gb, 1.5);
  EXPECT_EQ(settings.device_memory_fraction, 0.5);
  EXPECT_EQ(settings.memory_pool, PoolKind::kManaged);
  EXPECT_EQ(settings.cpu_max_num_threads, 4);
}

TEST_F(SettingsTest, TheProgramBeatsVariablesExceptForTheArch) {
  setenv("TI_ARCH", "cpu", 1);
  setenv("TI_DEBUG", "1", 1);
  setenv("TI_RANDOM_SEED", "5", 1);
  setenv("TI_USE_UNIFIED_MEMORY", "1", 1);
  const Settings settings = resolve(
      {{"arch", "cuda"}, {"debug", "False"}, {"memory_pool", "device"}}, {.random_seed = 9});
  EXPECT_EQ(settings.arch, Arch::kCpu);
  EXPECT_FALSE(settings.debug);
  EXPECT_EQ(settings.random_seed, 9);
  EXPECT_EQ(settings.memory_pool, PoolKind::kDevice);
}

TEST_F(SettingsTest, RejectsNonsenseByName) {
  const std::vector<std::pair<std::string, std::string>> bad = {{"device_memory_fraction", "0"},
                                                                {"device_memory_fraction", "1.5"},
                                                                {"device_memory_fraction", "nan"},
                                                                {"device_memory_fraction", "50%"},
                                                                {"device_memory_GB", "-1"},
                                                                {"device_memory_GB", "inf"},
                                                                {"device_memory_GB", "2GB"},
                                                                {"device_memory_GB", "1,000"},
                                                                {"device_id", "-1"},
                                                                {"device_id", "99999999999"},
                                                                {"cpu_max_num_threads", "2.5"},
                                                                {"random_seed", "many"},
                                                                {"memory_pool", "unified"},
                                                                {"default_fp", "i32"},
                                                                {"debug", "maybe"},
                                                                {"arch", "cdua"},
                                                                {"arch", ""},
                                                                {"cpu_simd", "sse"}};
  for (const auto& option : bad) {
    EXPECT_THAT(thrown<SettingError>([&] { resolve({option}); }),
                mentions(option.first + "=" + option.second, "expected"));
  }
}

TEST_F(SettingsTest, NamesTheVariableOrMemberThatIsWrong) {
  EXPECT_THAT(thrown<SettingError>([] { resolve({}, {.device_memory_fraction = 2}); }),
              mentions("device_memory_fraction=2", "at most 1"));
  setenv("TI_DEVICE_MEMORY_GB", "lots", 1);
  EXPECT_THAT(thrown<SettingError>([] { resolve({}); }),
              testing::HasSubstr("TI_DEVICE_MEMORY_GB=lots"));
}

TEST_F(SettingsTest, UnifiedMemoryIsAnotherNameForThePool) {
  EXPECT_EQ(resolve({{"use_unified_memory", "False"}}).memory_pool, PoolKind::kDevice);
  EXPECT_THAT(thrown<SettingError>(
                  [] { resolve({{"use_unified_memory", "True"}, {"memory_pool", "device"}}); }),
              mentions("memory_pool=device", "use_unified_memory=True"));
}

TEST_F(SettingsTest, IgnoresTuningOptionsAndRejectsMisspeltOnes) {
  EXPECT_NO_THROW(resolve({{"flatten_if", "True"}, {"packed", "True"}, {"log_level", "warn"}}));
  const auto message = [](const char* name) {
    return thrown<UnknownSettingError>([&] { resolve({{name, "1"}}); });
  };
  EXPECT_EQ(message("device_memory_gb"),
            "unknown option 'device_memory_gb'; did you mean 'device_memory_GB'?");
  EXPECT_EQ(message("fastmath"), "unknown option 'fastmath'; did you mean 'fast_math'?");
  EXPECT_EQ(message("colour"), "unknown option 'colour'");
}

TEST_F(SettingsTest, AListOfArchsGivesTheFirstThatExists) {
  const ResolvedSettings listed = resolve_settings({}, {{"arch", "vulkan, x64, cuda"}});
  EXPECT_EQ(listed.settings.arch, Arch::kCpu);
  EXPECT_EQ(listed.missing_backend, "");
  const ResolvedSettings missing = resolve_settings({}, {{"arch", "ti.metal,opengl"}});
  EXPECT_EQ(missing.settings.arch, Arch::kCuda);
  EXPECT_EQ(missing.missing_backend, "metal");
}

}  // namespace
}  // namespace taichi_like::detail
