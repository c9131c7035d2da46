#include "tests/fake_cuda/ptx/mnemonics.h"

#include <cfenv>
#include <set>

#include "tests/fake_cuda/ptx/operations.h"

namespace fake_cuda::ptx {
namespace {

template <typename Value>
using Names = std::map<std::string_view, Value>;

template <typename Value>
std::optional<Value> look_up(const Names<Value>& names, std::string_view word) {
  const auto found = names.find(word);
  return found == names.end() ? std::nullopt : std::optional(found->second);
}

const Names<int> kRoundings = {
    {"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};

const Names<Instruction::Kind> kKinds = {
    {"ld", Instruction::kLoad},           {"st", Instruction::kStore},
    {"atom", Instruction::kAtomic},       {"red", Instruction::kAtomic},
    {"bra", Instruction::kBranch},        {"brx", Instruction::kBranch},
    {"call", Instruction::kCall},         {"ret", Instruction::kReturn},
    {"exit", Instruction::kExit},         {"activemask", Instruction::kActiveMask},
    {"shfl", Instruction::kWarpSync},     {"vote", Instruction::kWarpSync},
    {"match", Instruction::kWarpSync},    {"bar", Instruction::kBlockSync},
    {"barrier", Instruction::kBlockSync}, {"membar", Instruction::kFence},
    {"fence", Instruction::kFence},       {"prefetch", Instruction::kFence}};

// These change nothing where one thread runs at a time. Operands show a vector's length.
const std::set<std::string_view> kIgnored = {"approx",  "full", "noftz", "nc",  "volatile",
                                             "relaxed", "cta",  "gpu",   "sys", "sync",
                                             "to",      "v2",   "v4",    "v8"};

// Whether the word is a flag, which is then noted.
bool read_flag(Instruction& at, std::string_view word) {
  const bool to_integer = word.size() == 3 && word.ends_with('i');
  if (const auto mode = look_up(kRoundings, to_integer ? word.substr(0, 2) : word)) {
    if (*mode != FE_TONEAREST) at.rounding = mode;
    at.rounds_to_integer = to_integer;
  } else if (const auto space = space_named(word)) {
    at.space = *space;
  } else if (word == "ftz") {
    at.flushes = true;
  } else if (word == "sat") {
    at.saturates = true;
  } else if (word == "aligned") {
    at.is_aligned = true;
  } else {
    return kIgnored.contains(word);
  }
  return true;
}

}  // namespace

std::optional<Type> type_named(std::string_view word) {
  if (word == "pred") return Type{Type::kUnsigned, 1};
  const auto kind = look_up<Type::Kind>(
      {{"b", Type::kUnsigned}, {"u", Type::kUnsigned}, {"s", Type::kSigned}, {"f", Type::kFloat}},
      word.substr(0, 1));
  if (!kind) return std::nullopt;
  const auto bits = look_up<int>({{"8", 8}, {"16", 16}, {"32", 32}, {"64", 64}}, word.substr(1));
  return bits ? std::optional(Type{*kind, *bits}) : std::nullopt;
}

std::optional<Space> space_named(std::string_view word) {
  return look_up<Space>({{"global", Space::kGlobal},
                         {"const", Space::kGlobal},
                         {"shared", Space::kShared},
                         {"local", Space::kLocal},
                         {"param", Space::kParameter}},
                        word);
}

Instruction read_mnemonic(std::string_view mnemonic) {
  const auto next_word = [&] {
    const std::string_view word = mnemonic.substr(0, mnemonic.find('.'));
    mnemonic.remove_prefix(std::min(word.size() + 1, mnemonic.size()));
    return word;
  };
  Instruction at{.name = std::string(next_word())};
  at.kind = look_up(kKinds, at.name).value_or(Instruction::kCompute);
  at.is_aligned = at.name == "bar";
  std::vector<Type> types;
  while (!mnemonic.empty()) {
    const std::string_view word = next_word();
    const bool is_pair = word.size() > 3 && word.ends_with("x2");
    if (const auto type = type_named(word.substr(0, word.size() - (is_pair ? 2 : 0)))) {
      types.push_back(*type);
      at.is_pair |= is_pair;
    } else if (!read_flag(at, word)) {
      (at.name += '.') += word;
    }
  }
  if (at.name == "bar.warp") at.kind = Instruction::kWarpSync;
  if (!types.empty()) at.result = types.front(), at.source = types.back();
  if (at.name.ends_with(".wide")) at.result.bits *= 2;
  return at;
}

void complete(Instruction& at) {
  at.output = at.result;
  if (at.kind == Instruction::kAtomic) {
    at.name.erase(0, at.name.find('.') + 1);
    at.flushes = at.result.bits == 32 && at.space != Space::kShared;
  } else if (at.kind != Instruction::kCompute) {
    return;
  } else if (at.name == "mov") {
    at.output.bits /= at.outputs.size();
    if (at.inputs.size() > 1) at.name = "pack";
  } else if (at.is_pair && at.outputs.size() == 1) {
    at.output.bits *= 2;
  }
  if (at.name.ends_with(".cc")) at.outputs.push_back({.index = kCarry});
  if (at.name.starts_with("addc") || at.name.starts_with("subc") || at.name.starts_with("madc")) {
    at.inputs.push_back({.index = kCarry});
    if (at.name.ends_with(".cc")) at.name.resize(at.name.size() - 3);
  }
  const auto operation = find_operation(at);
  if (!operation) throw Fault(Fault::kInvalidPtx, "the emulator lacks " + at.name);
  at.operation = *operation;
}

}  // namespace fake_cuda::ptx
