// The base class of Tape and ForwardMode. It intercepts a thread's launches and host writes, and
// tracks which memory depends on something that has a derivative.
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

// Suspends interception on this thread, for the lifetime of this object.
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

// A write from the host: to some entries of the element at `index`, or with no index, to a whole
// field.
struct HostWrite {
  const Field& field;
  std::optional<std::vector<std::int64_t>> index;
  std::uint32_t first = 0;
  std::span<const abi::Word> entries;
};

enum class Treatment : std::uint8_t {
  kDifferentiated,
  kReplaced,  // the user supplies the gradient, as with grad_replaced
  kConstant,
};

// Thread-safe: the methods lock the launch mutex.
class Differentiator : public std::enable_shared_from_this<Differentiator> {
 public:
  // Offers an operation to the open differentiators. Returns true if one performed it; otherwise
  // the caller must.
  static bool take_launch(Kernel& kernel, std::span<const abi::Word> params,
                          std::span<const ArrayView> arrays, std::span<abi::Word> results);
  static bool take_write(const HostWrite& write, const std::function<void()>& perform);
  static bool take_copy(const Field& target, const Field& source);
  // Whether a differentiator is open, so that a fill must run as a launch for it to intercept.
  static bool may_take(const Context& context);
  // The differentiator that intercepts this thread's launches in the context, or null.
  static std::shared_ptr<Differentiator> of_this_thread(Context& context);
  // Makes every open differentiator keep an object alive, such as the owner of an array.
  static void keep(Context& context, const std::shared_ptr<void>& owner);

  virtual ~Differentiator();
  Differentiator(const Differentiator&) = delete;
  Differentiator& operator=(const Differentiator&) = delete;

  // Calls `forward` without differentiating its kernels. A tape calls `backward` in place of their
  // adjoints. If `backward` is empty, what they write is constant.
  virtual void run_as_one(const std::function<void()>& forward, std::function<void()> backward) = 0;
  // Sets the treatment of later launches, and returns the previous one.
  Treatment set_treatment(Treatment treatment);
  // Records that the host computed `derived` from `source`. If that was a kernel's result with a
  // derivative, passing `derived` back to a kernel or a field is refused too.
  void note_derived(double source, double derived);
  // Whether the field's current values have a derivative.
  bool follows(const Field& field);
  // Whether a kernel has returned this value, and it depended on something with a derivative.
  bool has_derivative(double returned);
  // Stops intercepting launches.
  void stop();
  // Stops intercepting, and releases everything that it holds.
  virtual void close();

 protected:
  // The Variable for each buffer of a kernel. Null for the compiler's own buffers, and for arrays
  // except during a launch.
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
  // Starts intercepting. Throws std::invalid_argument if this thread already has a differentiator
  // open, or if this one and another thread's would clear each other's gradients.
  void open(bool clears);
  // Calls `forward` with this treatment, unless an enclosing call has already replaced the default.
  void treat(Treatment treatment, const std::function<void()>& forward);

  virtual void launch(const Call& call) = 0;
  virtual void write(Variable& variable, const HostWrite& write,
                     const std::function<void()>& perform) = 0;
  // Called when the user's derivative of an ndarray is first seen.
  virtual void meet_derivative(Field& /*derivative*/) {}

  Variable& variable_of(const Field& field);
  // Propagates `varies` from a launch's inputs to its outputs. Returns which buffers have a
  // derivative.
  std::vector<bool> follow_flow(const Call& call);
  // Records the launch's results that have a derivative, so that their reuse can be refused.
  void note_results(const Call& call, const std::vector<bool>& varies);
  // Internal derivative storage for a field, a sparse layout or a foreign array. Each starts at
  // zero.
  const std::shared_ptr<Field>& hidden_derivative(Variable& variable);
  SparseTree& hidden_layout(Variable& layout);
  ArrayView shadow_of(Variable& variable, const ArrayView& view);
  // `view`, redirected to this field's memory.
  static ArrayView view_in(const Field& field, const ArrayView& view);
  // Zeroes `count` entries of the box's single element, or the whole field if `count` is 0.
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
  std::map<runtime::Address, Variable*> foreign_;  // keyed by the end of each one's address range
  std::vector<Variable*> lent_;
  std::unordered_map<const Kernel*, Known> kernels_;
  std::map<std::shared_ptr<FieldDerivatives>, std::string> written_elsewhere_;
  std::map<double, std::string> returned_;  // returned values, and the kernel that gave each
  std::map<std::pair<const Variable*, const Variable*>, std::shared_ptr<Kernel>> copiers_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace taichi_like::detail
