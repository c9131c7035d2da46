#include "taichi_like/core/launch/messages.h"

#include <fmt/format.h>
#include <fmt/printf.h>

#include <cctype>

namespace taichi_like::detail {
namespace {

std::string format_value(ir::Constant value, std::string format) {
  const bool is_real = is_float(value.type);
  const char* usual = value.type == ir::Type::F64 ? ".12f" : is_real ? "f" : "d";
  if (format.empty()) format = usual;
  if (std::isalpha(static_cast<unsigned char>(format.back())) == 0) format += is_real ? 'f' : 'd';
  format.insert(0, "%");
  try {
    if (std::string_view("aAeEfFgG").find(format.back()) != std::string_view::npos) {
      return fmt::sprintf(format, value.as_float());
    }
    const bool shows_sign = is_signed(value.type) && (format.back() == 'd' || format.back() == 'i');
    if (shows_sign) return fmt::sprintf(format, value.as_int());
    if (format.back() == 'd' || format.back() == 'i') format.back() = 'u';
    return is_real ? format_value(value, "") : fmt::sprintf(format, value.bits);
  } catch (const fmt::format_error&) {
    return format_value(value, "");  // fall back to the default format
  }
}

std::string trace(const ir::Signature& signature, ir::Location location) {
  std::string text;
  for (; location.line != 0 && location.frame < signature.frames.size();
       location = signature.frames[location.frame].caller) {
    const ir::Frame& frame = signature.frames[location.frame];
    text.insert(0, fmt::format("\n  File \"{}\", line {}, in {}", frame.file, location.line,
                               frame.function));
  }
  return text;
}

}  // namespace

std::string text_of(const ir::Signature& signature, std::uint32_t number, const abi::Word* values) {
  const ir::Message& message = signature.messages.at(number);
  // The value of such a message is the number of the one that is meant.
  if (!message.formats.empty() && message.formats.front() == "message")
    return text_of(signature, static_cast<std::uint32_t>(values[0]), nullptr);
  std::string text = message.texts.front();
  for (std::size_t k = 0; k < message.types.size(); ++k) {
    text += format_value(ir::Constant::of_bits(message.types[k], values[k]), message.formats[k]);
    text += message.texts[k + 1];
  }
  if (message.kind != ir::Message::Kind::Print)
    text += fmt::format("\nin kernel `{}`{}", signature.name, trace(signature, message.location));
  return text;
}

void Transcript::add(const ir::Signature& signature, std::uint32_t number,
                     const abi::Word* values) {
  const ir::Message::Kind kind = signature.messages.at(number).kind;
  stopped |= kind == ir::Message::Kind::Failure;
  if (kind == ir::Message::Kind::Print) {
    output += text_of(signature, number, values);
  } else if (failure.empty()) {
    failure = text_of(signature, number, values);
  }
}

void Transcript::append(const Transcript& later) {
  if (!later.output.empty()) output += later.output;
  if (failure.empty() && !later.failure.empty()) failure = later.failure;
  stopped |= later.stopped;
}

}  // namespace taichi_like::detail
