// The quantised fields of one kernel.
#pragma once

#include <map>
#include <vector>

#include "codegen/ir/buffer.h"
#include "codegen/quant/word.h"

namespace taichi_like::codegen::quant {

// A buffer of words.
struct Words {
  const Word* word = nullptr;
  bool is_sparse = false;
};

// Where one entry of a quantised field's elements lies.
struct Entry {
  ir::BufferId words = 0;
  std::size_t member = 0;
};

// A quantised field is a buffer of its compute type, with no memory.
struct Uses {
  std::map<ir::BufferId, std::vector<Entry>> fields;
  std::map<ir::BufferId, Words> words;
};

}  // namespace taichi_like::codegen::quant
