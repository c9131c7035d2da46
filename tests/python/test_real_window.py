"""Windows on an X server of the test's own, driven by xdotool."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)

HELPERS = """
import os, subprocess, time
from PIL import ImageGrab

def act(command):
    subprocess.run(["xdotool", *command.split()], check=True, timeout=20)

def point_at(x, y):
    window = f"search --sync --onlyvisible --pid {os.getpid()}"
    act(f"{window} windowfocus mousemove --window %1 {x} {y}")

def until(frame, wanted):
    deadline = time.monotonic() + 20
    while not wanted():
        assert time.monotonic() < deadline
        frame()
"""


@pytest.fixture(scope="module")
def display():
    reader, writer = os.pipe()
    command = f"Xvfb -displayfd {writer} -nolisten tcp -screen 0 640x480x24"
    with subprocess.Popen(command.split(), pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        with os.fdopen(reader) as numbers:
            yield ":" + numbers.readline().strip()
        server.terminate()


@pytest.fixture
def run_on_display(run_program, display, monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    return lambda source: run_program(HELPERS + source, DISPLAY=display, SDL_VIDEODRIVER="x11")


def test_gui_shows_its_frame_and_hears_keys_mouse_and_widgets(run_on_display):
    run_on_display("""
gui = ti.GUI("plain", (400, 300), background_color=0x102030)
size, button = gui.slider("size", 0, 10), gui.button("go")
gui.show()
point_at(100, 74)
until(gui.show, lambda: gui.get_cursor_pos() == (0.25, 0.75))
until(gui.show, lambda: ImageGrab.grab().getpixel((320, 300)) == (0x10, 0x20, 0x30))

act("keydown Left mousedown 3")
until(gui.show, lambda: gui.get_event((gui.PRESS, gui.LEFT)))
until(gui.show, lambda: gui.get_event(gui.RMB))
assert gui.event.pos == (0.25, 0.75) and gui.is_pressed(gui.LEFT) and gui.is_pressed("x", gui.RMB)
act("keyup Left mouseup 3 key a click 4")
until(gui.show, lambda: gui.get_event((gui.RELEASE, "a")))
until(gui.show, lambda: gui.get_event(gui.WHEEL))
assert gui.event.delta[1] > 0 and not gui.is_pressed(gui.LEFT, gui.RMB)

point_at(243, 12)
act("click 1")
until(gui.show, lambda: abs(size.value - 5) < 0.01)
point_at(180, 34)
act("click 1")
until(gui.show, lambda: gui.get_event((gui.PRESS, button)))

import pygame
pygame.event.post(pygame.event.Event(pygame.QUIT))
until(gui.show, lambda: not gui.running)
""")


def test_ui_window_hears_keys_and_moves_its_camera_and_widgets(run_on_display):
    run_on_display("""
window = ti.ui.Window("rich", (400, 300))
camera, ticked = ti.ui.Camera(), False

def frame():
    global ticked
    camera.track_user_inputs(window, hold_key=ti.ui.RMB)
    with window.get_gui().sub_window("panel", 0, 0, 0.5, 0.3) as panel:
        ticked = panel.checkbox("tick", ticked)
    window.show()

frame()
point_at(10, 34)
act("click 1")
until(frame, lambda: ticked)
act("keydown w")
until(frame, lambda: camera.curr_position.z > 0)
act("keyup w key Escape")
until(frame, lambda: any(e.key == ti.ui.ESCAPE for e in window.get_events(ti.ui.PRESS)))
assert ticked and camera.curr_position.x == 0
""")


@pytest.mark.parametrize("window", ["ti.GUI('w', 32)", "ti.ui.Window('w', (32, 32))"])
@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        (signal.SIGTERM, "signal.SIG_DFL", -signal.SIGTERM),
        (signal.SIGTERM, "lambda *_: sys.exit(7)", 7),
        (signal.SIGINT, "signal.default_int_handler", -signal.SIGINT),
        (signal.SIGINT, "signal.SIG_DFL", -signal.SIGINT),
    ],
)
def test_a_signal_acts_as_it_would_without_a_window(display, window, number, handler, status):
    source = f"""
import os, signal, sys
import taichi_like as ti
signal.signal({number.value}, {handler})
window = {window}
assert window._screen.is_visible and "SDL_NO_SIGNAL_HANDLERS" not in os.environ
os.kill(os.getpid(), {number.value})
for _ in range(10):
    window.show()
"""
    variables = {**os.environ, "DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
    variables.pop("SDL_NO_SIGNAL_HANDLERS", None)
    ended = subprocess.run([sys.executable, "-c", source], env=variables, capture_output=True)
    assert ended.returncode == status, ended.stderr


def test_a_display_that_does_not_answer_means_off_screen(run_program, tmp_path):
    result = run_program(
        "ti.GUI('lost', 8).show()", DISPLAY=tmp_path / "none:0", SDL_VIDEODRIVER="x11"
    )
    assert "runs off screen" in result.stderr
