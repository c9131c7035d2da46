// Helpers for a GPU block's shared memory and barrier.
#pragma once

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

using abi::kWarpSize;
inline constexpr unsigned kSharedAddressSpace = 3;

// Declares an uninitialised array in shared memory.
inline Value* shared_array(Emission& e, llvm::Type* scalar, std::uint64_t length) {
  auto* type = llvm::ArrayType::get(scalar, length);
  return new llvm::GlobalVariable(e.unit.module, type, false, llvm::GlobalValue::InternalLinkage,
                                  llvm::UndefValue::get(type), "shared", nullptr,
                                  llvm::GlobalValue::NotThreadLocal, kSharedAddressSpace);
}

inline Value* thread_in_block(llvm::IRBuilder<>& b) {
  return b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
}

// A barrier that every thread of the block must reach.
inline void wait_for_block(llvm::IRBuilder<>& b) {
  b.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {}, {b.getInt32(0)});
}

}  // namespace taichi_like::codegen::cuda
