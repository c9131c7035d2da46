// Reads the PTX that LLVM and libdevice write. It checks little: that is the work of ptxas.
#include <algorithm>
#include <cctype>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "tests/fake_cuda/ptx/mnemonics.h"
#include "tests/fake_cuda/ptx/program.h"

namespace fake_cuda::ptx {
namespace {

using Name = std::string_view;

constexpr std::size_t kVariableAlignment = 32;

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { take(); }

  int line() const { return line_; }
  // Empty at the end of the text.
  Name peek() const { return next_; }

  Name take() {
    const Name taken = next_;
    skip_blanks();
    const auto in_word = [](char c) { return std::isalnum(c) || std::strchr("_.$%", c); };
    const std::size_t length = std::ranges::find_if_not(rest_, in_word) - rest_.begin();
    next_ = rest_.substr(0, std::max<std::size_t>(length, 1));
    rest_.remove_prefix(next_.size());
    return taken;
  }

  bool accept(Name token) { return next_ == token && !take().empty(); }

  void expect(Name token) {
    if (!accept(token)) throw Fault(Fault::kInvalidPtx, "unexpected " + std::string(next_));
  }

  void skip_past(Name token) {
    while (!next_.empty() && take() != token) {
    }
  }

 private:
  void skip_blanks() {
    while (!rest_.empty() && (std::isspace(rest_[0]) || rest_.starts_with("//"))) {
      line_ += rest_[0] == '\n' ? 1 : 0;
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
  }

  std::string_view rest_;
  Name next_;
  int line_ = 1;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Program run() {
    try {
      while (!in_.peek().empty()) read_top_level();
      for (const auto& [from, label] : jumps_) out_.code[from].targets.push_back(labels_.at(label));
    } catch (const std::exception& error) {
      throw Fault(Fault::kInvalidPtx, "line " + std::to_string(in_.line()) + ": " + error.what());
    }
    return std::move(out_);
  }

 private:
  struct Function {
    std::vector<std::pair<Name, Word>> parameters;  // a result comes first
    Operand caller;
  };

  void read_top_level() {
    if (in_.accept(".version") || in_.accept(".target") || in_.accept(".address_size")) {
      in_.take();
    } else if (in_.accept(".entry")) {
      read_kernel();
    } else if (in_.accept(".func")) {
      read_function();
    } else if (!in_.accept(".visible") && !in_.accept(".extern") && !in_.accept(".weak")) {
      read_variable(space_named(in_.take().substr(1)).value());
      in_.expect(";");
    }
  }

  Word read_number() {
    const bool negative = in_.accept("-");
    const std::string text(in_.take());
    const bool is_float = text.starts_with("0f") || text.starts_with("0d");
    const Word value =
        is_float ? std::stoull(text.substr(2), nullptr, 16) : std::stoull(text, nullptr, 0);
    return negative ? -value : value;
  }

  // Gives its name.
  Name read_variable(Space space) {
    std::size_t each = 0;
    while (in_.peek().starts_with('.')) {
      if (in_.accept(".align")) read_number();
      if (const auto type = type_named(in_.peek().substr(1))) each = type->bits / 8;
      if (in_.peek().starts_with('.')) in_.take();
    }
    const Name name = in_.take();
    Variable variable{.space = space, .bytes = each};
    if (in_.accept("[")) {
      variable.bytes *= in_.peek() == "]" ? 0 : read_number();
      in_.expect("]");
    }
    std::size_t data_bytes = out_.data.size();
    std::size_t& used = space == Space::kShared  ? out_.shared_bytes
                        : space == Space::kLocal ? out_.local_bytes
                                                 : data_bytes;
    variable.offset = used;
    used += (variable.bytes + kVariableAlignment - 1) / kVariableAlignment * kVariableAlignment;
    out_.data.resize(data_bytes);
    if (in_.accept("=")) {
      std::size_t at = variable.offset;
      read_list([&] {
        const Word value = read_number();
        std::memcpy(&out_.data.at(std::exchange(at, at + each)), &value, each);
      });
    }
    addresses_[name] = Variable::kTag | (out_.variables.size() << Variable::kOffsetBits);
    out_.variables.push_back(variable);
    return name;
  }

  // One item, or several in braces or parentheses.
  void read_list(const auto& read_item) {
    if (!in_.accept("{") && !in_.accept("(")) return read_item();
    while (!in_.accept("}") && !in_.accept(")")) {
      read_item();
      in_.accept(",");
    }
  }

  void read_kernel() {
    Kernel& kernel = out_.kernels[std::string(in_.take())];
    read_list([&] {
      in_.expect(".param");
      read_variable(Space::kParameter);
      kernel.parameters.push_back(out_.variables.back());
    });
    if (in_.accept(".maxntid")) kernel.max_threads = read_number();
    kernel.start = out_.code.size();
    in_.skip_past("{");
    read_body(nullptr);
  }

  void read_function() {
    Function function{.caller = new_register()};
    const auto read_parameter = [&] {
      in_.expect(".param");
      const Name name = read_variable(Space::kLocal);
      function.parameters.emplace_back(name, addresses_[name]);
    };
    if (in_.peek() == "(") read_list(read_parameter);
    const Name name = in_.take();
    if (in_.peek() == "(") read_list(read_parameter);
    const Function& first = functions_.try_emplace(name, function).first->second;
    if (in_.accept(";")) return;
    for (std::size_t k = 0; k < first.parameters.size(); ++k) {
      addresses_[function.parameters.at(k).first] = first.parameters[k].second;
    }
    labels_[name] = out_.code.size();
    in_.expect("{");
    read_body(&first);
  }

  void read_body(const Function* function) {
    registers_ = {{"%tid.x", {.index = kThread}},  {"%ntid.x", {.index = kBlockSize}},
                  {"%ctaid.x", {.index = kBlock}}, {"%nctaid.x", {.index = kGridSize}},
                  {"%laneid", {.index = kLane}},   {"%lanemask_lt", {.index = kLowerLanes}}};
    for (int depth = 1; depth > 0;) {
      const Name word = in_.take();
      if (word == "{" || word == "}") {
        depth += word == "{" ? 1 : -1;
      } else if (word == ".reg" || word == ".pragma") {
        in_.skip_past(";");
      } else if (word.starts_with('.')) {
        read_variable(word == ".shared" ? Space::kShared : Space::kLocal);
        in_.expect(";");
      } else if (in_.accept(":")) {
        read_label(word);
      } else {
        read_instruction(word, function);
      }
    }
  }

  void read_label(Name name) {
    labels_[name] = out_.code.size();
    if (!in_.accept(".branchtargets")) return;
    tables_[name].clear();  // each function numbers its tables from zero
    do tables_[name].push_back(in_.take());
    while (in_.accept(","));
    in_.expect(";");
  }

  Operand new_register() { return {.index = out_.registers++}; }

  Operand constant(Word value) {
    const auto [entry, is_new] = constants_.try_emplace(value, out_.constants.size());
    if (is_new) out_.constants.emplace_back().fill(value);
    return {.is_constant = true, .index = entry->second};
  }

  // Any name that is not a variable's is a register's.
  Operand read_operand() {
    if (in_.peek() == "-" || std::isdigit(in_.peek().at(0))) return constant(read_number());
    const Name name = in_.take();
    if (addresses_.contains(name)) return constant(addresses_[name]);
    if (!registers_.contains(name)) registers_[name] = new_register();
    return registers_[name];
  }

  void read_operands(Instruction& at) {
    const bool has_output = at.name != "barrier" && at.name != "bar" && at.name != "bar.warp";
    for (bool first = has_output; in_.peek() != ";"; first = in_.accept("|")) {
      in_.accept(",");
      if (in_.accept("[")) {
        at.address = read_operand();
        if (in_.accept("+")) at.displacement = read_number();
        in_.expect("]");
      } else {
        check_address_taken(in_.peek());
        read_list([&] { (first ? at.outputs : at.inputs).push_back(read_operand()); });
      }
    }
  }

  void read_branch(Instruction& at) {
    const bool is_indexed = at.name.starts_with("brx");
    at.inputs = {is_indexed ? read_operand() : constant(0)};
    in_.accept(",");
    const Name label = in_.take();
    for (const Name target : is_indexed ? tables_.at(label) : std::vector{label}) {
      jumps_.emplace_back(out_.code.size(), target);
    }
  }

  void copy_variable(Word to, Word from) {
    const std::size_t bytes = out_.variables[(to - Variable::kTag) >> Variable::kOffsetBits].bytes;
    const std::size_t step = bytes % 8 == 0 ? 8 : bytes % 4 == 0 ? 4 : 1;
    const Type type{Type::kUnsigned, static_cast<int>(8 * step)};
    const Operand value = new_register();
    for (std::size_t k = 0; k < bytes; k += step) {
      out_.code.push_back({.kind = Instruction::kLoad,
                           .result = type,
                           .address = constant(from + k),
                           .outputs = {value}});
      out_.code.push_back({.kind = Instruction::kStore,
                           .result = type,
                           .address = constant(to + k),
                           .inputs = {value}});
    }
  }

  // Adds the call itself, between copies of the arguments and of the result.
  void read_call(Instruction& at) {
    if (at.guard) throw Fault(Fault::kInvalidPtx, "the emulator lacks guarded calls");
    std::vector<Word> actual;
    const auto read_argument = [&] { actual.push_back(addresses_.at(in_.take())); };
    if (in_.peek() == "(") read_list(read_argument), in_.expect(",");
    const std::size_t results = actual.size();
    const Name name = in_.take();
    if (in_.accept(",")) read_list(read_argument);
    const auto& [formal, caller] = functions_.at(name);
    for (std::size_t k = results; k < actual.size(); ++k)
      copy_variable(formal.at(k).second, actual[k]);
    at.outputs = {caller};
    jumps_.emplace_back(out_.code.size(), name);
    out_.code.push_back(at);
    if (results != 0) copy_variable(actual[0], formal[0].second);
  }

  // Loading through the address of a function's parameter assembles, but to a wrong value.
  void check_address_taken(Name name) {
    if (!addresses_.contains(name) || name.find("_param_") == Name::npos) return;
    const Word number = (addresses_[name] - Variable::kTag) >> Variable::kOffsetBits;
    if (out_.variables[number].space == Space::kLocal)
      throw Fault(Fault::kInvalidPtx, "the address of a function's parameter");
  }

  // PTX allows it, but ptxas takes it for a conversion.
  void check_narrow_store(const Instruction& at) {
    if (at.kind == Instruction::kStore) {
      for (const Operand& value : at.inputs) {
        if (!value.is_constant && float_bits_[value.index] > at.result.bits)
          throw Fault(Fault::kInvalidPtx, "a store of part of a float's register");
      }
    } else if (at.result.kind == Type::kFloat && !at.is_pair) {
      for (const Operand& output : at.outputs) float_bits_[output.index] = at.result.bits;
    }
  }

  void read_instruction(Name word, const Function* function) {
    const bool guard_value = !in_.accept("!");
    const auto guard = word == "@" ? std::optional(read_operand()) : std::nullopt;
    Instruction at = read_mnemonic(guard ? in_.take() : word);
    at.guard = guard, at.guard_value = guard_value, at.line = in_.line();
    if (at.kind == Instruction::kCall) return read_call(at), in_.expect(";");
    at.kind == Instruction::kBranch ? read_branch(at) : read_operands(at);
    if (at.kind == Instruction::kReturn && function) at.inputs = {function->caller};
    if (at.kind == Instruction::kReturn && !function) at.kind = Instruction::kExit;
    complete(at);
    check_narrow_store(at);
    out_.code.push_back(std::move(at));
    in_.expect(";");
  }

  Tokens in_;
  Program out_;
  std::unordered_map<Name, Word> addresses_;
  std::unordered_map<Name, Operand> registers_;
  std::unordered_map<std::uint32_t, int> float_bits_;  // of registers that hold floats
  std::unordered_map<Word, std::uint32_t> constants_;
  std::unordered_map<Name, Function> functions_;
  std::unordered_map<Name, std::uint32_t> labels_;  // and functions' starts
  std::unordered_map<Name, std::vector<Name>> tables_;
  std::vector<std::pair<std::size_t, Name>> jumps_;
};

}  // namespace

Program parse(std::string_view text) { return Parser(text).run(); }

}  // namespace fake_cuda::ptx
