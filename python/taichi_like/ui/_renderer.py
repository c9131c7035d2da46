"""Draws a 3-D scene off screen, through moderngl."""

from typing import Any

import numpy as np

from taichi_like._display.optional import require
from taichi_like.ui import _shaders
from taichi_like.ui._scene import MAX_LIGHTS, Shape, Shot

moderngl = require("moderngl", "A 3-D scene")

_MODES = {"particles": moderngl.POINTS, "lines": moderngl.LINES, "mesh": moderngl.TRIANGLES}
_LIBRARIES = {"libgl": "libGL.so.1"}  # the unversioned names come only with -dev packages


def _open_context() -> Any:
    failures = []
    for options in ({"backend": "egl", "libegl": "libEGL.so.1"}, {"libx11": "libX11.so.6"}):
        try:
            return moderngl.create_context(require=330, standalone=True, **_LIBRARIES, **options)
        except Exception as error:  # moderngl raises nothing more specific
            failures.append(str(error))
    raise RuntimeError(
        f"A 3-D scene needs OpenGL 3.3 ({'; '.join(failures)}). On Debian or Ubuntu, run: "
        "apt-get install libegl1 libgl1 libgl1-mesa-dri"
    )


class Renderer:
    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._gl = _open_context()
        self._programs: dict[str, Any] = {}
        self._depth = self._gl.depth_texture(size)
        self._frame = self._gl.framebuffer(self._gl.renderbuffer(size), self._depth)

    def __del__(self) -> None:
        if hasattr(self, "_gl"):
            self._gl.release()

    def draw(self, shot: Shot, pixels: np.ndarray) -> np.ndarray:
        """Draws over (x, y, rgba) pixels, and gives their depths: 0 where there is nothing."""
        width, height = self._size
        view = shot.camera.get_view_matrix()
        lights = np.zeros((MAX_LIGHTS, 2, 3), np.float32)
        for k, (position, colour) in enumerate(shot.lights):
            lights[k] = position @ view[:3, :3] + view[3, :3], colour
        uniforms = {
            "projection": shot.camera.get_projection_matrix(width / height),
            "ambient": shot.ambient,
            "lights": len(shot.lights),
            "light": lights,
            "size": self._size,
        }
        with self._gl:
            self._frame.use()
            self._frame.clear(depth=0.0)
            self._gl.enable(moderngl.DEPTH_TEST)
            self._gl.depth_func = ">"
            for shape in shot.shapes:
                if shape.order.size:
                    self._draw_shape(shape, view, uniforms)
            rows = np.frombuffer(self._frame.read(components=4), np.uint8)
            depth = np.frombuffer(self._depth.read(), np.float32)
        drawn = rows.reshape(height, width, 4).swapaxes(0, 1)
        covered = drawn[..., 3] != 0
        pixels[covered] = drawn[covered] / np.float32(255)
        return depth.reshape(height, width).T

    def _draw_shape(self, shape: Shape, view: np.ndarray, uniforms: dict[str, Any]) -> None:
        gl = self._gl
        if shape.kind not in self._programs:
            self._programs[shape.kind] = gl.program(**_shaders.sources(shape.kind))
        program = self._programs[shape.kind]
        _set_uniforms(program, uniforms | shape.uniforms)
        content = [
            (gl.buffer(np.ascontiguousarray(values, np.float32)), f"{values.shape[1]}f", name)
            for name, values in shape.attributes.items()
        ]
        order = gl.buffer(np.ascontiguousarray(shape.order, np.uint32))
        vertices = gl.vertex_array(program, content, order)
        gl.wireframe = shape.wireframe
        for transform in [np.eye(4)] if shape.transforms is None else shape.transforms:
            model_view = transform.T @ view
            x, y, z = model_view[:3, :3]
            # Normals go by the matrix of cofactors, which needs no inverse.
            turn = np.cross([y, z, x], [z, x, y]) if shape.kind == "mesh" else np.eye(3)
            _set_uniforms(program, {"model_view": model_view, "extra_transform": turn})
            vertices.render(_MODES[shape.kind])
        for resource in (vertices, order, *(buffer for buffer, *_ in content)):
            resource.release()


def _set_uniforms(program: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        uniform = program.get(name, None)  # a shader drops those that it does not use
        if uniform is not None and isinstance(value, np.ndarray):
            uniform.write(np.ascontiguousarray(value, np.float32))
        elif uniform is not None:
            uniform.value = value
