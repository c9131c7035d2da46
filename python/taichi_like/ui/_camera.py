"""The point of view of a 3-D scene."""

import enum
import time
from typing import Any

import numpy as np

from taichi_like._values.matrix import Vector

_FRAMES_PER_SECOND = 60  # speeds are given for one frame at this rate
_MAX_PITCH = np.pi / 2 - 0.01


class ProjectionMode(enum.Enum):
    """Whether a camera's projection is `Perspective` or `Orthogonal` (orthographic)."""

    Perspective = 0
    Orthogonal = 1


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


class Camera:
    """The point of view of a 3-D scene. It starts at the origin, looking along z with y up."""

    def __init__(self) -> None:
        self.position(0, 0, 0)
        self.lookat(0, 0, 1)
        self.up(0, 1, 0)
        self._mode = ProjectionMode.Perspective
        self._fov = 45.0
        self._left, self._right, self._top, self._bottom = -1.0, 1.0, -1.0, 1.0
        self._near, self._far = 0.1, 1000.0
        self._last_cursor: np.ndarray | None = None
        self._last_time: float | None = None

    def position(self, x: float, y: float, z: float) -> None:
        """Sets where the camera is."""
        self.curr_position = Vector([float(x), float(y), float(z)])

    def lookat(self, x: float, y: float, z: float) -> None:
        """Sets the point that the camera looks at."""
        self.curr_lookat = Vector([float(x), float(y), float(z)])

    def up(self, x: float, y: float, z: float) -> None:
        """Sets the direction that is up in the picture."""
        self.curr_up = Vector([float(x), float(y), float(z)])

    def projection_mode(self, mode: ProjectionMode) -> None:
        """Chooses a perspective or an orthographic projection."""
        self._mode = ProjectionMode(mode)

    def fov(self, fov: float) -> None:
        """Sets the vertical field of view of a perspective projection, in degrees."""
        self._fov = fov

    def left(self, left: float) -> None:
        """Sets the left edge of an orthographic projection. It starts at -1."""
        self._left = left

    def right(self, right: float) -> None:
        """Sets the right edge of an orthographic projection. It starts at 1."""
        self._right = right

    def top(self, top: float) -> None:
        """Sets the y that an orthographic projection maps to -1. It starts at -1."""
        self._top = top

    def bottom(self, bottom: float) -> None:
        """Sets the y that an orthographic projection maps to 1. It starts at 1."""
        self._bottom = bottom

    def z_near(self, z_near: float) -> None:
        """Sets the distance of the nearest visible point. It starts at 0.1."""
        self._near = z_near

    def z_far(self, z_far: float) -> None:
        """Sets the distance of the farthest visible point. It starts at 1000."""
        self._far = z_far

    def get_view_matrix(self) -> np.ndarray:
        """Returns the 4x4 matrix from world to camera space, for use as `row_vector @ matrix`."""
        eye, front, right = self._frame()
        view = np.eye(4, dtype=np.float32)
        view[:3, :3] = np.stack([right, np.cross(right, front), -front], 1)
        view[3, :3] = -eye @ view[:3, :3]
        return view

    def get_projection_matrix(self, aspect: float) -> np.ndarray:
        """Returns the 4x4 projection, also for row vectors. Depth is 1 at z_near and 0 at z_far."""
        near, depth = self._near, self._far - self._near
        matrix = np.zeros((4, 4), np.float32)
        if self._mode is ProjectionMode.Perspective:
            focal = 1 / np.tan(np.radians(self._fov) / 2)
            np.fill_diagonal(matrix, [focal / aspect, focal, near / depth, 0])
            matrix[2, 3], matrix[3, 2] = -1, near * self._far / depth
            return matrix
        low, high = np.array([self._left, self._top]), np.array([self._right, self._bottom])
        np.fill_diagonal(matrix, [*(2 / (high - low)), 1 / depth, 1])
        matrix[3, :3] = [*((low + high) / (low - high)), self._far / depth]
        return matrix

    def track_user_inputs(
        self,
        window: Any,
        movement_speed: float = 1.0,
        yaw_speed: float = 2.0,
        pitch_speed: float = 2.0,
        hold_key: str | None = None,
    ) -> None:
        """W, A, S, D, E and Q move the camera; the mouse turns it, while `hold_key` is down."""
        now = time.monotonic()
        frames = (now - (self._last_time or now)) * _FRAMES_PER_SECOND
        self._last_time = now
        eye, front, right = self._frame()
        up = _unit(self.curr_up.to_numpy())
        ways = {"w": front, "s": -front, "d": right, "a": -right, "e": up, "q": -up}
        steps = [way for key, way in ways.items() if window.is_pressed(key)]
        eye = eye + sum(steps) * movement_speed * frames

        cursor = np.array(window.get_cursor_pos())
        turns = hold_key is None or window.is_pressed(hold_key)
        moved = cursor - self._last_cursor if turns and self._last_cursor is not None else (0, 0)
        self._last_cursor = cursor
        if any(moved):
            yaw = moved[0] * yaw_speed
            pitch = np.clip(np.arcsin(front @ up) + moved[1] * pitch_speed, -_MAX_PITCH, _MAX_PITCH)
            level = np.cross(up, right) * np.cos(yaw) + right * np.sin(yaw)
            front = level * np.cos(pitch) + up * np.sin(pitch)
        if steps or any(moved):
            self.position(*eye)
            self.lookat(*(eye + front))

    def _frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The position, and the directions ahead and to the right."""
        eye = self.curr_position.to_numpy()
        front = _unit(self.curr_lookat.to_numpy() - eye)
        return eye, front, _unit(np.cross(front, self.curr_up.to_numpy()))
