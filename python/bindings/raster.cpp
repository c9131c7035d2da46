// Drawing libraries take one Python call for each shape, or round positions to whole pixels, and a
// simulation shows hundreds of thousands of slowly moving particles. So these loops are our own.
#include "python/bindings/raster.h"

#include <pybind11/numpy.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <arm_neon.h>
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <stdexcept>

namespace taichi_like::python {
namespace {

namespace py = pybind11;

using Pixels = py::array_t<float, py::array::c_style>;  // (x, y, rgba), with y upwards
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;
using Colour = float __attribute__((vector_size(16), aligned(4)));

// One row of `width` floats for each of `count` things, or a single row for all.
class Rows {
 public:
  Rows(const Floats& array, py::ssize_t count, py::ssize_t width)
      : data_(array.data()), step_(array.size() == width ? 0 : width) {
    if (step_ != 0 && array.size() != count * width)
      throw std::invalid_argument("the arrays' lengths differ");
  }
  const float* operator[](py::ssize_t k) const { return data_ + (k * step_); }
  Colour colour(py::ssize_t k) const {
    return Colour{(*this)[k][0], (*this)[k][1], (*this)[k][2], 1};
  }

 private:
  const float* data_;
  py::ssize_t step_;
};

// The pixels whose centres lie in [low, high]. Empty if either bound is NaN.
struct Span {
  Span(float low, float high, py::ssize_t size) {
    if (!(low <= high)) return;
    const auto limit = static_cast<float>(size);
    begin = static_cast<py::ssize_t>(std::clamp(low + 0.5F, 0.0F, limit));
    end = static_cast<py::ssize_t>(std::clamp(high + 0.5F, 0.0F, limit));
  }
  py::ssize_t begin = 0;
  py::ssize_t end = 0;
};

float centre(py::ssize_t pixel) { return static_cast<float>(pixel) + 0.5F; }

// In both, the clamp turns NaN into 0.
#ifdef __x86_64__
Colour unit_clamp(Colour value) {
  return _mm_min_ps(_mm_max_ps(value, _mm_setzero_ps()), _mm_set1_ps(1));
}
Colour roots(Colour value) { return _mm_sqrt_ps(value); }
#else
Colour unit_clamp(Colour value) {
  return vminq_f32(vmaxnmq_f32(value, vdupq_n_f32(0)), vdupq_n_f32(1));
}
Colour roots(Colour value) { return vsqrtq_f32(value); }
#endif

class Canvas {
 public:
  explicit Canvas(Pixels& pixels) : data_(reinterpret_cast<Colour*>(pixels.mutable_data())) {
    if (pixels.ndim() != 3 || pixels.shape(2) != 4) throw std::invalid_argument("not a canvas");
    width = pixels.shape(0);
    height = pixels.shape(1);
  }

  Colour& at(py::ssize_t x, py::ssize_t y) const { return data_[(x * height) + y]; }
  void blend(py::ssize_t x, py::ssize_t y, Colour colour, float share) const {
    at(x, y) = (at(x, y) * (1 - share)) + (colour * share);
  }

  // Always inlined, or GCC sees a function with no effect and drops the call.
  [[gnu::always_inline]] void prefetch_around(const float* point) const {
    const Span xs(point[0] - 1.5F, point[0] + 1.5F, width);
    const Span ys(point[1] - 1.5F, point[1] + 1.5F, height);
    for (py::ssize_t x = xs.begin; x < xs.end; ++x) {
      __builtin_prefetch(data_ + (x * height) + ys.begin);
      __builtin_prefetch(data_ + (x * height) + ys.end);
    }
  }

  py::ssize_t width;
  py::ssize_t height;

