"""A 3-D scene: a camera, lights and shapes, gathered anew for each frame."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taichi_like._display import arrays
from taichi_like.ui import _vertices
from taichi_like.ui._camera import Camera
from taichi_like.ui._vertices import GREY

MAX_LIGHTS = 32


@dataclass
class Shape:
    kind: str  # particles, lines or mesh
    attributes: dict[str, np.ndarray]  # of each vertex, by their names in the shaders
    order: np.ndarray
    uniforms: dict[str, Any] = field(default_factory=dict)
    transforms: np.ndarray | None = None  # it is drawn once for each
    wireframe: bool = False


@dataclass
class Shot:
    camera: Camera = field(default_factory=Camera)
    ambient: tuple[float, ...] = (0.0, 0.0, 0.0)
    lights: list[np.ndarray] = field(default_factory=list)  # position and colour
    shapes: list[Shape] = field(default_factory=list)


def _smooth_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """At each vertex, the sum of its triangles' normals, weighted by area."""
    a, b, c = points[triangles.T]
    faces = np.repeat(np.cross(b - a, c - a), 3, 0)
    return np.stack([np.bincount(triangles.ravel(), axis, len(points)) for axis in faces.T], 1)


class Scene:
    """The camera, lights and shapes of a 3-D picture. Fill it in every frame.

    `Canvas.scene` draws it. Surfaces are matte. The `_offset` and `_count` arguments select a range
    of the vertices or indices.
    """

    def __init__(self) -> None:
        self._shot = Shot()

    def set_camera(self, camera: Camera) -> None:
        """Views the scene through a copy of the camera as it is now."""
        if not isinstance(camera, Camera):
            raise TypeError(f"set_camera takes a ti.ui.Camera, not {camera!r}")
        self._shot.camera = copy.deepcopy(camera)

    def ambient_light(self, color: Any) -> None:
        """Sets the light that falls on everything equally."""
        self._shot.ambient = tuple(arrays.as_colour(color))

    def point_light(self, pos: Any, color: Any) -> None:
        """Adds a light at `pos` to this frame. A frame can have 32."""
        if len(self._shot.lights) == MAX_LIGHTS:
            raise ValueError(f"a frame can have at most {MAX_LIGHTS} point lights")
        position = arrays.as_rows(pos, "pos", 3)[0]
        self._shot.lights.append(np.stack([position, arrays.as_colour(color)]))

    def particles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Adds a sphere at each centre."""
        attributes = _painted(centers, color, per_vertex_color)
        count = len(attributes["position"])
        attributes["extra"] = _vertices.radii(radius, per_vertex_radius, count)[:, None]
        order = _vertices.order(None, count, 1, (index_offset, index_count))
        self._shot.shapes.append(Shape("particles", attributes, order))

    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """An unlit line, `width` pixels wide, for each pair of indices or of vertices."""
        attributes = _painted(vertices, color, per_vertex_color)
        ranges = (vertex_offset, vertex_count), (index_offset, index_count)
        order = _vertices.order(indices, len(attributes["position"]), 2, *ranges)
        self._shot.shapes.append(Shape("lines", attributes, order, {"width": width}))

    def mesh(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """A triangle for each three indices or vertices. `two_sided` lights their backs too."""
        attributes = _painted(vertices, color, per_vertex_color)
        points = attributes["position"]
        ranges = (vertex_offset, vertex_count), (index_offset, index_count)
        order = _vertices.order(indices, len(points), 3, *ranges)
        attributes["extra"] = (
            _smooth_normals(points, order)
            if normals is None
            else arrays.one_each(_vertices.positions(normals, "normals"), len(points), "normals")
        )
        uniforms = {"two_sided": bool(two_sided)}
        self._shot.shapes.append(Shape("mesh", attributes, order, uniforms, None, show_wireframe))

    def mesh_instance(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        transforms: Any = None,
        instance_offset: int = 0,
        instance_count: int | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """A mesh, once for each 4x4 matrix of `transforms`. The other arguments are `mesh`'s."""
        matrices = np.eye(4)[None] if transforms is None else np.array(arrays.as_array(transforms))
        if matrices.shape[1:] != (4, 4):
            raise ValueError(f"transforms must have shape (n, 4, 4), not {matrices.shape}")
        self.mesh(
            vertices,
            indices,
            normals,
            color,
            per_vertex_color,
            two_sided,
            vertex_offset,
            vertex_count,
            index_offset,
            index_count,
            show_wireframe,
        )
        self._shot.shapes[-1].transforms = _vertices.part(matrices, instance_offset, instance_count)

    def _take_shot(self) -> Shot:
        """The camera and the ambient light stay for the next frame."""
        shot = self._shot
        self._shot = Shot(shot.camera, shot.ambient)
        return shot


def _painted(vertices: Any, color: Any, per_vertex_color: Any) -> dict[str, np.ndarray]:
    points = _vertices.positions(vertices)
    return {"position": points, "colour": _vertices.colours(color, per_vertex_color, len(points))}
