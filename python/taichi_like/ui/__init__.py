"""Windows with a 2-D canvas, a 3-D scene and a panel of widgets."""

from taichi_like._display.gui import GUI
from taichi_like.ui._camera import Camera, ProjectionMode
from taichi_like.ui._canvas import Canvas
from taichi_like.ui._panel import Gui
from taichi_like.ui._scene import Scene
from taichi_like.ui._window import PRESS, RELEASE, Window

SHIFT, CTRL, ALT, CAPSLOCK = GUI.SHIFT, GUI.CTRL, GUI.ALT, "CapsLock"
ESCAPE, RETURN, TAB, BACKSPACE, SPACE = GUI.ESCAPE, GUI.RETURN, GUI.TAB, GUI.BACKSPACE, GUI.SPACE
UP, DOWN, LEFT, RIGHT = GUI.UP, GUI.DOWN, GUI.LEFT, GUI.RIGHT
LMB, MMB, RMB = GUI.LMB, GUI.MMB, GUI.RMB

make_camera = Camera
