// Forward mode: replaces each launch by one that also computes the duals of what it writes.
#pragma once

#include "taichi_like/core/autodiff/differentiator.h"

namespace taichi_like::detail {

class ForwardMode final : public Differentiator {
 public:
  // Intercepts this thread's launches until close(). The fields' current duals are the seed.
  // `origin` is the user's "file:line".
  static std::shared_ptr<ForwardMode> begin(std::shared_ptr<Context> context, std::string origin);
  ForwardMode(std::shared_ptr<Context> context, std::string origin);

  // A replaced gradient applies only to reverse mode, so with a `backward`, this differentiates
  // `forward` as usual.
  void run_as_one(const std::function<void()>& forward, std::function<void()> backward) override;

 private:
  void launch(const Call& call) override;
  void write(Variable& variable, const HostWrite& write,
             const std::function<void()>& perform) override;
  const std::shared_ptr<Field>& dual_of(Variable& variable);
  Recipe recipe_for(const Call& call, std::vector<bool> varies) const;
  void run(const Call& call, const Recipe& recipe);
};

}  // namespace taichi_like::detail
