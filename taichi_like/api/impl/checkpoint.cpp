// docs/checkpoints.md describes the format. The state is a dict of fields and numbers.
#include "taichi_like/api/checkpoint.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "taichi_like/api/impl/files.h"
#include "taichi_like/api/impl/npz.h"
#include "taichi_like/api/impl/observation.h"
#include "taichi_like/api/impl/recorder.h"
#include "taichi_like/core/autodiff/derivatives.h"
#include "taichi_like/core/context.h"
#include "taichi_like/core/recording.h"

namespace taichi_like::checkpoint {
namespace {

using namespace detail::api;
using Json = nlohmann::ordered_json;
using Memory = std::shared_ptr<detail::Field>;

constexpr int kVersion = 1;
constexpr const char* kManifest = "taichi_like.json";
constexpr std::array kDerivatives{std::pair{"grad", detail::Derivative::kGradient},
                                  std::pair{"dual", detail::Derivative::kDual}};

// An array of the file, and the field that it belongs to.
struct Member {
  std::string name;
  Memory field;
};

std::vector<std::int64_t> element_of(const detail::Field& field) {
  std::vector<std::int64_t> extents{field.element().rows, field.element().columns};
  extents.resize(field.element().rank);
  return extents;
}

// What the saving and the loading side must have in common.
Json form_of(const detail::Field& field, const std::string& name) {
  if (field.is_indirect()) {
    throw std::invalid_argument(fmt::format(
        "`{}` lies in Cells, and C++ checkpoints hold only plain fields: copy it into one", name));
  }
  const ir::Buffer& layout = field.layout();
  std::vector<std::int64_t> offset = layout.origin;
  offset.resize(layout.rank);
  return {{"kind", "field"},  {"dtype", ir::name(layout.type)}, {"shape", layout.shape},
          {"offset", offset}, {"element", element_of(field)},   {"levels", Json::array()}};
}

Json describe_field(const Memory& field, const std::string& name, std::vector<Member>& members) {
  Json node = form_of(*field, name);
  node["data"] = name;
  members.push_back({name, field});
  for (const auto& [key, kind] : kDerivatives) {
    if (const Memory derivative = derivative_of(*field, kind))
      node[key] = describe_field(derivative, fmt::format("{}@{}", name, key), members);
  }
  return node;
}

void plan_field(const Json& node, const Memory& field, const std::string& name,
                std::vector<Member>& members) {
  const Json form = form_of(*field, name);
  for (const auto& [key, own] : form.items()) {
    const Json saved = node.is_object() ? node.at(key) : Json("number");
    if (saved == own) continue;
    throw BadFile(
        fmt::format("`{}` has the {} {} in the file, but {} here: make it as the saving "
                    "program did",
                    name, key, saved.dump(), own.dump()));
  }
  members.push_back({node.at("data"), field});
  for (const auto& [key, kind] : kDerivatives) {
    const Memory derivative = derivative_of(*field, kind);
    if (derivative && node.contains(key))
      plan_field(node[key], derivative, fmt::format("{}.{}", name, key), members);
  }
}

ir::Constant constant_of(long double number, ir::Type type) {
  if (ir::is_float(type)) return ir::Constant::of_float(type, static_cast<double>(number));
  return ir::Constant::of_bits(
      type, number < 0 ? static_cast<std::int64_t>(number) : static_cast<std::uint64_t>(number));
}

Json describe_number(ir::Constant value) {
  if (value.type == ir::Type::U1) return value.bits != 0;
  if (!ir::is_float(value.type))
    return ir::is_signed(value.type) ? Json(value.as_int()) : Json(value.bits);
  if (std::isfinite(value.as_float())) return value.as_float();
  return {{"kind", "float"}, {"text", fmt::format("{}", value.as_float())}};
}

ir::Constant read_number(const Json& node, ir::Type type, const std::string& name) {
  std::optional<long double> number;
  if (node.is_boolean()) number = node.get<bool>();
  if (node.is_number_float()) number = node.get<double>();
  if (node.is_number_integer()) number = node.get<std::int64_t>();
  if (node.is_number_unsigned()) number = node.get<std::uint64_t>();
  if (node.is_object() && (node.at("kind") == "float" || node.at("kind") == "int"))
    number = std::strtold(node.at("text").get<std::string>().c_str(), nullptr);
  const int width = ir::bit_width(type) - (ir::is_signed(type) ? 1 : 0);
  const long double past = std::ldexp(1.0L, width);
  if (number && (ir::is_float(type) || (*number == std::floor(*number) && *number < past &&
                                        *number >= (ir::is_signed(type) ? -past : 0))))
    return constant_of(*number, type);
  throw BadFile(fmt::format("`{}` is not a plain number that fits {}", name, ir::name(type)));
}

const Json& find_entry(const Json& state, const std::string& name) {
  if (state.at("kind") == "object" && state.at("parts").contains(name)) return state["parts"][name];
  for (std::size_t k = 0; state.at("kind") == "dict" && k < state.at("keys").size(); ++k) {
    if (state["keys"][k] == name) return state.at("values").at(k);
  }
  throw BadFile(fmt::format("it has no `{}`", name));
}

// Python saves a field once, and refers to it from its other names.
const Json* find_original(const Json& node, const Json& id) {
  if (node.is_object() && node.contains("kind") && node.value("id", Json()) == id) return &node;
  if (!node.is_structured()) return nullptr;
  for (const Json& part : node) {
    if (const Json* found = find_original(part, id)) return found;
  }
  return nullptr;
}

void begin(std::string_view what, Where where) {
  require_host(what, where);
  at_place(where, [&] {
    detail::Recording::forbid(what, "do it before or after");
    if (is_differentiated())
      throw std::invalid_argument(fmt::format("{} cannot be part of a tape: do it outside", what));
  });
}

}  // namespace

// Has access to the entries.
class Transfer {
 public:
  static void save(detail::Context& context, const std::filesystem::path& path,
                   const std::vector<Entry>& entries) {
    Json state{{"kind", "dict"}, {"keys", Json::array()}, {"values", Json::array()}};
    std::vector<Member> members;
    require_names(entries);
    for (const Entry& entry : entries) {
      state["keys"].push_back(entry.name_);
      state["values"].push_back(describe_entry(entry, members));
    }
    std::unique_lock lock(context.launch_mutex());
    const Json manifest{
        {"version", kVersion}, {"random", context.random_counter()}, {"state", state}};
    lock.unlock();
    replace_file(path, [&](const std::filesystem::path& draft) {
      NpzWriter file(draft);
      file.add_file(kManifest, manifest.dump());
      for (const auto& [name, field] : members) {
        std::vector<std::byte> data(field->packed_bytes());
        field->copy_to_host(data.data());
        std::vector<std::int64_t> shape = field->layout().shape;
        std::ranges::copy(element_of(*field), std::back_inserter(shape));
        file.add_array(name, field->layout().type, shape, data);
      }
      for (const Entry& entry : entries) {
        if (!entry.leaves_.empty()) continue;
        const ir::Constant number = number_of(entry);
        file.add_array(entry.name_, number.type, {},
                       std::as_bytes(std::span(&number.bits, 1)).first(ir::byte_size(number.type)));
      }
      file.finish();
    });
  }

