#include "taichi_like/core/context.h"
