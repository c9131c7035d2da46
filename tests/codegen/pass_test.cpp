// Runs the cases of passes/<pass>.ir. Each is "=== what it shows", its input, "---", and the
// output.
#include <gtest/gtest.h>

#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "codegen/assumptions.h"
#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/parser.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verifier.h"
#include "codegen/passes/additions.h"
#include "codegen/passes/passes.h"

namespace taichi_like::codegen {
namespace {

using ir::Module;

constexpr PassOptions kAvx2{.vector_bytes = 32, .max_private_bytes = 1 << 20};

// In the cases of autodiff, the second half of the buffers belongs to the first.
BufferPairs halves(const Module& m) {
  BufferPairs pairs(m.signature.buffers.size(), kNoBuffer);
  std::iota(pairs.begin(), pairs.begin() + (std::ssize(pairs) / 2), pairs.size() / 2);
  return pairs;
}

Module order_unassuming(const Module& m) {
  Assumptions none;
  return order_iterations(m, none);
}

// Every param and extent is 100.
Module guard_for_hundreds(const Module& m) {
  Assumptions assumptions(std::vector<abi::Word>(16, 100), 0);
  return guard_accesses(m, kAvx2, assumptions);
}

const std::map<std::string, std::function<Module(const Module&)>>& passes() {
  static const std::vector<ArrayTraits> kRepeated{{.strided = true}, {.same_as = 0}};
  static const std::map<std::string, std::function<Module(const Module&)>> kPasses{
      {"builder", [](const Module& m) { return m; }},
      {"reverse_mode", [](const Module& m) { return reverse_mode(m, halves(m)); }},
      {"forward_mode", [](const Module& m) { return forward_mode(m, halves(m)); }},
      {"drop_tangents", drop_tangents},
      {"bind_arrays", [](const Module& m) { return bind_arrays(m, kRepeated); }},
      {"check_bounds", check_bounds},
      {"lower_random", lower_random},
      {"lower_exits", lower_exits},
      {"share_locals", share_locals},
      {"promote_locals", promote_locals},
      {"check_poison", check_poison},
      {"privatise_temporaries", privatise_temporaries},
      {"find_reductions", find_reductions},
      {"order_iterations", order_unassuming},
      {"guard_accesses", guard_for_hundreds},
      {"index_private_copies", index_private_copies},
      {"select_cheap_ifs", select_cheap_ifs},
      {"drop_dead_code", drop_dead_code},
      {"unroll_loops", [](const Module& m) { return unroll_loops(m, {.gpu = true}); }},
      {"collapse_loops", collapse_loops},
      {"sink_additions", sink_additions},
      {"gather_stencils", gather_stencils},
      {"fuse_loops", fuse_loops},
      {"order_canonically", order_canonically},
      {"split_tasks", split_tasks},
      {"forward_memory", forward_memory},
      {"order_axes", order_axes},
      {"classify_atomics", [](const Module& m) { return classify_atomics(m, kAvx2); }},
      {"privatise_scatters", [](const Module& m) { return privatise_scatters(m, kAvx2); }},
      {"serialise_sums", serialise_sums},
      {"plan_lanes", [](const Module& m) { return plan_lanes(m, kAvx2); }},
      {"hold_elements", hold_elements},
      {"hoist_loads", [](const Module& m) { return hoist_loads(m, kAvx2); }},
      {"split_interiors", split_interiors},
      {"flatten_loops", flatten_loops},
      {"lower_layouts", lower_layouts},
      {"join_atomics", join_atomics},
      {"join_rows", join_rows}};
  return kPasses;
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

class Pass : public testing::TestWithParam<std::string> {};

TEST_P(Pass, GivesTheExpectedText) {
  const std::vector<Case> cases = read_cases(GetParam());
  ASSERT_FALSE(cases.empty());
  for (const Case& test : cases) {
    SCOPED_TRACE(test.title);
    const Module output = passes().at(GetParam())(ir::parse(test.input));
    ir::verify(output);
    EXPECT_EQ(ir::print(output), test.output);
  }
}

TEST_P(Pass, OutputSurvivesPrintingAndParsing) {
  for (const Case& test : read_cases(GetParam())) {
    SCOPED_TRACE(test.title);
    EXPECT_EQ(ir::print(ir::parse(test.output)), test.output);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Pass, testing::ValuesIn(pass_names()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace taichi_like::codegen
