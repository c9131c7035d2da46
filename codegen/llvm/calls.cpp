#include "codegen/llvm/calls.h"

#include <algorithm>
#include <set>

#include "codegen/llvm/regions.h"
#include "codegen/llvm/reports.h"

namespace taichi_like::codegen {

using namespace ir;

namespace {

constexpr int kFrameAlignment = 8;
constexpr int kLabelBytes = 4;  // the return label, at the end of a frame

bool is_scalar_value(const Module& m, Id id) {
  return m.type(id) != Type::Void && !is_ambient(m.op(id)) && !is_access(m.op(id)) &&
         m.op(id) != Op::Local;
}

bool is_recursion(const Module& m, Id site) {
  return m.op(site) == Op::Call && m.call_traits(site).overflow != kNoMessage;
}

std::uint64_t bytes_of(const Module& m, Id saved) {
  return std::uint64_t{m.op(saved) == Op::Local ? m[saved].count : 1} * byte_size(m.type(saved));
}

// The callee's values that are live across the call. Its locals are included only for a recursive
// call, since no other call re-enters the surrounding code and overwrites them.
Values live_across(const Module& m, Id call) {
  const Id function = m.callee(call);
  std::set<Id> live;
  const auto add_uses = [&](Id user, Id defined_before) {
    for (const Id value : m.operands(user)) {
      const bool is_saved =
          m.op(value) == Op::Local ? is_recursion(m, call) : is_scalar_value(m, value);
      if (function < value && value < defined_before && is_saved) live.insert(value);
    }
  };
  for (Id id = call + 1; id <= m[function].ref; ++id) {
    add_uses(id, call);
    // Skip the other branch of an enclosing `if`, which does not run after the call.
    if (m.op(id) == Op::Yield && m[id].ref < call && m.op(m[id].ref) == Op::If)
      id = m[m[id].ref].ref;
  }
  for (Id region = function + 1; region < call; ++region) {
    if (!repeats(m.op(region)) || !m.contains(region, call)) continue;
    for (Id id = region; id <= m[region].ref; ++id) add_uses(id, region);
    if (m.op(region) == Op::For) live.insert(Module::argument(region, 0));
  }
  return {live.begin(), live.end()};
}

}  // namespace

Value* Calls::top() const {
  return e_.b.CreatePtrAdd(stack_, e_.b.CreateLoad(e_.b.getInt32Ty(), used_));
}

Calls::Frame Calls::frame_of(Id site) const {
  const Module& m = e_.m;
  Frame frame;
  if (m.op(site) == Op::Call) frame.saved = live_across(m, site);
  for (const Id value : frame.saved) {
    frame.offsets.push_back(llvm::alignTo(frame.bytes, byte_size(m.type(value))));
    frame.bytes = frame.offsets.back() + bytes_of(m, value);
  }
  frame.bytes = llvm::alignTo(frame.bytes + kLabelBytes, kFrameAlignment);
  return frame;
}

// Only recursive calls check for overflow. The others need at most the largest frame of each
// height, both below a recursion and on top of it. Each function's first call needs a frame too.
void Calls::allocate_stack(Id first_function) {
  const Module& m = e_.m;
  std::map<std::uint32_t, std::uint64_t> largest;  // by height
  std::uint64_t bytes = 0;
  bool recurses = false;
  for (Id id = first_function; id < m[e_.task.task].ref; ++id) {
    if (m.op(id) == Op::Function) bytes += frame_of(id).bytes;
    recurses |= is_recursion(m, id);
    if (m.op(id) != Op::Call || is_recursion(m, id)) continue;
    std::uint64_t& most = largest[m.call_traits(id).height];
    most = std::max(most, frame_of(id).bytes);
  }
  std::uint64_t untested = 0;
  for (const auto& [height, most] : largest) untested += most;
  limit_ = recurses ? e_.capabilities.stack_bytes + untested : 0;
  llvm::IRBuilder<>& b = e_.b;
  stack_ = e_.allocate(llvm::ArrayType::get(
      b.getInt64Ty(), llvm::divideCeil(bytes + untested + limit_, kFrameAlignment)));
  used_ = e_.allocate(b.getInt32Ty(), b.getInt32(0));
}

// Pushes a frame, jumps to the function, and continues emitting at the return point.
void Calls::call(Id site, Id callee, Ids arguments) {
  llvm::IRBuilder<>& b = e_.b;
  const Module& m = e_.m;
  const Function& function = functions_.at(callee);
  const Frame frame = frame_of(site);
  const auto move_top = [&](std::uint64_t bytes) {
    Value* used = b.CreateAdd(b.CreateLoad(b.getInt32Ty(), used_),
                              b.getInt32(static_cast<std::uint32_t>(bytes)));
    b.CreateStore(used, used_);
    return used;
  };
  Value* start = top();
  Value* used = move_top(frame.bytes);
  if (is_recursion(m, site)) {
    when(b, b.CreateICmpUGT(used, b.getInt32(limit_)),
         [&] { emit_report(e_, m.call_traits(site).overflow, {}); });
  }
  const auto slot = [&](std::uint64_t offset) { return b.CreatePtrAdd(start, b.getInt64(offset)); };
  const auto copy_local = [&](Value* to, Value* from, Id local) {
    const llvm::Align align(byte_size(m.type(local)));
    b.CreateMemCpy(to, align, from, align, bytes_of(m, local));
  };
  for (std::size_t k = 0; k < frame.saved.size(); ++k) {
    const Id saved = frame.saved[k];
    Value* value = e_.scalar(saved);
    m.op(saved) == Op::Local ? copy_local(slot(frame.offsets[k]), value, saved)
                             : void(b.CreateStore(value, slot(frame.offsets[k])));
  }
  b.CreateStore(b.getInt32(site), slot(frame.bytes - kLabelBytes));
  ValueList passed;
  for (const Id argument : arguments) passed.push_back(e_.scalar(argument));
  for (std::size_t k = 0; k < passed.size(); ++k) e_.define(Module::argument(callee, k), passed[k]);
  b.CreateBr(function.entry);

  b.SetInsertPoint(new_block(b, "resumed"));
  function.returns->addCase(b.getInt32(site), b.GetInsertBlock());
  move_top(-frame.bytes);
  start = top();
  for (std::size_t k = 0; k < frame.saved.size(); ++k) {
    const Id saved = frame.saved[k];
    Value* kept = slot(frame.offsets[k]);
    m.op(saved) == Op::Local
        ? copy_local(e_.scalar(saved), kept, saved)
        : e_.define(saved, b.CreateLoad(e_.lanes.scalar_type(m.type(saved)), kept));
  }
  ValueList results;
  for (llvm::AllocaInst* result : function.results)
    results.push_back(b.CreateLoad(result->getAllocatedType(), result));
  e_.define_results(site, results);
}

void Calls::emit_call(Id id) { call(id, e_.m.callee(id), e_.m.operands(id).subspan(1)); }

void Calls::emit_function(RegionEmitter& regions, Id id) {
  llvm::IRBuilder<>& b = e_.b;
  const Module& m = e_.m;
  if (stack_ == nullptr) allocate_stack(id);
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
  e_.hooks.poll(e_, id);
  regions.emit(m.first_region(id));
  for (std::size_t k = 0; k < yielded.size(); ++k)
    b.CreateStore(e_.scalar(yielded[k]), function.results[k]);
  b.CreateBr(exit);

  b.SetInsertPoint(caller);
  call(id, id, m.operands(id));
}

}  // namespace taichi_like::codegen
