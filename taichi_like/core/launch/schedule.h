// Runs a kernel that has been cut into segments: some repeat while a flag is set, and some may
// overlap. The host runs the loops, until a GPU can take the whole launch as one graph.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/cuda_graph.h"
#include "taichi_like/core/field.h"
#include "taichi_like/core/interruption.h"

namespace taichi_like::detail {

// What lies between two segments. Sections that follow each other directly may overlap.
enum class Mark : std::uint8_t { kLoop, kLoopEnd, kSection, kSectionEnd, kJoin };

class Schedule {
 public:
  // `module` stores to `marker`, which is bound to `flag`, once for each mark. At the end of a loop
  // it stores whether to repeat.
  Schedule(const ir::Module& module, std::vector<FieldBinding> fields, std::span<const Mark> marks,
           ir::BufferId marker, std::shared_ptr<Field> flag);

  // As for a Kernel.
  void launch(std::span<const abi::Word> params, std::span<const ArrayView> arrays,
              std::span<abi::Word> results);
  void compile(std::span<const abi::Word> params, std::span<const ArrayView> arrays) const;
  Inspection inspect(std::span<const ArrayView> arrays) const;
  bool has_loops() const { return has_loops_; }

 private:
  using Kind = runtime::GraphPart::Kind;
  struct Part {
    Kind kind = Kind::kSequence;
    std::shared_ptr<Kernel> segment;  // if it has no parts
    std::vector<Part> parts;
  };
  struct Arguments {
    std::span<const abi::Word> params;
    std::span<const ArrayView> arrays;
  };
  // A graph holds its arguments, so it is built only once the same ones come a second time.
  struct Graph {
    std::vector<abi::Word> key;
    std::unique_ptr<runtime::CudaGraph> executable;
    std::vector<std::shared_ptr<runtime::Allocation>> scratch;
  };

  void run_on_host(const Part& part, Arguments given, std::span<abi::Word> results,
                   InterruptionWatch& watch) const;
  bool run_as_graph(Arguments given);
  bool outline(const Part& part, Arguments given, runtime::GraphPart& made, Graph& graph);

  std::shared_ptr<Field> flag_;
  std::vector<std::shared_ptr<Kernel>> segments_;
  Part whole_;
  bool has_loops_ = false;
  bool may_be_graph_ = false;
  std::list<Graph> graphs_;  // the most recently used first; under the launch mutex
};

}  // namespace taichi_like::detail
