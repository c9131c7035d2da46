"""Triangle meshes that kernels can query."""

import math
import os
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import ShapeError
from taichi_like._base.scope import require_kernel_scope, user_location
from taichi_like._frontend.library import Parts, library, shifted, viewing
from taichi_like._values.matrix import Vector
from taichi_like._values.struct import Struct, make_struct
from taichi_like.geometry._files import read_mesh
from taichi_like.geometry._lists import as_coordinates, as_grid, require_constructible, update


class TriangleMesh:
    """A surface of triangles with a BVH, for closest points, rays and signed distances in kernels.

    Queries see the points as they were when the mesh was made, refitted or rebuilt.

    Args:
        points: A field or an ndarray of 3-vectors, which the mesh goes on using as `points`. A
            NumPy array of shape (n, 3) is copied into a new field.
        triangles: Three indices each, counted from 0: as vectors, as rows, or in one flat list.
        dtype: The type of that new field. By default it is the default float.
        winding: With False, refits are faster, but there is no `signed_distance`.

    Raises:
        ValueError: An index is out of range, or a coordinate is NaN or too large.

    Example::

        corners = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
        mesh = ti.geometry.TriangleMesh(corners, [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])

        @ti.kernel
        def depth(z: float) -> float:
            return mesh.signed_distance([0.25, 0.25, z])

        assert depth(-2) == 2 and depth(0.125) == -0.125
    """

    _saved_attributes = ("_points", "_parts")

    def __init__(
        self, points: Any, triangles: Any, dtype: Any = None, winding: bool = True
    ) -> None:
        require_constructible("a mesh")
        self._points = as_coordinates(points, "a mesh's points", dtype, (3,))
        self._parts = Parts()
        with viewing(self._points, _in_rows(as_grid(triangles, "a mesh's triangles"))) as views:
            corners, faces = (view.as_vectors() for view in views)
            self._native = _core.TriangleMesh(
                library(), self._parts.allocate, corners, faces, bool(winding)
            )

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], dtype: Any = None, winding: bool = True
    ) -> "TriangleMesh":
        """Reads an OBJ, STL, PLY, OFF or glTF file with trimesh. All its parts become one mesh.

        Raises:
            FileNotFoundError: There is no such file.
            ValueError: The file is damaged, or holds no triangles.
        """
        return read_mesh(path, lambda points, triangles: cls(points, triangles, dtype, winding))

    @property
    def points(self) -> Any:
        """The field or the ndarray of the points. After changing it, call `refit`."""
        return self._points

    @property
    def triangles(self) -> Any:
        """An ndarray with the three indices of each triangle. After changing it, call `rebuild`."""
        return self._parts["triangles"]

    def refit(self) -> None:
        """Takes the points' new positions, and keeps the BVH's structure. It can be captured."""
        update(self._native.refit, self._points)

    def rebuild(self) -> None:
        """A slower `refit`, which also takes new triangles, and suits the BVH to the new shape."""
        update(self._native.rebuild, self._points)

    def closest_point(self, position: Any, max_distance: Any = math.inf) -> Struct:
        """In a kernel, finds the nearest point of the surface, if one lies within `max_distance`.

        Returns:
            A struct of `hit`, `distance`, `point`, `face`, the face's unit `normal`, and the
            `barycentric` weights of its corners. Without a hit, the distance is infinite and the
            face is -1.
        """
        require_kernel_scope("TriangleMesh.closest_point")
        return make_struct(self._native.closest_point(position, max_distance, self._point), None)

    def cast_ray(self, origin: Any, direction: Any, max_distance: Any = math.inf) -> Struct:
        """In a kernel, finds where a ray first meets the surface, from either side.

        `direction` may have any length but zero. The result is like `closest_point`'s.
        """
        require_kernel_scope("TriangleMesh.cast_ray")
        return make_struct(
            self._native.cast_ray(origin, direction, max_distance, self._point), None
        )

    def signed_distance(self, position: Any, max_distance: Any = math.inf) -> Any:
        """In a kernel, the distance to the surface, negative where the winding number exceeds 1/2.

        Beyond `max_distance` it is an infinity of the right sign.
        """
        require_kernel_scope("TriangleMesh.signed_distance")
        return self._native.signed_distance(position, max_distance, self._point)

    def winding_number(self, position: Any) -> Any:
        """In a kernel, about 1 inside the surface and about 0 outside. It has no derivative."""
        require_kernel_scope("TriangleMesh.winding_number")
        return self._native.winding_number(position)

    def _point(self, index: Any) -> Any:
        points = self._points
        if points._element:
            return points[shifted(points, Vector([index]))]
        return [points[shifted(points, Vector([index, axis]))] for axis in range(3)]

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = type(self), self._points, self.triangles, "dipoles" in self._parts
        return _remake, arguments, dict(self._parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parts.copy_from(state)

    def __repr__(self) -> str:
        counts = self._points.shape[0], self.triangles.shape[0]
        return "<TriangleMesh of {} points and {} triangles>".format(*counts)


def _remake(kind: type[TriangleMesh], points: Any, triangles: Any, winding: bool) -> TriangleMesh:
    return kind(points, triangles, winding=winding)


def _in_rows(triangles: Any) -> Any:
    is_array = isinstance(triangles, np.ndarray)
    if len(triangles.shape) != 1 or (not is_array and triangles._element):
        return triangles
    if triangles.shape[0] % 3 or not triangles.shape[0]:
        raise ShapeError(
            f"{user_location()}: a mesh needs three indices for each triangle, and at least one "
            f"triangle, but there are {triangles.shape[0]} indices"
        )
    return (triangles if is_array else triangles.to_numpy()).reshape(-1, 3)
