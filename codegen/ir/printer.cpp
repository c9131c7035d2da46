#include "codegen/ir/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <iterator>
#include <utility>

#include "codegen/ir/simt.h"
#include "codegen/ir/spelling.h"

namespace taichi_like::ir {
namespace {

std::string constant_text(Constant value) {
  if (value.type == Type::U1) return value.bits != 0 ? "true" : "false";
  std::string text;
  if (is_integer(value.type)) {
    text = is_signed(value.type) ? fmt::to_string(value.as_int()) : fmt::to_string(value.bits);
  } else if (std::isnan(value.as_float())) {
    return fmt::format("{:#x}:{}", value.bits, name(value.type));  // a NaN's payload matters
  } else {
    text = value.type == Type::F64 ? fmt::to_string(value.as_float())
                                   : fmt::to_string(static_cast<float>(value.as_float()));
    if (text.find_first_of(".en") == std::string::npos) text += ".0";
  }
  const bool is_default = value.type == Type::I32 || value.type == Type::F32;
  return is_default ? text : fmt::format("{}:{}", text, name(value.type));
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    result += plain ? std::string(1, c) : fmt::format("\\{:02x}", static_cast<int>(c));
  }
  return result + '"';
}

class Printer {
 public:
  explicit Printer(const Module& module)
      : m_(module), number_(module.size(), kNoId), label_(module.size(), kNoId) {
    Id labels = 0;
    for (Id id = 0; id < m_.size(); ++id) {
      const bool refers =
          m_.op(id) == Op::Break || m_.op(id) == Op::Continue || m_.op(id) == Op::Call;
      if (refers && label_[m_.operand(id, 0)] == kNoId) label_[m_.operand(id, 0)] = labels++;
    }
  }

  std::string run() {
    print_signature();
    print_range(m_.top_level(), 0);
    return std::move(text_);
  }

 private:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  template <class Owner, std::size_t N>
  void print_flags(const Owner& owner, const std::array<spelling::Flag<Owner>, N>& flags) {
    static const Owner kDefault;
    for (const auto& flag : flags) {
      if (owner.*flag.member != kDefault.*flag.member) write(" {}", flag.word);
    }
  }

  void print_signature() {
    const Signature& signature = m_.signature;
    if (!signature.fast_math) write("strict_math\n");
    if (signature.one_lane) write("one_lane\n");
    for (std::size_t k = 0; k < signature.params.size(); ++k) {
      write("${} = param {}\n", k, name(signature.params[k]));
    }
    for (std::size_t k = 0; k < signature.buffers.size(); ++k) print_buffer(k);
    for (const Type type : signature.results) write("returns {}\n", name(type));
    for (std::size_t k = 0; k < signature.messages.size(); ++k) print_message(k);
  }

  // A fault's text is omitted: it names fields, and kernels that differ only in such names should
  // share their code.
  void print_message(std::size_t k) {
    const Message& message = m_.signature.messages[k];
    const bool has_text = message.kind != Message::Kind::Fault;
    write("#{} = {}", k, spelling::kMessageKinds[static_cast<int>(message.kind)]);
    if (has_text) write(" {}", quoted(message.texts[0]));
    for (std::size_t v = 0; v < message.types.size(); ++v) {
      write(" {}", name(message.types[v]));
      if (!message.formats[v].empty()) write("({})", quoted(message.formats[v]));
      if (has_text) write(" {}", quoted(message.texts[v + 1]));
    }
    write("\n");
  }

  void print_buffer(std::size_t k) {
    const Buffer& buffer = m_.signature.buffers[k];
    write("@{} = {} {}", k, spelling::kBufferKinds[static_cast<int>(buffer.kind)],
          name(buffer.type));
    if (buffer.rank != buffer.shape.size()) write(" rank({})", buffer.rank);
    for (const auto& [word, member] : spelling::kBufferLists) {
      if (!(buffer.*member).empty()) write(" {}({})", word, fmt::join(buffer.*member, ", "));
    }
    if (buffer.components != 1) write(" components({})", buffer.components);
    if (buffer.columns != 1) write(" columns({})", buffer.columns);
    if (buffer.read_ahead != 0) write(" read_ahead({})", buffer.read_ahead);
    if (buffer.short_row != 0) write(" short_row({})", buffer.short_row);
    if (buffer.component_stride != 1) write(" component_stride({})", buffer.component_stride);
    if (buffer.digits != dense_field(buffer.type, buffer.shape, buffer.components).digits) {
      for (const Digit& d : buffer.digits) {
        write(" digit({}, {}, {}, {})", d.axis, d.divisor, d.extent, d.stride);
      }
    }
    if (buffer.index_type != Type::I32) write(" wide_index");
    print_flags(buffer, spelling::kBufferFlags);
    write("\n");
  }

  std::string value(Id id) {
    const Instruction& at = m_[id];
    if (at.op == Op::Const) return constant_text({at.type, at.imm});
    if (at.op == Op::Param) return fmt::format("${}", at.ref);
    if (at.op == Op::Entropy) return "entropy";
    if (is_ambient(at.op)) return fmt::format("{}(@{}, {})", info(at.op).name, at.ref, at.imm);
    if (number_[id] == kNoId) number_[id] = numbers_++;
    return fmt::format("%{}", number_[id]);
  }

