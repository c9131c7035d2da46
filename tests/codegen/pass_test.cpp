// Runs the cases of passes/<pass>.ir. Each is "=== what it shows", its input, "---", and the
// output.
#include <gtest/gtest.h>

#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "codegen/autodiff/autodiff.h"
#include "codegen/driver/pass_table.h"
#include "codegen/ir/parser.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"
#include "tests/codegen/targets.h"

namespace taichi_like::codegen {
namespace {

using ir::Module;

// In the cases of autodiff, the second half of the buffers belongs to the first.
BufferPairs halves(const Module& m) {
  BufferPairs pairs(m.signature.buffers.size(), kNoBuffer);
  std::iota(pairs.begin(), pairs.begin() + (std::ssize(pairs) / 2), pairs.size() / 2);
  return pairs;
}

// For AVX2, but for the passes that only a GPU gives all their work. Every param and extent is 100.
Module run_from_table(const codegen::Pass& pass, Module module) {
  CompileOptions options{.arrays = {{.strided = true}, {.same_as = 0}},
                         .threading = {.max_private_bytes = 1 << 20},
                         .tuning = {{.lanes_shift = 1}}};
  if (pass.name == "guard_accesses") options.assumptions = {std::vector<abi::Word>(16, 100), 0};
  const auto other = gpu();
  const bool is_for_gpu = pass.name == "unroll_loops" || pass.name == "batch_loads";
  PassContext context{is_for_gpu ? other.get() : &avx2(), options};
  return pass.run(std::move(module), context);
}

// So each pass of the table must have a file of cases.
std::map<std::string, std::function<Module(const Module&)>> passes() {
  std::map<std::string, std::function<Module(const Module&)>> all{
      {"builder", [](const Module& m) { return m; }},
      {"reverse_mode", [](const Module& m) { return reverse_mode(m, halves(m)); }},
      {"forward_mode", [](const Module& m) { return forward_mode(m, halves(m)); }},
      {"expand_calls", expand_calls}};
  for (const Stage& stage : pass_table()) {
    for (const codegen::Pass& pass : stage.passes)
      all.emplace(pass.name, [&pass](const Module& m) { return run_from_table(pass, m); });
  }
  return all;
}

struct Case {
  std::string title;
  std::string input;
  std::string output;
};

std::vector<Case> read_cases(const std::string& pass) {
  std::ifstream file(std::string(PASS_CASES) + "/" + pass + ".ir");
  std::vector<Case> cases;
  bool in_output = false;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("=== ")) {
      cases.push_back({line.substr(4)});
      in_output = false;
    } else if (line == "---") {
      in_output = true;
    } else if (!line.empty()) {
      (in_output ? cases.back().output : cases.back().input) += line + "\n";
    }
  }
  return cases;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const auto& pass : passes()) names.push_back(pass.first);
  return names;
}

class Cases : public testing::TestWithParam<std::string> {};

TEST_P(Cases, GivesTheExpectedText) {
  const std::vector<Case> cases = read_cases(GetParam());
  ASSERT_FALSE(cases.empty());
  for (const Case& test : cases) {
    SCOPED_TRACE(test.title);
    const Module output = passes().at(GetParam())(ir::parse(test.input));
    ir::verify(output);
    EXPECT_EQ(ir::print(output), test.output);
  }
}

TEST_P(Cases, OutputSurvivesPrintingAndParsing) {
  for (const Case& test : read_cases(GetParam())) {
    SCOPED_TRACE(test.title);
    EXPECT_EQ(ir::print(ir::parse(test.output)), test.output);
  }
}

INSTANTIATE_TEST_SUITE_P(EachPass, Cases, testing::ValuesIn(pass_names()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace taichi_like::codegen
