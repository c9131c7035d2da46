// Helpers from which each target builds the function around a task's code.
#pragma once

#include "codegen/llvm/regions.h"

namespace taichi_like::codegen {

// An empty function with the task's symbol.
llvm::Function* declare_task(const Unit& unit, std::size_t index, llvm::FunctionType* type);

// Emits a serial task's code, or the code before a task's parallel loop.
void emit_prologue(Emission& e, RegionEmitter& regions);

// The length of one axis of the task's loop, as an i64.
Value* extent_of(Emission& e, std::size_t axis);
// Defines the loop's index on one axis, given lane 0's distance from that axis' lower bound.
void set_index(Emission& e, std::size_t axis, Value* distance);
// The mask of the lanes that have an iteration, when `left` iterations remain.
Value* tail_mask(Emission& e, Value* left);

}  // namespace taichi_like::codegen