  static void load(detail::Context& context, const std::filesystem::path& path,
                   const std::vector<Entry>& entries) {
    const NpzReader file(path);
    const Json manifest = Json::parse(file.file(kManifest));
    if (manifest.at("version") > kVersion) {
      throw BadFile(
          fmt::format("it has format version {}, and this release reads up to {}: upgrade "
                      "taichi_like",
                      manifest["version"].dump(), kVersion));
    }
    std::vector<Member> members;
    std::vector<std::pair<void*, ir::Constant>> numbers;
    for (const Entry& entry : entries) {
      const Json& node = find_entry(manifest.at("state"), entry.name_);
      for (const Leaf& leaf : entry.leaves_) plan_leaf(manifest, node, entry.name_, leaf, members);
      if (!entry.leaves_.empty()) continue;
      if (entry.variable_ == nullptr) {
        throw std::invalid_argument(fmt::format(
            "`{}` is a constant, so it cannot be loaded: give a variable", entry.name_));
      }
      numbers.emplace_back(entry.variable_, read_number(node, to_ir(entry.type_), entry.name_));
    }
    const std::uint64_t counter = manifest.at("random");
    // The whole file is checked before anything changes.
    for (const auto& [name, field] : members) file.array(name, field->packed_bytes());
    for (const auto& [name, field] : members)
      field->copy_from_host(file.array(name, field->packed_bytes()).data());
    for (const auto& [variable, number] : numbers)
      std::memcpy(variable, &number.bits, ir::byte_size(number.type));
    const std::scoped_lock lock(context.launch_mutex());
    context.set_random_counter(counter);
  }

