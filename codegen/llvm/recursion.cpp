#include "codegen/llvm/recursion.h"

#include <set>
#include <vector>

#include "codegen/llvm/interruptions.h"
#include "codegen/llvm/regions.h"
#include "codegen/llvm/reports.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kFrameAlignment = 8;
constexpr int kLabelBytes = 4;  // the last of a frame

bool is_scalar_value(const Module& m, Id id) {
  return m.type(id) != Type::Void && !is_ambient(m.op(id)) && !is_access(m.op(id));
}

}  // namespace

Value* Recursion::top() const {
  return e_.b.CreatePtrAdd(stack_, e_.b.CreateLoad(e_.b.getInt32Ty(), used_));
}

// The values that the called function defines before the call, and may use after it.
Values Recursion::live_across(Id call) const {
  const Module& m = e_.m;
  const Id function = m.operand(call, 0);
  std::set<Id> live;
  const auto add_uses = [&](Id begin, Id end, Id defined_before) {
    for (Id id = begin; id <= end; ++id) {
      for (const Id value : m.operands(id)) {
        if (function < value && value < defined_before && is_scalar_value(m, value))
          live.insert(value);
      }
    }
  };
  add_uses(call + 1, m[function].ref, call);
  for (Id region = function + 1; region < call; ++region) {
    if (!repeats(m.op(region)) || !m.contains(region, call)) continue;
    add_uses(region, m[region].ref, region);
    if (m.op(region) == Op::For) live.insert(Module::argument(region, 0));
  }
  return {live.begin(), live.end()};
}

// Pushes a frame, jumps to the function, and goes on where it returns to.
void Recursion::call(Id site, const Function& function, Ids arguments, Ids saved) {
  llvm::IRBuilder<>& b = e_.b;
  const bool is_first = e_.m.op(site) == Op::Function;
  std::vector<std::uint64_t> offsets;
  std::uint64_t size = 0;
  for (const Id value : saved) {
    offsets.push_back(llvm::alignTo(size, byte_size(e_.m.type(value))));
    size = offsets.back() + byte_size(e_.m.type(value));
  }
  size = llvm::alignTo(size + kLabelBytes, kFrameAlignment);
  const auto move_top = [&](std::int64_t bytes) {
    Value* used = b.CreateAdd(b.CreateLoad(b.getInt32Ty(), used_),
                              b.getInt32(static_cast<std::uint32_t>(bytes)));
    b.CreateStore(used, used_);
    return used;
  };
  Value* frame = top();
  Value* used = move_top(static_cast<std::int64_t>(size));
  if (!is_first) {
    when(b, b.CreateICmpUGT(used, b.getInt32(e_.unit.target.stack_bytes)),
         [&] { emit_report(e_, e_.m[site].ref, {}); });
  }
  const auto slot = [&](std::uint64_t offset) { return b.CreatePtrAdd(frame, b.getInt64(offset)); };
  for (std::size_t k = 0; k < saved.size(); ++k)
    b.CreateStore(e_.scalar(saved[k]), slot(offsets[k]));
  b.CreateStore(b.getInt32(site), slot(size - kLabelBytes));
  ValueList passed;
  for (const Id argument : arguments) passed.push_back(e_.scalar(argument));
  const Id callee = is_first ? site : e_.m.operand(site, 0);
  for (std::size_t k = 0; k < passed.size(); ++k) e_.define(Module::argument(callee, k), passed[k]);
  b.CreateBr(function.entry);

  b.SetInsertPoint(new_block(b, "resumed"));
  function.returns->addCase(b.getInt32(site), b.GetInsertBlock());
  move_top(-static_cast<std::int64_t>(size));
  frame = top();
  for (std::size_t k = 0; k < saved.size(); ++k) {
    e_.define(saved[k], b.CreateLoad(e_.lanes.scalar_type(e_.m.type(saved[k])), slot(offsets[k])));
  }
  ValueList results;
  for (llvm::AllocaInst* result : function.results)
    results.push_back(b.CreateLoad(result->getAllocatedType(), result));
  e_.define_results(site, results);
}

void Recursion::emit_call(Id id) {
  call(id, functions_.at(e_.m.operand(id, 0)), e_.m.operands(id).subspan(1), live_across(id));
}

void Recursion::emit_function(RegionEmitter& regions, Id id) {
  llvm::IRBuilder<>& b = e_.b;
  const Module& m = e_.m;
  if (stack_ == nullptr) {
    // First calls are not checked, so each function of the task gets room for one more frame.
    std::uint64_t bytes = e_.unit.target.stack_bytes;
    for (Id at = id; at < m[e_.task.task].ref; ++at)
      bytes += m.op(at) == Op::Function ? kFrameAlignment : 0;
    stack_ =
        e_.allocate(llvm::ArrayType::get(b.getInt64Ty(), llvm::divideCeil(bytes, kFrameAlignment)));
    used_ = e_.allocate(b.getInt32Ty(), b.getInt32(0));
  }
  for (Id value = id + 1; value < m[id].ref; ++value) {
    if (is_scalar_value(m, value)) e_.variable(value);
  }
  llvm::BasicBlock* caller = b.GetInsertBlock();
  llvm::BasicBlock* exit = new_block(b, "return");
  b.SetInsertPoint(exit);
  Value* label = b.CreateLoad(b.getInt32Ty(), b.CreatePtrAdd(top(), b.getInt64(-kLabelBytes)));
  llvm::BasicBlock* nowhere = new_block(b, "no_caller");
  llvm::IRBuilder<>(nowhere).CreateUnreachable();
  Function& function = functions_[id] = {new_block(b, "function"), b.CreateSwitch(label, nowhere)};
  const Ids yielded = m.operands(m[id].ref);
  for (const Id value : yielded)
    function.results.push_back(e_.allocate(e_.lanes.scalar_type(m.type(value))));

  b.SetInsertPoint(function.entry);
  poll_in(e_, id);
  regions.emit(m.first_region(id));
  for (std::size_t k = 0; k < yielded.size(); ++k)
    b.CreateStore(e_.scalar(yielded[k]), function.results[k]);
  b.CreateBr(exit);

  b.SetInsertPoint(caller);
  call(id, function, m.operands(id), {});
}

}  // namespace taichi_like::codegen
