// Checks at each launch that the Python values that a translation read are unchanged.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <span>
#include <vector>

#include "python/bindings/arguments.h"

namespace taichi_like::python {

// A straight-line program of reads, checks and hidden arguments. Each read fills the next register.
// It holds an object weakly whenever that is possible. Guarded by an Exclusive.
class Guards {
 public:
  Guards() = default;
  // From a list of taichi_like._frontend.guards.steps.Step.
  explicit Guards(pybind11::handle steps);

  bool empty() const { return steps_.empty(); }
  // The weak references that it holds. Once any of them is dead, the guards can never pass again.
  std::vector<pybind11::object> weak_references() const;

  // Whether every guard passes. If so, appends the hidden arguments.
  bool hold(std::span<PyObject* const> arguments, Hidden& hidden) const;
  // Maps each name in the source to whether its value is unchanged. `words` and the weak
  // references in `arrays` are what hold() gave.
  pybind11::dict compare(std::span<PyObject* const> arguments, std::span<const abi::Word> words,
                         std::span<const pybind11::object> arrays) const;

 private:
  // Must match the numbers of taichi_like._frontend.guards.steps.Op, which explains each.
  enum class Op : std::uint8_t {
    kArgument,
    kConstant,
    kNamespace,
    kEntry,
    kInherited,
    kClassEntry,
    kCell,
    kAttribute,
    kItem,
    kLength,
    kCall,
    kAbsent,  // the first check
    kIs,
    kSame,
    kType,
    kEqual,
    kForm,
    kContents,
    kParameter,
    kArray,
  };

  // A fast path that fuses a kEntry with the checks that follow it.
  enum class Shortcut : std::uint8_t { kNone, kSameObject, kFloat };

  struct Step {
    Op op;
    Shortcut shortcut = Shortcut::kNone;
    std::uint32_t input = 0;
    PyObject* operand = nullptr;  // valid while `kept`, or its weak referent, is alive
    bool is_weak = false;
    mutable Py_ssize_t number = 0;  // a position, a type or a kind; for kEntry, the key's last slot
    pybind11::object kept;
    std::vector<std::uint32_t> others;  // the inputs after the first
    pybind11::object name;

    bool is_read() const { return op < Op::kAbsent; }
    bool is_alive() const;
  };
  class Registers;

  void find_shortcuts();
  static PyObject* read(const Step& step, std::span<PyObject* const> arguments,
                        const Registers& registers);
  bool check(const Step& step, const Registers& registers, Hidden& hidden) const;

  std::vector<Step> steps_;
  std::vector<ArrayKind> kinds_;  // of the hidden ndarrays
  std::size_t register_count_ = 0;
};

// Binds what the translator needs to make guards and hidden arguments.
void bind_guards(pybind11::module_& module);

}  // namespace taichi_like::python
