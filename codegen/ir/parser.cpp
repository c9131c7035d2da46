#include "codegen/ir/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "codegen/errors.h"
#include "codegen/ir/builder.h"
#include "codegen/ir/spelling.h"
#include "codegen/ir/verifier.h"

namespace taichi_like::ir {
namespace {

constexpr int kMaxNesting = 1000;
constexpr std::int64_t kMaxCount = 1 << 24;

template <class Number, class... Base>
std::optional<Number> number_of(std::string_view text, Base... base) {
  Number value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, base...);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

std::optional<Constant> constant_of(std::string_view token) {
  if (token == "true" || token == "false") return Constant::of_int(Type::U1, token == "true");
  const std::size_t colon = token.find(':');
  const std::string_view digits = token.substr(0, colon);
  std::optional<Type> type = number_of<std::int64_t>(digits) ? Type::I32 : Type::F32;
  if (colon != std::string_view::npos) type = type_named(token.substr(colon + 1));
  if (!type) return std::nullopt;
  if (digits.starts_with("0x") || (is_integer(*type) && !digits.starts_with('-'))) {
    const auto bits = digits.starts_with("0x") ? number_of<std::uint64_t>(digits.substr(2), 16)
                                               : number_of<std::uint64_t>(digits);
    return bits ? std::optional(Constant::of_bits(*type, *bits)) : std::nullopt;
  }
  if (is_integer(*type)) {
    const auto value = number_of<std::int64_t>(digits);
    return value ? std::optional(Constant::of_int(*type, *value)) : std::nullopt;
  }
  const auto value = number_of<double>(digits);
  return value ? std::optional(Constant::of_float(*type, *value)) : std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  Module run() {
    try {
      while (parse_declaration()) end_line();
      while (!tokens_.peek().empty()) parse_statement();
      Module module = b_.finish();
      verify(module);
      return module;
    } catch (const codegen::InternalError& error) {
      tokens_.fail(error.what());
    }
  }

 private:
  using Names = std::vector<std::string_view>;

  void end_line() {
    if (!tokens_.peek().empty()) tokens_.expect("\n");
  }

  template <class Enum, std::size_t N>
  std::optional<Enum> accept_one_of(const std::array<std::string_view, N>& words) {
    for (std::size_t k = 0; k < N; ++k) {
      if (tokens_.accept(words[k])) return static_cast<Enum>(k);
    }
    return std::nullopt;
  }

  template <class Owner, std::size_t N>
  bool accept_flag(Owner& owner, const std::array<spelling::Flag<Owner>, N>& flags) {
    const auto* flag = std::ranges::find(flags, tokens_.peek(), &spelling::Flag<Owner>::word);
    if (flag == flags.end()) return false;
    tokens_.take();
    owner.*flag->member = !(Owner{}.*flag->member);
    return true;
  }

  Type parse_type() {
    const auto type = type_named(tokens_.take());
    if (!type || type == Type::Void) tokens_.fail("expected a type");
    return *type;
  }

  Op parse_op() {
    const std::string_view word = tokens_.take();
    const auto op = op_named(word);
    if (!op) tokens_.fail(fmt::format("{:?} is not an opcode", word));
    return *op;
  }

  std::vector<std::int64_t> parse_integers() {
    std::vector<std::int64_t> list;
    tokens_.expect("(");
    do list.push_back(tokens_.take_integer());
    while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  std::uint32_t checked_count(std::int64_t count) {
    if (count < 0 || count > kMaxCount) tokens_.fail(fmt::format("{} is out of range", count));
    return static_cast<std::uint32_t>(count);
  }

  std::uint32_t parse_count() { return checked_count(parse_integers().front()); }

  void declare(char sigil, std::size_t expected) {
    if (tokens_.take_numbered(sigil) != expected) tokens_.fail("declarations count up from 0");
    tokens_.expect("=");
  }

  bool parse_declaration() {
    Signature& signature = b_.signature();
    if (tokens_.accept("strict_math")) {
      signature.fast_math = false;
    } else if (tokens_.accept("one_lane")) {
      signature.one_lane = true;
    } else if (tokens_.accept("returns")) {
      signature.results.push_back(parse_type());
    } else if (tokens_.next_starts_with('$')) {
      declare('$', signature.params.size());
      tokens_.expect("param");
      signature.params.push_back(parse_type());
    } else if (tokens_.next_starts_with('@')) {
      declare('@', signature.buffers.size());
      b_.add_buffer(parse_buffer());
    } else if (tokens_.next_starts_with('#')) {
      declare('#', signature.messages.size());
      signature.messages.push_back(parse_message());
    } else {
      return false;
    }
    return true;
  }

  Buffer parse_buffer() {
    const auto kind = accept_one_of<BufferKind>(spelling::kBufferKinds);
    if (!kind) tokens_.fail("expected a kind of buffer");
    Buffer buffer{.kind = *kind, .type = parse_type()};
    while (!tokens_.at_line_end()) parse_attribute(buffer);
    if (buffer.kind == BufferKind::Scratch) buffer.scratch_offset = scratch_bytes(b_.signature());
    if (buffer.kind != BufferKind::Field && buffer.kind != BufferKind::Shared) return buffer;
    buffer.rank = static_cast<std::uint32_t>(buffer.shape.size());
    std::int64_t scalars = buffer.components;
    for (const std::int64_t extent : buffer.shape) {
      if (extent < 0 ||
          __builtin_mul_overflow(scalars, std::max<std::int64_t>(extent, 1), &scalars)) {
        tokens_.fail("the shape is out of range");
      }
    }
    if (buffer.digits.empty()) {
      buffer.digits = dense_field(buffer.type, buffer.shape, buffer.components).digits;
    }
    return buffer;
  }

  void parse_attribute(Buffer& buffer) {
    if (accept_flag(buffer, spelling::kBufferFlags)) return;
    const std::string_view word = tokens_.take();
    const auto* list = std::ranges::find(spelling::kBufferLists, word, &spelling::List::word);
    if (list != spelling::kBufferLists.end()) {
      buffer.*list->member = parse_integers();
    } else if (word == "rank") {
      buffer.rank = parse_count();
    } else if (word == "components") {
      buffer.components = parse_count();
    } else if (word == "columns") {
      buffer.columns = parse_count();
    } else if (word == "read_ahead") {
      buffer.read_ahead = parse_count();
    } else if (word == "short_row") {
      buffer.short_row = parse_count();
    } else if (word == "component_stride") {
      buffer.component_stride = parse_integers().front();
    } else if (word == "wide_index") {
      buffer.index_type = Type::I64;
    } else if (word == "digit") {
      const auto parts = parse_integers();
      if (parts.size() != 4) tokens_.fail("a digit has an axis, divisor, extent and stride");
      buffer.digits.push_back({checked_count(parts[0]), parts[1], parts[2], parts[3]});
    } else {
      tokens_.fail(fmt::format("{:?} is not an attribute of a buffer", word));
    }
  }

  Message parse_message() {
    const auto kind = accept_one_of<Message::Kind>(spelling::kMessageKinds);
    if (!kind) tokens_.fail("expected a kind of message");
    const auto text = [&] { return kind == Message::Kind::Fault ? "" : tokens_.take_string(); };
    Message message{.kind = *kind, .texts = {text()}};
    while (!tokens_.at_line_end()) {
      message.types.push_back(parse_type());
      message.formats.emplace_back();
      if (tokens_.accept("(")) {
        message.formats.back() = tokens_.take_string();
        tokens_.expect(")");
      }
      message.texts.push_back(text());
    }
    return message;
  }

  Id parse_value() {
    if (tokens_.next_starts_with('$')) return b_.param(tokens_.take_numbered('$'));
    const std::string_view token = tokens_.take();
    if (token == "entropy") return b_.entropy();
    if (token == "extent" || token == "stride") {
      tokens_.expect("(");
      const BufferId buffer = tokens_.take_numbered('@');
      tokens_.expect(",");
      const std::uint32_t axis = checked_count(tokens_.take_integer());
      tokens_.expect(")");
      return token == "extent" ? b_.extent(buffer, axis) : b_.stride(buffer, axis);
    }
    if (const auto named = names_.find(token); named != names_.end()) return named->second;
    if (const auto constant = constant_of(token)) return b_.constant(*constant);
    tokens_.fail(fmt::format("{:?} is not a known value", token));
  }

  // Values each preceded by a comma.
  Values parse_more_values() {
    Values values;
    while (tokens_.accept(",")) values.push_back(parse_value());
    return values;
  }

  Values parse_values() {
    Values values{parse_value()};
    std::ranges::copy(parse_more_values(), std::back_inserter(values));
    return values;
  }

  Values parse_values(std::size_t count) {
    Values values = parse_values();
    if (values.size() != count) tokens_.fail(fmt::format("expected {} operands", count));
    return values;
  }

  void bind(const Names& names, Ids values) {
    if (names.size() != values.size())
      tokens_.fail(fmt::format("expected {} names", values.size()));
    for (std::size_t k = 0; k < names.size(); ++k) names_[names[k]] = values[k];
  }

  void parse_statement() {
    Names names;
    if (tokens_.next_starts_with('%')) {
      do names.push_back(tokens_.take());
      while (tokens_.accept(","));
      tokens_.expect("=");
    }
    const Op op = parse_op();
    if (is_access(op)) {
      bind(names, parse_access(op, static_cast<std::uint32_t>(names.size())));
    } else {
      bind(names, is_region(op) ? parse_regions(op) : parse_simple(op));
    }
    end_line();
  }

  Values parse_access(Op op, std::uint32_t count) {
    const Op combine = op == Op::Atomic ? parse_op() : Op::Nop;
    const auto strategy = accept_one_of<Strategy>(spelling::kStrategies).value_or(Strategy::Shared);
    const BufferId buffer = tokens_.take_numbered('@');
    tokens_.expect("[");
    const Values indices = tokens_.peek() == "]" ? Values{} : parse_values();
    tokens_.expect("]");
    const Id component = tokens_.accept("+") ? parse_value() : b_.integer(Type::I32, 0);
    if (op == Op::Load) return b_.load(buffer, indices, component, count);
    const Values values = parse_more_values();
    if (op == Op::Atomic) return b_.atomic(combine, buffer, indices, component, values, strategy);
    b_.store(buffer, indices, component, values);
    return {};
  }

  Values parse_simple(Op op) {
    const Form form = info(op).form;
    if (form == Form::Unary) return {b_.unary(op, parse_value())};
    Values v;
    if (form == Form::Binary || form == Form::Compare || op == Op::Get) {
      v = parse_values(2);
      return {op == Op::Get ? b_.get(v[0], v[1]) : b_.binary(op, v[0], v[1])};
    }
    switch (op) {
      case Op::Select:
        v = parse_values(3);
        return {b_.select(v[0], v[1], v[2])};
      case Op::Fma:
        v = parse_values(3);
        return {b_.fma(v[0], v[1], v[2])};
      case Op::Tangent:
        v = parse_values(3);
        return {b_.tangent(v[0], v[1], v[2])};
      case Op::Cast:
      case Op::BitCast: {
        const Type type = parse_type();
        return {op == Op::Cast ? b_.cast(type, parse_value()) : b_.bit_cast(type, parse_value())};
      }
      case Op::Every:
        return {b_.every(parse_value())};
      case Op::Likely:
        return {b_.likely(parse_value())};
      case Op::Distinct:
        return {b_.distinct(parse_values())};
      case Op::Poison:
      case Op::Check: {
        const std::uint32_t message = tokens_.take_numbered('#');
        tokens_.expect(",");
        v = op == Op::Poison ? parse_values(2) : parse_values();
        if (op == Op::Poison) return {b_.poison(v[0], v[1], message)};
        b_.check(v[0], message, Ids(v).subspan(1));
        return {};
      }
      case Op::Simt: {
        const auto kind = simt_named(tokens_.take());
        if (!kind) tokens_.fail("expected a kind of simt instruction");
        const Id id = b_.simt(*kind, tokens_.at_line_end() ? Values{} : parse_values());
        return info(*kind).has_result ? Values{id} : Values{};
      }
      case Op::Random:
        return {b_.random(parse_type())};
      case Op::Local: {
        const bool is_unset = tokens_.accept("unset");
        const Type type = parse_type();
        const bool sized = !tokens_.at_line_end() && !tokens_.next_starts_with('^');
        const std::uint32_t count = sized ? checked_count(tokens_.take_integer()) : 1;
        if (is_unset) return {b_.unset_local(type, count)};
        return {b_.local(type, count, tokens_.at_line_end() ? kNoId : parse_value())};
      }
      case Op::Set:
        v = parse_values(3);
        b_.set(v[0], v[1], v[2]);
        return {};
      case Op::Update: {
        const Op combine = parse_op();
        v = parse_values(3);
        return {b_.update(combine, v[0], v[1], v[2])};
      }
      case Op::Break:
        b_.break_from(parse_value());
        return {};
      case Op::Continue:
        b_.continue_in(parse_value());
        return {};
      case Op::Call: {
        CallTraits traits{.is_pure = tokens_.accept("pure")};
        const Id function = parse_value();
        if (tokens_.next_starts_with('#')) traits.overflow = tokens_.take_numbered('#');
        if (tokens_.accept("height")) traits.height = parse_count();
        std::vector<Type> results;
        while (type_named(tokens_.peek())) results.push_back(parse_type());
        return b_.call(function, parse_more_values(), results, traits);
      }
      case Op::Report: {
        const std::uint32_t message = tokens_.take_numbered('#');
        b_.report(message, parse_more_values());
        return {};
      }
      default:
        tokens_.fail(fmt::format("{} cannot start a statement", info(op).name));
    }
  }

  // Parses { statements } and returns the values that they yield.
  Values parse_body() {
    if (++depth_ > kMaxNesting) tokens_.fail("regions are nested too deeply");
    tokens_.expect("{");
    tokens_.expect("\n");
    while (tokens_.peek() != "}" && tokens_.peek() != "yield") parse_statement();
    Values yielded;
    if (tokens_.accept("yield")) {
      yielded = parse_values();
      end_line();
    }
    tokens_.expect("}");
    --depth_;
    return yielded;
  }

  Values parse_regions(Op op) {
    const std::string_view label = tokens_.next_starts_with('^') ? tokens_.take() : "^";
    if (repeats(op)) return parse_loop(op, label);
    if (op == Op::If) {
      b_.begin_if(parse_value());
      const Values then_values = parse_body();
      b_.begin_else();
      return b_.end_if(then_values, tokens_.accept("else") ? parse_body() : Values{});
    }
    names_[label] = op == Op::Block ? b_.begin_block() : b_.begin_task(parse_plan());
    if (!parse_body().empty()) tokens_.fail("this region has no results");
    op == Op::Block ? b_.end_block() : b_.end_task();
    return {};
  }

  Plan parse_plan() {
    Plan plan;
    if (tokens_.accept("lanes")) plan.lanes = static_cast<int>(parse_count());
    while (accept_flag(plan, spelling::kPlanFlags)) {
    }
    return plan;
  }

  Values parse_loop(Op op, std::string_view label) {
    Names names;
    Values bounds;
    Values inits;
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!names.empty()) tokens_.expect(",");
      if (!tokens_.next_starts_with('%')) tokens_.fail("expected a name");
      names.push_back(tokens_.take());
      tokens_.expect("=");
      const Id first = parse_value();
      if ((op == Op::For || op == Op::Parallel) && inits.empty() && tokens_.accept("to")) {
        bounds.insert(bounds.end(), {first, parse_value()});
      } else {
        inits.push_back(first);
      }
    }
    const std::uint32_t block_size = tokens_.accept("block_size") ? parse_count() : 0;
    LoopLanes lanes;
    if (tokens_.accept("lanes")) lanes.width = parse_count();
    if (tokens_.accept("fewest")) lanes.fewest = parse_count();
    if (op == Op::Parallel && !inits.empty()) tokens_.fail("a parallel loop carries no values");
    const Id loop = op == Op::While      ? b_.begin_while(inits)
                    : op == Op::Function ? b_.begin_function(inits)
                    : op == Op::For      ? b_.begin_for(bounds, inits, lanes)
                                         : b_.begin_parallel(bounds, block_size);
    names_[label] = loop;
    for (std::size_t k = 0; k < names.size(); ++k) names_[names[k]] = Builder::argument(loop, k);
    Values yielded = parse_body();
    if (op == Op::While) {
      if (yielded.empty()) tokens_.fail("a while must yield its condition");
      b_.begin_while_body(yielded.front(), Ids(yielded).subspan(1));
      tokens_.expect("do");
      yielded = parse_body();
    }
    return op == Op::Function ? b_.end_function(yielded) : b_.end_loop(yielded);
  }

  Tokens tokens_;
  Builder b_;
  std::unordered_map<std::string_view, Id> names_;
  int depth_ = 0;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).run(); }

}  // namespace taichi_like::ir
