// An adjoint reads values again, so one that was overwritten meanwhile gives a wrong gradient. This
// pass makes a kernel note where each scalar was read, and fail when it writes such a scalar.
#include <fmt/format.h>

#include "codegen/autodiff/autodiff.h"
#include "codegen/ir/rewriter.h"

namespace taichi_like::codegen {
namespace {

using namespace ir;

class ValidateAccesses : public Rewriter {
 public:
  ValidateAccesses(const Module& module, const BufferPairs& marks, const std::vector<bool>& watched,
                   const std::function<int(Location)>& site_of)
      : Rewriter(module), marks_(marks), watched_(watched), site_of_(site_of) {
    // A read may be out of range, and its mark with it.
    for (const BufferId id : marks) {
      if (id != kNoBuffer) out.signature().buffers[id].forgiving = true;
    }
  }

 private:
  void rewrite(Id id) override {
    if (!is_access(in.op(id)) || marks_[in[id].ref] == kNoBuffer) return copy(id);
    const Access access = in.access(id);
    if (in.op(id) != Op::Load) check(id);
    copy(id);
    // An extremum is read again to find its winner, so nothing may be added to it. Its mark is
    // negative.
    const bool is_extremum = is_float_extremum(in, in[id]);
    if ((in.op(id) != Op::Load && !is_extremum) || !watched_[access.buffer]) return;
    const int site = site_of_(in[id].location);
    const Values sites(access.count, out.integer(Type::I32, is_extremum ? -site : site));
    const Values indices = map(access.indices);
    out.store(marks_[access.buffer], indices, map(access.component), sites);
  }

  void check(Id id) {
    const Access access = in.access(id);
    Values shown = map(access.indices);
    Id site = out.integer(Type::I32, 0);
    for (const Id mark :
         out.load(marks_[access.buffer], shown, map(access.component), access.count)) {
      site = out.binary(Op::Max, site, in[id].combine == Op::Add ? out.unary(Op::Abs, mark) : mark);
    }
    const std::string& name = in.buffer(access.buffer).name;
    std::vector<std::string> texts(shown.size() + 1, ", ");
    texts.front() = fmt::format("{}[", name.empty() ? "the element " : name);
    if (!shown.empty()) texts.back().clear();
    texts.back() +=
        fmt::format("{}] is overwritten at {} after it was read at {}", shown.empty() ? "None" : "",
                    describe(in.signature, in[id].location), kSiteMark);
    texts.push_back(
        fmt::format("{}. The backward pass would read the new value: write to another element, "
                    "such as that of the next time step.",
                    kSiteMark));
    shown.push_back(site);
    out.begin_if(out.cast(Type::U1, site));
    out.report({.kind = Message::Kind::Failure, .texts = std::move(texts)}, shown);
    out.end_if();
  }

  const BufferPairs& marks_;
  const std::vector<bool>& watched_;
  const std::function<int(Location)>& site_of_;
};

}  // namespace

Module validate_accesses(const Module& module, const BufferPairs& marks,
                         const std::vector<bool>& watched,
                         const std::function<int(Location)>& site_of) {
  return ValidateAccesses(module, marks, watched, site_of).run();
}

}  // namespace taichi_like::codegen