 private:
  Colour* data_;
};

void fill(Pixels pixels, float red, float green, float blue) {
  const Canvas canvas(pixels);
  for (py::ssize_t k = 0; k < canvas.width * canvas.height; ++k)
    canvas.at(0, k) = Colour{red, green, blue, 1};
}

// Stretches an image of one to four channels over the canvas.
void paste(Pixels pixels, const Floats& image) {
  const Canvas canvas(pixels);
  if (image.ndim() != 3 || image.size() == 0) throw std::invalid_argument("not an image");
  const py::ssize_t channels = image.shape(2);
  const py::ssize_t rows = image.shape(1);
  for (py::ssize_t x = 0; x < canvas.width; ++x) {
    const float* column = image.data(((2 * x) + 1) * image.shape(0) / (2 * canvas.width), 0, 0);
    for (py::ssize_t y = 0; y < canvas.height; ++y) {
      const float* p =
          column +
          (channels * (rows == canvas.height ? y : ((2 * y) + 1) * rows / (2 * canvas.height)));
      canvas.at(x, y) = channels == 1
                            ? Colour{p[0], p[0], p[0], 1}
                            : Colour{p[0], p[1], channels > 2 ? p[2] : 0, channels > 3 ? p[3] : 1};
    }
  }
}

void discs(Pixels pixels, const Floats& centres, const Floats& radii, const Floats& colours) {
  const Canvas canvas(pixels);
  const py::ssize_t count = centres.size() / 2;
  const Rows points(centres, count, 2);
  const Rows radius(radii, count, 1);
  const Rows paint(colours, count, 3);
  for (py::ssize_t k = 0; k < count; ++k) {
    // Particles are unordered, so without a prefetch each would miss the cache.
    if (constexpr py::ssize_t kAhead = 8; k + kAhead < count)
      canvas.prefetch_around(points[k + kAhead]);
    const float r = *radius[k];
    const Colour colour = paint.colour(k);
    const float x0 = points[k][0];
    const float y0 = points[k][1];
    const Span xs(x0 - r, x0 + r, canvas.width);
    const Span ys(y0 - r, y0 + r, canvas.height);
    for (py::ssize_t x = xs.begin; x < xs.end; ++x) {
      const float dx = centre(x) - x0;
      for (py::ssize_t y = ys.begin; y < ys.end; y += 4) {
        const Colour dy = Colour{0, 1, 2, 3} + (centre(y) - y0);
        const Colour shares = unit_clamp(r - roots((dx * dx) + (dy * dy)));
#pragma GCC unroll 4
        for (int step = 0; step < 4; ++step) {
          if (y + step < ys.end) canvas.blend(x, y + step, colour, shares[step]);
        }
      }
    }
  }
}

// Lines with round ends. Points and colours come in pairs.
void segments(Pixels pixels, const Floats& ends, const Floats& radii, const Floats& colours) {
  const Canvas canvas(pixels);
  const py::ssize_t count = ends.size() / 4;
  const Rows points(ends, count, 4);
  const Rows radius(radii, count, 1);
  const Rows paint(colours, 2 * count, 3);
  for (py::ssize_t k = 0; k < count; ++k) {
    const float* p = points[k];
    const float r = *radius[k];
    const float ux = p[2] - p[0];
    const float uy = p[3] - p[1];
    const float inverse = 1 / std::max((ux * ux) + (uy * uy), 1e-12F);
    const Colour from = paint.colour(2 * k);
    const Colour change = paint.colour((2 * k) + 1) - from;
    const Span xs(std::min(p[0], p[2]) - r, std::max(p[0], p[2]) + r, canvas.width);
    for (py::ssize_t x = xs.begin; x < xs.end; ++x) {
      const float dx = centre(x) - p[0];
      // Only the part of the line within r of this column can touch it.
      const auto y_at = [&](float offset, float if_upright) {
        return p[1] + (uy * (ux == 0 ? if_upright : std::clamp((dx + offset) / ux, 0.0F, 1.0F)));
      };
      const auto [low, high] = std::minmax({y_at(-r, 0), y_at(r, 1)});
      const Span ys(low - r, high + r, canvas.height);
      for (py::ssize_t y = ys.begin; y < ys.end; ++y) {
        const float dy = centre(y) - p[1];
        const float t = std::clamp(((dx * ux) + (dy * uy)) * inverse, 0.0F, 1.0F);
        const float ex = dx - (t * ux);
        const float ey = dy - (t * uy);
        canvas.blend(x, y, from + (change * t),
                     std::clamp(r - std::sqrt((ex * ex) + (ey * ey)), 0.0F, 1.0F));
      }
    }
  }
}

// Edges are hard, so that the triangles of a mesh leave no seams. Points and colours come in
// threes.
void triangles(Pixels pixels, const Floats& corners, const Floats& colours) {
  const Canvas canvas(pixels);
  const py::ssize_t count = corners.size() / 6;
  const Rows points(corners, count, 6);
  const Rows paint(colours, 3 * count, 3);
  for (py::ssize_t k = 0; k < count; ++k) {
    const float* p = points[k];
    const auto [left, right] = std::minmax({p[0], p[2], p[4]});
    const auto [bottom, top] = std::minmax({p[1], p[3], p[5]});
    const Span xs(left, right, canvas.width);
    const Span ys(bottom, top, canvas.height);
    for (py::ssize_t x = xs.begin; x < xs.end; ++x) {
      for (py::ssize_t y = ys.begin; y < ys.end; ++y) {
        const auto area = [&](int a, int b) {
          return ((p[a] - centre(x)) * (p[b + 1] - centre(y))) -
                 ((p[b] - centre(x)) * (p[a + 1] - centre(y)));
        };
        const std::array weights{area(2, 4), area(4, 0), area(0, 2)};
        const float total = weights[0] + weights[1] + weights[2];
        if (total == 0 || !std::ranges::all_of(weights, [&](float w) { return w * total >= 0; }))
          continue;
        Colour colour{};
        for (int corner = 0; corner < 3; ++corner)
          colour += paint.colour((3 * k) + corner) * (weights[corner] / total);
        canvas.at(x, y) = colour;
      }
    }
  }
}

// Converts the canvas to screen order: rows of 8-bit RGB, from the top.
py::array_t<std::uint8_t> to_rows(Pixels pixels) {
  constexpr py::ssize_t kStrip = 16;  // columns at a time, to stay in the cache
  const Canvas canvas(pixels);
  py::array_t<std::uint8_t> rows({canvas.height, canvas.width, py::ssize_t{3}});
  std::uint8_t* bytes = rows.mutable_data();
  for (py::ssize_t strip = 0; strip < canvas.width; strip += kStrip) {
    for (py::ssize_t y = 0; y < canvas.height; ++y) {
      std::uint8_t* out = bytes + (3 * (((canvas.height - 1 - y) * canvas.width) + strip));
      for (py::ssize_t x = strip; x < std::min(strip + kStrip, canvas.width); ++x) {
        const Colour colour = (unit_clamp(canvas.at(x, y)) * 255) + 0.5F;
        for (int channel = 0; channel < 3; ++channel)
          *out++ = static_cast<std::uint8_t>(colour[channel]);
      }
    }
  }
  return rows;
}

}  // namespace

void bind_raster(py::module_& module) {
  module.def("raster_fill", fill);
  module.def("raster_paste", paste);
  module.def("raster_discs", discs);
  module.def("raster_segments", segments);
  module.def("raster_triangles", triangles);
  module.def("raster_to_rows", to_rows);
}

}  // namespace taichi_like::python
