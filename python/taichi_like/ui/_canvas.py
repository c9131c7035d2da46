"""A window's canvas. Drawing calls are recorded, and run only if the frame is shown or read."""

from functools import partial
from typing import Any

import numpy as np

from taichi_like._display import arrays
from taichi_like._display.surface import Surface
from taichi_like.ui import _vertices
from taichi_like.ui._frame import Frame
from taichi_like.ui._scene import Scene, Shot
from taichi_like.ui._vertices import GREY

_SOFT_EDGE = 0.5  # pixels, so that a shape's half-covered outline is where its size says


class Canvas:
    """The drawing surface of a window, which `Window.get_canvas` returns.

    Positions are in [0, 1] from the lower left. Radii and widths are fractions of the window's
    height. Colours are (red, green, blue) in [0, 1].
    """

    def __init__(self, surface: Surface, frame: Frame | None = None) -> None:
        self._surface = surface
        self._frame = frame or Frame()
        self._background: tuple[float, ...] = (0.0, 0.0, 0.0)
        self._renderer: Any = None
        self._depth: np.ndarray | None = None

    def set_background_color(self, color: Any) -> None:
        """Sets the colour behind everything, for this frame and later ones."""
        self._background = tuple(arrays.as_colour(color))
        self._frame.open()

    def set_image(self, img: Any) -> None:
        """Stretches an image over the window."""
        image = arrays.as_image(img)
        shared = isinstance(img, np.ndarray) or not hasattr(img, "to_numpy")
        self._frame.add(partial(self._surface.paste, image.copy() if shared else image))

    def contour(
        self, scalar_field: Any, cmap_name: str = "plasma", normalize: bool = False
    ) -> None:
        """Shows a 2-D field's values through one of Matplotlib's colour maps."""
        self.set_image(arrays.false_colours(scalar_field, cmap_name, normalize, self._surface.size))

    def circles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
    ) -> None:
        """Draws a disc at each centre. The `per_vertex_` arrays give each a colour or radius."""
        points = self._in_pixels(centers, "centers")
        radii = _vertices.radii(radius, per_vertex_radius, len(points)) * self._surface.size[1]
        colours = _vertices.colours(color, per_vertex_color, len(points))
        self._frame.add(partial(self._surface.discs, points, radii + _SOFT_EDGE, colours))

    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
    ) -> None:
        """A line for each pair of indices, or of vertices."""
        points, colours = self._shapes(vertices, indices, 2, color, per_vertex_color)
        radius = width * self._surface.size[1] / 2 + _SOFT_EDGE
        self._frame.add(partial(self._surface.lines, points, radius, colours))

    def triangles(
        self, vertices: Any, color: Any = GREY, indices: Any = None, per_vertex_color: Any = None
    ) -> None:
        """A triangle for each three indices, or vertices."""
        points, colours = self._shapes(vertices, indices, 3, color, per_vertex_color)
        self._frame.add(partial(self._surface.triangles, points, colours))

    def vector_field(
        self,
        vector_field: Any,
        arrow_spacing: int = 5,
        scale: float = 0.1,
        width: float = 0.002,
        color: Any = (0, 0, 0),
    ) -> None:
        """An arrow for every `arrow_spacing`-th vector of a 2-D field; the longest is `scale`."""
        self.lines(arrays.sampled_arrows(vector_field, arrow_spacing, scale), width, color=color)

    def scene(self, scene: Scene) -> None:
        """Draws a 3-D scene, and empties its shapes and point lights for the next frame."""
        self._frame.add(partial(self._render, scene._take_shot()))

    def _in_pixels(self, vertices: Any, name: str) -> np.ndarray:
        return self._surface.in_pixels(_vertices.positions(vertices, name)[:, :2])

    def _shapes(
        self, vertices: Any, indices: Any, corners: int, color: Any, per_vertex_color: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        points = self._in_pixels(vertices, "vertices")
        order = _vertices.order(indices, len(points), corners)
        return points[order], _vertices.colours(color, per_vertex_color, len(points))[order]

    def _render(self, shot: Shot) -> None:
        if self._renderer is None:
            from taichi_like.ui._renderer import Renderer

            self._renderer = Renderer(self._surface.size)
        self._depth = self._renderer.draw(shot, self._surface.pixels)

    def _draw(self) -> None:
        self._surface.fill(self._background)
        self._depth = None
        self._frame.draw()

    def _release(self) -> None:
        self._renderer = None
