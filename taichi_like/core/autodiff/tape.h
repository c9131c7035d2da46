// The tape of reverse mode: records launches and host writes as steps, and runs their adjoints
// backwards. docs/autodiff.md explains how it saves overwritten values.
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
    std::optional<std::size_t> budget_bytes;  // memory for overwritten values
  };
  struct Statistics {
    std::size_t peak_bytes = 0;       // the most memory that overwritten values took
    std::int64_t repeated_steps = 0;  // launches that were recomputed
  };

  // Records this thread's launches until stop(). The caller then seeds the loss's gradient, and
  // calls run_backwards(). `origin` is the user's "file:line".
  static std::shared_ptr<Tape> begin(std::shared_ptr<Context> context, std::string origin,
                                     Options options);
  Tape(std::shared_ptr<Context> context, std::string origin, Options options);

  // Also records other threads' launches that write this field, from now on.
  void include(const Field& field);
  void run_as_one(const std::function<void()>& forward, std::function<void()> backward) override;
  // Runs the adjoints in reverse order, and periodically calls `poll`, which may throw. Even after
  // an exception, the fields hold their last forward values.
  void run_backwards(const std::function<void()>& poll = {});
  void close() override;
  Statistics statistics() const { return statistics_; }

 private:
  // What the steps share that launch one kernel with the same recipe, aliasing and treatment.
  struct Use {
    Operands operands;  // the arrays' entries are filled in for each step
    Recipe recipe;
    std::vector<int> aliases;
    Treatment treatment;
    const codegen::Effects* effects;
    // Built during the backward pass, and keyed by which arrays are paired and by Step::is_logged.
    std::map<std::pair<std::vector<bool>, bool>, Derived> adjoints;
  };
  struct Argument {
    ir::BufferId buffer;
    Variable* variable;
    bool is_constant;
    std::optional<ArrayView> gradient;
    // Snapshots of a foreign array around the launch, if the backward pass needs them.
    std::shared_ptr<const ForeignCopy> before;
    std::shared_ptr<const ForeignCopy> after;
  };
  // A box that a step overwrites, and whose old values an adjoint or a recomputation needs.
  struct Overwrite {
    Variable* unit;
    Box box;
    bool is_for_adjoint;
    bool is_for_own_adjoint = false;
  };
  struct Step {
    StoredLaunch launch;  // has no kernel for a host write or a replaced gradient
    Use* use = nullptr;
    abi::Word random_key = 0;
    std::vector<Argument> arguments;
    bool is_logged = false;
    bool is_repeatable = true;  // if false, recomputing restores `outputs` instead of launching
    std::vector<Overwrite> overwrites;
    std::vector<Image> undo;    // empty, or one image for each overwrite with `is_for_adjoint`
    std::vector<Image> inputs;  // of fields that another library may change through a view
    std::vector<Image> outputs;
    std::function<void()> backward;
    bool is_replaced = false;  // `backward` is the user's function
  };
  // Consecutive steps that share one checkpoint, instead of each saving what it overwrites.
  struct Segment {
    std::size_t first;
    Checkpoint checkpoint;
  };
  // The box that each of a kernel's regions covers in one launch.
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

  // The backward pass.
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
  std::shared_ptr<ImagePool> image_pool_;
  std::size_t free_bytes_ = 0;   // free memory when the first image was taken
  std::size_t state_bytes_ = 0;  // the sum of each overwritten variable's largest image
  std::deque<Step> steps_;
  std::unordered_map<const Kernel*, std::deque<Use>> uses_;
  std::unordered_map<const Variable*, Image> last_inputs_;
  std::vector<std::pair<Variable*, Box>>
      replaced_boxes_;      // touched so far by the running grad_replaced function
  std::size_t stride_ = 0;  // steps per segment; 0 while each step still saves its own images
  std::size_t undo_bytes_ = 0;
  std::vector<Segment> segments_;
  std::vector<codegen::Interval> terms_;
  std::shared_ptr<runtime::Allocation> log_;
  std::string failure_;  // the name of a kernel whose launch threw, if any did
  std::function<void()> poll_;
  std::size_t fixed_bytes_ = 0;
  std::size_t depth_ = 0;  // how many nested checkpoints the backward pass holds
  Statistics statistics_;
};

}  // namespace taichi_like::detail