  void print_values(Ids ids, std::string_view before) {
    for (const Id id : ids) write("{}{}", std::exchange(before, ", "), value(id));
  }

  void print_range(Range range, int depth) {
    for (Id id = range.begin; id < range.end; id = m_.next(id)) {
      if (is_ambient(m_.op(id)) || m_.op(id) == Op::Nop) continue;
      text_.append(std::size_t{2} * depth, ' ');
      print_head(id);
      if (is_region(m_.op(id))) print_regions(id, depth);
      write("\n");
    }
  }

  void print_head(Id id) {
    const Instruction& at = m_[id];
    Values defined;
    for (Id result = m_.result(id, 0); result < m_.next(id); ++result) defined.push_back(result);
    if (at.type != Type::Void && !is_access(at.op)) defined.push_back(id);
    print_values(defined, "");
    write("{}{}", defined.empty() ? "" : " = ", info(at.op).name);
    if (at.combine != Op::Nop) write(" {}", info(at.combine).name);
    if (at.strategy != Strategy::Shared) {
      write(" {}", spelling::kStrategies[static_cast<int>(at.strategy)]);
    }
    if (label_[id] != kNoId) write(" ^{}", label_[id]);
    print_operands(id);
  }

  void print_operands(Id id) {
    const Instruction& at = m_[id];
    const Ids operands = m_.operands(id);
    if (is_access(at.op)) {
      const Access access = m_.access(id);
      write(" @{}[", access.buffer);
      print_values(access.indices, "");
      write("]");
      if (m_.constant(access.component) != Constant::of_int(Type::I32, 0)) {
        write(" + {}", value(access.component));
      }
      return print_values(access.values, ", ");
    }
    if (repeats(at.op)) return print_loop_header(id);
    switch (at.op) {
      case Op::Cast:
      case Op::BitCast:
      case Op::Random:
        write(" {}", name(at.type));
        return print_values(operands, " ");
      case Op::Simt:
        write(" {}", info(m_.simt_kind(id)).name);
        return print_values(operands, " ");
      case Op::Local:
        write("{} {}", m_.is_unset(id) ? " unset" : "", name(at.type));
        if (at.count != 1) write(" {}", at.count);
        if (!operands.empty() && label_[operands[0]] != kNoId) write(" ^{}", label_[operands[0]]);
        return;
      case Op::Break:
      case Op::Continue:
        return write(" ^{}", label_[operands[0]]);
      case Op::Call:
        write("{} ^{}", m_.call_traits(id).is_pure ? " pure" : "", label_[operands[0]]);
        if (at.ref != kNoMessage) write(" #{}", at.ref);
        if (m_.call_traits(id).height != 0) write(" height({})", m_.call_traits(id).height);
        for (std::size_t k = 0; k < at.count; ++k) write(" {}", name(m_.type(m_.result(id, k))));
        return print_values(operands.subspan(1), ", ");
      case Op::Poison:
      case Op::Check:
      case Op::Report:
        write(" #{}", at.ref);
        return print_values(operands, ", ");
      case Op::Task:
        if (m_.plan(id).lanes != 1) write(" lanes({})", m_.plan(id).lanes);
        return print_flags(m_.plan(id), spelling::kPlanFlags);
      default:
        return print_values(operands, " ");
    }
  }

  void print_loop_header(Id id) {
    const std::size_t rank = m_.rank(id);
    write(" (");
    for (std::size_t k = 0; k < m_[id].operand_count - rank; ++k) {
      write("{}{} = ", k == 0 ? "" : ", ", value(Module::argument(id, k)));
      write("{}", value(m_.operand(id, k < rank ? 2 * k : rank + k)));
      if (k < rank) write(" to {}", value(m_.operand(id, 2 * k + 1)));
    }
    write(")");
    if (m_.op(id) == Op::Parallel && m_[id].imm != 0) write(" block_size({})", m_[id].imm);
    if (m_.lanes(id).width != 1) write(" lanes({})", m_.lanes(id).width);
    if (m_.lanes(id).fewest != 1) write(" fewest({})", m_.lanes(id).fewest);
  }

  void print_regions(Id id, int depth) {
    print_region(m_.first_region(id), depth);
    if (m_.first_region(id).end == m_[id].ref) return;
    const Range second = m_.second_region(id);
    const bool is_if = m_.op(id) == Op::If;
    bool empty = m_.operands(second.end).empty();
    for (Id at = second.begin; empty && at < second.end; ++at) {
      empty = is_ambient(m_.op(at)) || m_.op(at) == Op::Nop;
    }
    if (is_if && empty) return;
    write(" {}", is_if ? "else" : "do");
    print_region(second, depth);
  }

  void print_region(Range range, int depth) {
    write(" {{\n");
    print_range(range, depth + 1);
    if (!m_.operands(range.end).empty()) {
      text_.append(std::size_t{2} * (depth + 1), ' ');
      print_values(m_.operands(range.end), "yield ");
      write("\n");
    }
    text_.append(std::size_t{2} * depth, ' ');
    write("}}");
  }

  const Module& m_;
  std::vector<Id> number_;
  std::vector<Id> label_;
  Id numbers_ = 0;
  std::string text_;
};

}  // namespace

std::string print(const Module& module) { return Printer(module).run(); }

}  // namespace taichi_like::ir
