#include "taichi_like/lang/messages.h"

#include <fmt/format.h>

#include "taichi_like/lang/errors.h"

namespace taichi_like::detail {
namespace {

constexpr std::size_t kMostWidthDigits = 3;

// Checks a format against a type, and normalises it to have a conversion letter but no length
// modifier.
std::string checked_format(std::string_view format, ir::Type type) {
  if (format.empty()) return {};
  std::size_t at = 0;
  const auto skip = [&](std::string_view letters) {
    const std::size_t begin = at;
    at = std::min(format.find_first_not_of(letters, at), format.size());
    return at - begin;
  };
  skip("-+ #0");
  bool is_valid = skip("0123456789") <= kMostWidthDigits;
  if (at < format.size() && format[at] == '.') {
    ++at;
    is_valid &= skip("0123456789") <= kMostWidthDigits;
  }
  std::string prefix(format.substr(0, at));
  if (type == ir::Type::F64 && prefix.find('.') == prefix.npos) prefix += ".12";
  skip("hlL");
  const std::string_view letters = ir::is_float(type)     ? "feEgGFaA"
                                   : ir::is_signed(type)  ? "dixXo"
                                   : type == ir::Type::U1 ? "udixXo"
                                                          : "uxXo";
  const std::string_view rest = format.substr(at);
  if (!is_valid || rest.size() > 1 || (!rest.empty() && letters.find(rest) == letters.npos)) {
    type_error(
        fmt::format("the format '{}' does not suit {}: use flags, a width and a precision "
                    "as in printf, then one of the letters '{}'",
                    format, ir::name(type), letters));
  }
  return prefix + (rest.empty() ? letters[0] : rest[0]);
}

void report(KernelBuilder& kernel, ir::Message::Kind kind, const Text& text) {
  ir::Message message{.kind = kind, .texts = {""}};
  ir::Values values;
  for (const auto& part : text) {
    if (const auto* words = std::get_if<std::string>(&part)) {
      message.texts.back() += *words;
      continue;
    }
    const auto& [value, format] = std::get<Printed>(part);
    const std::string checked = checked_format(format, value.type);
    message.texts.back().append(value.shape.rank, '[');
    for (std::uint32_t k = 0; k < value.shape.size(); ++k) {
      const bool starts_row = value.shape.rank == 2 && k % value.shape.columns == 0;
      if (k > 0) message.texts.back() += starts_row ? "], [" : ", ";
      values.push_back(value.ids[k]);
      message.formats.push_back(checked);
      message.texts.emplace_back();
    }
    message.texts.back().append(value.shape.rank, ']');
  }
  kernel.ir().report(std::move(message), values);
}

}  // namespace

void print(KernelBuilder& kernel, const Text& text) {
  report(kernel, ir::Message::Kind::Print, text);
}

void fail(KernelBuilder& kernel, const Text& text) {
  report(kernel, ir::Message::Kind::Failure, text);
}

void fail_if(KernelBuilder& kernel, ir::Id condition, const Text& text) {
  kernel.ir().begin_if(condition);
  fail(kernel, text);
  kernel.ir().end_if();
}

}  // namespace taichi_like::detail
