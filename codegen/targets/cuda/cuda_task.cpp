#include "codegen/targets/cuda/cuda_task.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>

#include "codegen/analysis/cooperation.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/tasks.h"
#include "codegen/targets/cuda/arithmetic.h"
#include "codegen/targets/cuda/message_log.h"
#include "codegen/targets/cuda/random_key.h"
#include "codegen/targets/cuda/reductions.h"
#include "codegen/targets/cuda/simt.h"
#include "codegen/targets/cuda/vector_atomics.h"
#include "codegen/targets/cuda/warp_stores.h"

namespace taichi_like::codegen::cuda {
namespace {

using namespace ir;

bool has_f16(const Module& m, Id task) {
  const auto inside = std::span(m.instructions).subspan(task, m[task].ref - task);
  return std::ranges::any_of(inside, [&](const Instruction& at) { return at.type == Type::F16; });
}

llvm::Function* declare(const Unit& unit, std::size_t index) {
  llvm::LLVMContext& context = unit.module.getContext();
  llvm::IRBuilder<> types(context);
  llvm::Function* function = declare_task(
      unit, index, llvm::FunctionType::get(types.getVoidTy(), {types.getPtrTy()}, false));
  const TaskLaunch& task = unit.plan.tasks[index];
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->addParamAttr(
      0, llvm::Attribute::getWithByValType(
             context, llvm::ArrayType::get(types.getInt64Ty(), unit.plan.layout.size())));
  function->addParamAttr(
      0, llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(abi::Word))));
  function->addFnAttr("nvvm.maxntid", std::to_string(task.block_size));
  // Without this, NVIDIA's assembler serialises loads to save registers.
  function->addFnAttr("nvvm.minctasm", "1");
  // LLVM would flush f16 as well, and so lose all numbers below 6e-5.
  if (unit.m.signature.fast_math && !has_f16(unit.m, task.task))
    function->addFnAttr("denormal-fp-math-f32", "preserve-sign");
  return function;
}

void emit_grid_loop(Emission& e, RegionEmitter& regions) {
  llvm::IRBuilder<>& b = e.b;
  const bool narrow = constant_trips(e.m, e.task.loop).value_or(kSmallSpan) < kSmallSpan;
  llvm::Type* type = narrow ? b.getInt32Ty() : b.getInt64Ty();
  const auto read = [&](llvm::Intrinsic::ID which) {
    return b.CreateZExt(b.CreateIntrinsic(which, {}), type);
  };
  const auto iterations_in = [&](Value* blocks) {
    Value* each = e.task.any_block ? read(llvm::Intrinsic::nvvm_read_ptx_sreg_ntid_x)
                                   : llvm::ConstantInt::get(type, e.task.block_iterations);
    return b.CreateMul(blocks, each, "", true, true);
  };
  Value* block_start = iterations_in(read(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x));
  Value* thread =
      b.CreateAdd(block_start, read(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x), "", true, true);
  Value* trips = b.CreateTrunc(extent_of(e, 0), type);
  const auto body = [&](Value* mask) {
    e.mask = mask;
    regions.emit(e.m.first_region(e.task.loop));
    return ValueList{};
  };
  const auto known = constant_trips(e.m, e.task.loop);
  const auto iteration = [&](Value* number) {
    // A thread's next iteration must not overwrite shared arrays that others still read.
    if (e.task.strides && SharedLayout(e.m, e.task.task).bytes > 0) wait_for_live_threads(b);
    set_index(e, 0, number);
    if (e.lanes.width() == 1 || (known && *known % e.task.block_iterations == 0))
      return void(body(nullptr));
    Value* left = b.CreateSub(trips, number);
    Value* last_lane = llvm::ConstantInt::get(type, e.task.block_iterations - e.task.block_size);
    branch(
        b, b.CreateICmpSGT(left, last_lane), [&] { return body(nullptr); },
        [&] { return body(tail_mask(e, left)); });
  };
  if (e.task.strides) {
    count(b, thread, trips, iterations_in(read(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x)),
          iteration);
  } else {
    when(b, b.CreateICmpSLT(thread, trips), [&] { iteration(thread); });
  }
}

// Whether the load before it, if any, lies in another sector. One prefetch serves a thread's row.
bool is_first_in_sector(const Module& m, Id load) {
  constexpr std::int64_t kSectorBytes = 32;
  Id before = load - 1;
  while (before > 0 && (m.op(before) == Op::Result || is_ambient(m.op(before)))) --before;
  if (m.op(before) != Op::Load || m[before].ref != m[load].ref ||
      m.operand(before, 0) != m.operand(load, 0))
    return true;
  const std::int64_t step =
      m.integer(m.operand(load, 1)).value_or(0) - m.integer(m.operand(before, 1)).value_or(0);
  return std::abs(step) * byte_size(m.buffer(m[load].ref).type) >= kSectorBytes;
}

