// Keywords of the IR's text, shared by the printer and the parser.
#pragma once

#include <array>
#include <string_view>

#include "codegen/ir/module.h"

namespace taichi_like::ir::spelling {

inline constexpr std::array<std::string_view, 5> kBufferKinds{"field", "array", "scratch",
                                                              "private", "shared"};
inline constexpr std::array<std::string_view, 4> kStrategies{"shared", "register", "private",
                                                             "block"};
inline constexpr std::array<std::string_view, 3> kMessageKinds{"print", "failure", "fault"};

// A keyword that is printed when the member differs from its default.
template <class Owner>
struct Flag {
  std::string_view word;
  bool Owner::* member;
};

inline constexpr std::array<Flag<Buffer>, 9> kBufferFlags{{{"trusted", &Buffer::trusted},
                                                           {"forgiving", &Buffer::forgiving},
                                                           {"strided", &Buffer::strided},
                                                           {"large", &Buffer::large},
                                                           {"unpadded", &Buffer::padded},
                                                           {"aligned", &Buffer::aligned},
                                                           {"may_alias", &Buffer::may_alias},
                                                           {"uncopyable", &Buffer::uncopyable},
                                                           {"flat", &Buffer::flat}}};
inline constexpr std::array<Flag<Plan>, 5> kPlanFlags{{{"ordered", &Plan::ordered},
                                                       {"serial", &Plan::serial},
                                                       {"flatten", &Plan::flatten},
                                                       {"distributed", &Plan::distributed},
                                                       {"doubted", &Plan::doubted}}};

struct List {
  std::string_view word;
  std::vector<std::int64_t> Buffer::* member;
};

inline constexpr std::array<List, 5> kBufferLists{{{"shape", &Buffer::shape},
                                                   {"origin", &Buffer::origin},
                                                   {"targets", &Buffer::targets},
                                                   {"slice", &Buffer::slice},
                                                   {"reach", &Buffer::reach}}};

}  // namespace taichi_like::ir::spelling