 private:
  static ir::Constant number_of(const Entry& entry) {
    std::uint64_t bits = entry.constant_;
    if (entry.current_) std::memcpy(&bits, entry.current_, ir::byte_size(to_ir(entry.type_)));
    return ir::Constant::of_bits(to_ir(entry.type_), bits);
  }

  static void require_names(const std::vector<Entry>& entries) {
    std::set<std::string> seen;
    const auto is_plain = [](unsigned char c) { return c >= ' ' && !std::strchr("/\\.@", c); };
    for (const Entry& entry : entries) {
      const std::string& name = entry.name_;
      if (!name.empty() && name.size() <= 100 && std::ranges::all_of(name, is_plain) &&
          seen.insert(name).second)
        continue;
      throw std::invalid_argument(fmt::format(
          "each entry needs a name of its own, of 1 to 100 bytes without / \\ . or @, not `{}`",
          name));
    }
  }

  static Json describe_entry(const Entry& entry, std::vector<Member>& members) {
    if (entry.leaves_.empty()) return describe_number(number_of(entry));
    Json whole;
    for (const Leaf& leaf : entry.leaves_) {
      Json* node = &whole;
      std::string name = entry.name_;
      for (const std::string& member : leaf.path) {
        (*node)["kind"] = "struct_field";
        node = &(*node)["members"][member];
        name += "." + member;
      }
      *node = describe_field(leaf.storage.field(), name, members);
    }
    return whole;
  }

  static void plan_leaf(const Json& manifest, const Json& whole, std::string name, const Leaf& leaf,
                        std::vector<Member>& members) {
    const bool is_repeat = whole.is_object() && whole.at("kind") == "same";
    const Json* node = is_repeat ? find_original(manifest, whole.at("as")) : &whole;
    for (const std::string& member : leaf.path) {
      name += "." + member;
      const bool has_it = node && node->contains("members") && node->at("members").contains(member);
      node = has_it ? &node->at("members")[member] : nullptr;
    }
    if (node == nullptr) throw BadFile(fmt::format("it has no `{}`", name));
    plan_field(*node, leaf.storage.field(), name, members);
  }
};

void save(const Context& context, const std::filesystem::path& path,
          const std::vector<Entry>& entries, Where where) {
  begin("saving a checkpoint", where);
  const auto refuse = [&](const std::string& cause) {
    throw FileError(fmt::format("{}: cannot save {}: {}", describe(where), path.string(), cause));
  };
  try {
    at_place(where, [&] { Transfer::save(*Access::state(context), path, entries); });
  } catch (const std::system_error& error) {
    refuse(error.code().message());
  } catch (const Json::type_error&) {
    refuse("a name is not UTF-8");
  }
}

void load(const Context& context, const std::filesystem::path& path,
          const std::vector<Entry>& entries, Where where) {
  begin("loading a checkpoint", where);
  const auto refuse = [&](const std::string& cause) {
    throw FileError(fmt::format("{}: cannot load {}: {}", describe(where), path.string(), cause));
  };
  try {
    at_place(where, [&] { Transfer::load(*Access::state(context), path, entries); });
  } catch (const BadFile& error) {
    refuse(error.what());
  } catch (const Json::exception& error) {
    refuse(fmt::format("its contents do not follow the format ({})", error.what()));
  }
}

}  // namespace taichi_like::checkpoint