// Brings a later line into the L2 cache. Unlike an early load, that takes no register.
void read_ahead(Emission& e, Id load) {
  const Buffer& buffer = e.m.buffer(e.m[load].ref);
  const Access access = e.m.access(load);
  const std::int64_t displacement = e.m.integer(access.component).value_or(0);
  llvm::IRBuilder<>& b = e.b;
  Value* offset = e.scalar(access.indices.front());
  const auto number = [&](std::int64_t value) {
    return llvm::ConstantInt::getSigned(offset->getType(), value);
  };
  Value* ahead =
      b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, b.CreateAdd(offset, number(buffer.read_ahead)),
                              number(span_of(buffer) - 1 - displacement));
  b.CreateIntrinsic(llvm::Intrinsic::nvvm_prefetch_global_L2, {},
                    {Place::of(e, load).front().address_at(ahead)});
}

class CudaTask final : public TaskHooks {
 public:
  CudaTask(const Unit& unit, std::size_t index)
      : e_(unit, unit.plan.tasks[index], declare(unit, index), *this),
        reductions_(e_),
        warp_stores_(e_),
        tables_(e_) {}

  void emit() {
    emit_random_key(e_);
    RegionEmitter regions(e_);
    tables_.clear();
    emit_prologue(e_, regions);
    if (e_.task.loop != kNoId) emit_grid_loop(e_, regions);
    regions.finish();
    tables_.flush();
    e_.b.CreateRetVoid();
  }

 private:
  MemoryModel memory_model() const override {
    constexpr unsigned kGlobalAddressSpace = 1;
    // A stronger ordering would add fences.
    return {kGlobalAddressSpace, llvm::AtomicOrdering::Monotonic, "device", true};
  }

  Value* base_of(Emission& e, BufferId buffer) override { return shared_array_base(e, buffer); }

  bool intercept(Emission& e, Atomics& atomics, Id id) override {
    const Op op = e.m.op(id);
    if (op == Op::Load && e.m.buffer(e.m[id].ref).read_ahead != 0 && is_first_in_sector(e.m, id))
      read_ahead(e, id);
    if (op == Op::Simt) {
      emit_simt(e, id);
    } else if (op == Op::Atomic) {
      reductions_.emit(id, atomics, tables_);
    } else if (warp_stores_.takes(id)) {
      warp_stores_.emit(id);
    } else {
      return false;
    }
    return true;
  }

  Value* call_math(Emission& e, Op op, Type type, const ValueList& operands) override {
    return lane_by_lane(e.b, operands, [&](ValueList scalars) {
      scalars[0] = hide_constant(e.b, scalars[0]);
      Value* call = call_math_function(e.b, "__nv_" + c_name_of(op, type), scalars);
      // These are only called for very large angles, and are long.
      if (e.m.signature.fast_math && type == Type::F32 && (op == Op::Sin || op == Op::Cos))
        llvm::cast<llvm::CallInst>(call)->setIsNoInline();
      return call;
    });
  }

  Value* fast_quotient(Emission& e, Value* x, Value* y) override {
    return lane_by_lane(e.b, {x, y},
                        [&](const ValueList& v) { return emit_quotient(e.b, v[0], v[1]); });
  }

  Value* fast_sqrt(Emission& e, Value* x) override { return on_each_lane(e, x, emit_sqrt); }
  Value* fast_rsqrt(Emission& e, Value* x) override { return on_each_lane(e, x, emit_rsqrt); }
  Value* adapt_float_bits(Emission& e, Value* bits) override {
    return on_each_lane(e, bits, in_integer_register);
  }

  static Value* on_each_lane(Emission& e, Value* x, Value* (*apply)(llvm::IRBuilder<>&, Value*)) {
    return lane_by_lane(e.b, {x}, [&](const ValueList& v) { return apply(e.b, v[0]); });
  }

  bool add_as_vectors(Emission& e, Id atomic, const Place& place,
                      const ValueList& values) override {
    return cuda::add_as_vectors(e, atomic, place, values);
  }

  Value* reduce_across_threads(Emission& /*e*/, Id atomic, Value* partial) override {
    return reductions_.across_block(atomic, partial);
  }

  void post(Emission& e, std::uint32_t message, ValueList words, Value* /*lane*/) override {
    post_to_log(e, message, std::move(words));
  }

  Emission e_;
  Reductions reductions_;
  WarpStores warp_stores_;
  BlockTables tables_;
};

}  // namespace

void emit_task(const Unit& unit, std::size_t index) { CudaTask(unit, index).emit(); }

}  // namespace taichi_like::codegen::cuda
