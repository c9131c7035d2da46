// Data-parallel kernels written in C++. This is the one header that a program includes.
#pragma once

#include "taichi_like/api/algebra.h"
#include "taichi_like/api/arrays.h"
#include "taichi_like/api/autodiff.h"
#include "taichi_like/api/capture.h"
#include "taichi_like/api/cells.h"
#include "taichi_like/api/context.h"
#include "taichi_like/api/control.h"
#include "taichi_like/api/errors.h"
#include "taichi_like/api/expr.h"
#include "taichi_like/api/field.h"
#include "taichi_like/api/kernel.h"
#include "taichi_like/api/math.h"
#include "taichi_like/api/operators.h"
#include "taichi_like/api/types.h"
