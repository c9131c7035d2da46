// What a tape and forward mode share: they take a thread's launches and the host's writes, and
// follow which memory has a derivative.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>

#include "taichi_like/core/autodiff/derived_kernels.h"
#include "taichi_like/core/autodiff/foreign_copies.h"
#include "taichi_like/core/autodiff/variable.h"

namespace taichi_like::detail {

// While one lives, its thread's launches and writes go straight to the device.
class Unobserved {
 public:
  Unobserved() { ++depth; }
  ~Unobserved() { --depth; }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;

  static bool is_on() { return depth != 0; }

 private:
  static inline thread_local int depth = 0;
};

// The host's write to all of a field, or to some entries of one element.
struct HostWrite {
  const Field& field;
  std::optional<std::vector<std::int64_t>> index;
  std::uint32_t first = 0;
  std::span<const abi::Word> entries;
};

enum class Treatment : std::uint8_t {
  kDifferentiated,
  kReplaced,  // the program gives the gradient
  kConstant,
};

// Safe from any thread. The members lock the launch mutex.
class Differentiator : public std::enable_shared_from_this<Differentiator> {
 public:
  // These give false, and do nothing, if none takes the launch or the write.
  static bool take_launch(Kernel& kernel, std::span<const abi::Word> params,
                          std::span<const ArrayView> arrays, std::span<abi::Word> results);
  static bool take_write(const HostWrite& write, const std::function<void()>& perform);
  static bool take_copy(const Field& target, const Field& source);
  // Whether a fill must be a launch, so that it can be taken.
  static bool may_take(const Context& context);
  // The one that takes this thread's launches in the context, or null.
  static std::shared_ptr<Differentiator> of_this_thread(Context& context);
  // Has all that are open keep something alive, such as the owner of an array.
  static void keep(Context& context, const std::shared_ptr<void>& owner);

  virtual ~Differentiator();
  Differentiator(const Differentiator&) = delete;
  Differentiator& operator=(const Differentiator&) = delete;

  // Calls `forward`, whose kernels are not differentiated. A tape calls `backward` in their place.
  // Without that, what they write is constant.
  virtual void run_as_one(const std::function<void()>& forward, std::function<void()> backward) = 0;
  // For the launches that follow. Gives what it was.
  Treatment set_treatment(Treatment treatment);
  // Notes a number that the host has computed from a kernel's result. It may not go back in.
  void note_derived(double source, double derived);
  // Whether its values have a derivative.
  bool follows(const Field& field);
  // Whether a result that had this value has a derivative.
  bool has_derivative(double returned);
  // Takes no more launches.
  void stop();
  // The same, and lets go of what it holds.
  virtual void close();

 protected:
  // One kernel's buffers. Null for those of the compiler's own, and for arrays between launches.
  using Operands = std::vector<Variable*>;
  struct Call {
    Kernel& kernel;
    std::span<const abi::Word> params;
    std::span<const ArrayView> arrays;
    std::span<abi::Word> results;
    const codegen::Dataflow& flow;
    const Operands& operands;
    const std::vector<const ArrayView*>& views;  // by buffer
  };

  Differentiator(std::shared_ptr<Context> context, Derivative kind, std::string origin);
  // Throws std::invalid_argument if this thread has one open, or if another's would be disturbed.
  void open(bool clears);
  // Calls `forward` with launches so treated, unless they are treated as constant already.
  void treat(Treatment treatment, const std::function<void()>& forward);

  virtual void launch(const Call& call) = 0;
  virtual void write(Variable& variable, const HostWrite& write,
                     const std::function<void()>& perform) = 0;
  // For the user's derivative of an ndarray, when that is first seen.
  virtual void meet_derivative(Field& /*derivative*/) {}

  Variable& variable_of(const Field& field);
  // Marks what the launch gives a derivative, and gives the buffers that have one.
  std::vector<bool> follow_flow(const Call& call);
  // Notes the results that have a derivative.
  void note_results(const Call& call, const std::vector<bool>& varies);
  // Each is zero when it is first asked for.
  const std::shared_ptr<Field>& hidden_derivative(Variable& variable);
  SparseTree& hidden_layout(Variable& layout);
  ArrayView shadow_of(Variable& variable, const ArrayView& view);
  // The array as `view` describes it, but in this field's memory.
  static ArrayView view_in(const Field& field, const ArrayView& view);
  // Zeroes `count` entries of the one element in the box, or with no count, all of the field.
  static void zero_part(Field& derivative, const Box& box, std::uint32_t first, std::size_t count);
  static Box box_of(const HostWrite& write);
  [[noreturn]] void refuse(const std::string& cause) const;

  const std::shared_ptr<Context> context_;
  const Derivative kind_;
  const std::string origin_;
  const bool is_captured_;
  bool is_recording_ = false;
  Treatment treatment_ = Treatment::kDifferentiated;
  std::deque<Variable> variables_;
  ForeignCopies foreign_copies_;

 private:
  struct Known {
    std::shared_ptr<Kernel> kernel;
    Operands operands;
    std::vector<const ArrayView*> views;
  };

  static std::shared_ptr<Differentiator> taker(
      Context& context, const std::function<bool(Differentiator&)>& concerns);
  bool concerns(Kernel& kernel, std::span<const ArrayView> arrays);
  void take(Kernel& kernel, std::span<const abi::Word> params, std::span<const ArrayView> arrays,
            std::span<abi::Word> results);
  Known& known(Kernel& kernel);
  Variable& variable_of(const FieldBinding& binding, const ir::Buffer& layout, Shape element);
  Variable& variable_of(const std::shared_ptr<SparseTree>& tree);
  Variable& variable_of(const ir::Buffer& buffer, const ArrayView& view);
  Variable* find_foreign(ByteRange range) const;
  static bool is_host_input(const Call& call, ir::BufferId id);
  void check_foreign(const Call& call, ir::BufferId id);
  void check_returned(ir::Type type, abi::Word word, const std::string& what) const;
  void merge(Variable& kept, Variable& other);

  std::thread::id thread_ = std::this_thread::get_id();
  bool clears_ = false;
  std::unordered_map<const void*, Variable*> by_identity_;
  std::map<runtime::Address, Variable*> foreign_;  // by the end of its range
  std::vector<Variable*> lent_;
  std::unordered_map<const Kernel*, Known> kernels_;
  std::map<std::shared_ptr<FieldDerivatives>, std::string> written_elsewhere_;
  std::map<double, std::string> returned_;  // the kernel that gave each
  std::map<std::pair<const Variable*, const Variable*>, std::shared_ptr<Kernel>> copiers_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace taichi_like::detail
