// Reverse mode over launches and the host's writes. docs/autodiff.md says how it works.
#pragma once

#include <deque>
#include <optional>

#include "taichi_like/core/autodiff/differentiator.h"
#include "taichi_like/core/autodiff/images.h"
#include "taichi_like/core/stored_launch.h"

namespace taichi_like::detail {

class Tape final : public Differentiator {
 public:
  struct Options {
    bool clears_gradients = true;
    std::optional<std::size_t> budget_bytes;  // for overwritten values
  };
  struct Statistics {
    std::size_t peak_bytes = 0;       // of overwritten values
    std::int64_t repeated_steps = 0;  // that ran again
  };

  // It takes this thread's launches until stop(), after which the caller sets the loss's gradient.
  // `origin` is the user's "file:line".
  static std::shared_ptr<Tape> begin(std::shared_ptr<Context> context, std::string origin,
                                     Options options);
  Tape(std::shared_ptr<Context> context, std::string origin, Options options);

  // From now on, another thread's launch that writes the field is a step of this tape.
  void include(const Field& field);
  void run_as_one(const std::function<void()>& forward, std::function<void()> backward) override;
  // Runs the adjoints from the last to the first, and calls `poll`, which may throw, now and then.
  // However it ends, the fields hold what the last step left.
  void run_backwards(const std::function<void()>& poll = {});
  void close() override;
  Statistics statistics() const { return statistics_; }

 private:
  // A kernel, differentiated in one way.
  struct Use {
    Operands operands;  // without the arrays
    Recipe recipe;
    std::vector<int> aliases;
    Treatment treatment;
    const codegen::Effects* effects;
    // Made by the backward pass, by the arrays that are paired then and by whether it takes a log.
    std::map<std::pair<std::vector<bool>, bool>, Derived> adjoints;
  };
  struct Argument {
    ir::BufferId buffer;
    Variable* variable;
    bool is_constant;
    std::optional<ArrayView> gradient;
    // Of another library's array, where the backward pass needs them.
    std::shared_ptr<const ForeignCopy> before;
    std::shared_ptr<const ForeignCopy> after;
  };
  // A box whose old contents an adjoint needs, or a second run of the steps before.
  struct Overwrite {
    Variable* unit;
    Box box;
    bool is_for_adjoint;
    bool is_for_own_adjoint = false;
  };
  struct Step {
    StoredLaunch launch;  // with no kernel, for the host's write or a replaced gradient
    Use* use = nullptr;
    abi::Word random_key = 0;
    std::vector<Argument> arguments;
    bool is_logged = false;
    bool is_repeatable = true;  // else `outputs` stand in for a second run
    std::vector<Overwrite> overwrites;
    std::vector<Image> undo;    // one for each overwrite that is for an adjoint, or none
    std::vector<Image> inputs;  // that another library may change through a view
    std::vector<Image> outputs;
    std::function<void()> backward;
    bool is_replaced = false;  // `backward` is the program's
  };
  // A run of steps whose overwritten values were not kept.
  struct Segment {
    std::size_t first;
    Checkpoint checkpoint;
  };
  // The box of each region of a launch.
  class Boxes;

  // Recording.
  void launch(const Call& given) override;
  void write(Variable& variable, const HostWrite& write,
             const std::function<void()>& perform) override;
  void meet_derivative(Field& derivative) override;
  Use& use_for(const Call& call, const std::vector<bool>& varies);
  std::vector<const Variable*> find_early_reads(const Call& call, const Boxes& boxes,
                                                Step& step) const;
  void mark_reads(const Call& call, const Boxes& boxes, Step& step,
                  const std::vector<const Variable*>& early, bool marks_early);
  void note_write(Step& step, Variable& variable, BoxView box, const codegen::Region& how,
                  bool is_early);
  void keep_input(Step& step, Variable& variable, BoxView box);
  void copy_foreign(const Call& call, const Boxes& boxes, Step& step,
                    const std::vector<const Variable*>& early, bool is_before);
  void save_overwrites(Step& step);
  void save_outputs(Step& step);
  void end_step();
  static void note_change(Variable& unit, BoxView box);
  Image take_image(Variable& unit, const Box& box);
  std::size_t budget() const;

  // Going backwards.
  void find_useful();
  void check_gradients_read() const;
  void move_sparse_gradients(bool to_hidden);
  std::shared_ptr<Field> gradient_of(Variable& variable);
  bool is_paired(const Step& step, ir::BufferId id) const;
  const Derived* adjoint_of(const Step& step);
  std::vector<ArrayView> inputs_of(const Step& step, std::vector<ForeignCopy>& scratch);
  ArrayView write_log(const Step& step, const Derived& adjoint, std::vector<ArrayView>& arrays,
                      std::vector<ForeignCopy>& scratch);
  static void undo(const Step& step, bool own, bool others);
  void run_adjoint(const Step& step, const Derived& adjoint);
  void reverse(Step& step);
  void repeat(const Step& step);
  Checkpoint checkpoint_for(std::size_t first, std::size_t end);
  void reverse_with_images(std::size_t first, std::size_t end);
  void reverse_from(const Checkpoint& start, std::size_t first, std::size_t end);
  void reverse_all();

  const Options options_;
  std::shared_ptr<Stash> stash_;
  std::size_t free_bytes_ = 0;   // when it began
  std::size_t state_bytes_ = 0;  // of all that has been overwritten, once each
  std::deque<Step> steps_;
  std::unordered_map<const Kernel*, std::deque<Use>> uses_;
  std::unordered_map<const Variable*, Image> last_inputs_;
  std::vector<std::pair<Variable*, Box>>
      replaced_boxes_;      // of the open step with a gradient of its own
  std::size_t stride_ = 0;  // the steps of a segment; 0 while every step keeps its own values
  std::size_t undo_bytes_ = 0;
  std::vector<Segment> segments_;
  std::vector<codegen::Interval> terms_;
  std::shared_ptr<runtime::Allocation> log_;
  std::string failure_;  // the kernel whose launch threw
  std::function<void()> poll_;
  std::size_t fixed_bytes_ = 0;
  std::size_t depth_ = 0;  // the checkpoints that the backward pass has added
  Statistics statistics_;
};

}  // namespace taichi_like::detail
