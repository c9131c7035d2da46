// Reorders particles by the cell that they lie in.
#pragma once

#include <array>

#include "taichi_like/library/library.h"

namespace taichi_like::detail::library {

// Sorts the `positions`, which are float vectors of up to 3, by their cell in a grid with a corner
// at `origin`. Only `moved` is reordered, so it usually includes the positions. Cells follow each
// other as in a dense field, and a particle at NaN or very far away goes last.
void sort_by_cell(Library& library, const Items& positions, double cell_size,
                  const std::array<double, 3>& origin, const std::vector<Items>& moved);

}  // namespace taichi_like::detail::library
