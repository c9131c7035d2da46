// What the threads of one GPU block have in common: shared memory and a barrier.
#pragma once

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/emission.h"

namespace taichi_like::codegen::cuda {

using abi::kWarpSize;
inline constexpr unsigned kSharedAddressSpace = 3;

// Its contents start undefined.
inline Value* shared_array(Emission& e, llvm::Type* scalar, std::uint64_t length) {
  auto* type = llvm::ArrayType::get(scalar, length);
  return new llvm::GlobalVariable(e.unit.module, type, false, llvm::GlobalValue::InternalLinkage,
                                  llvm::UndefValue::get(type), "shared", nullptr,
                                  llvm::GlobalValue::NotThreadLocal, kSharedAddressSpace);
}

inline Value* thread_in_block(llvm::IRBuilder<>& b) {
  return b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
}

// Every thread of the block must get here.
inline void wait_for_block(llvm::IRBuilder<>& b) {
  b.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {}, {b.getInt32(0)});
}

}  // namespace taichi_like::codegen::cuda
