"""Every file that is written is complete or absent."""

import errno
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from taichi_like._base.files import replacing


def put(path, content):
    with replacing(path) as draft:
        draft.write_bytes(content)


def killed_while_writing(path):
    source = f"""
import os, signal
from taichi_like._base.files import replacing
with replacing({str(path)!r}) as draft:
    draft.write_bytes(b"half of the new one")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", source]).returncode == -signal.SIGKILL


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    put(real, b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    put(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new"
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_new_file_has_the_usual_mode(tmp_path):
    put(tmp_path / "ours", b"")
    (tmp_path / "plain").write_bytes(b"")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_interruption_leaves_only_the_earlier_file(tmp_path):
    put(tmp_path / "a", b"old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a", durable=True) as draft:
        draft.write_bytes(b"new")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_bytes() == b"old"


def test_a_kill_leaves_the_earlier_file_and_one_draft_that_is_no_frame(tmp_path):
    frame = tmp_path / "000001.png"
    put(frame, b"old")
    killed_while_writing(frame)
    killed_while_writing(frame)
    assert frame.read_bytes() == b"old" and len(os.listdir(tmp_path)) == 2
    assert list(tmp_path.glob("*.png")) == list(tmp_path.glob("0*")) == [frame]
    put(frame, b"new")
    assert list(tmp_path.iterdir()) == [frame] and frame.read_bytes() == b"new"


def test_what_still_writes_to_a_left_draft_cannot_reach_the_next_file(tmp_path):
    killed_while_writing(tmp_path / "a")
    with open(next(tmp_path.iterdir()), "wb") as orphan:
        put(tmp_path / "a", b"new")
        orphan.write(b"late")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_writers_of_one_file_take_turns(tmp_path):
    path = tmp_path / "a"

    def write(letter):
        for _ in range(50):
            with replacing(path) as draft, open(draft, "wb", buffering=0) as file:
                for _ in range(20):
                    file.write(letter)
            content = path.read_bytes()
            assert content == content[:1] * 20 and content

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [b"a", b"b", b"c", b"d"]))
    assert os.listdir(tmp_path) == ["a"]


def test_a_pipe_is_written_in_place(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    put(pipe, b"through")
    reader.join()
    assert received == [b"through"] and pipe.is_fifo()


def test_errors_name_the_users_path(tmp_path):
    for path, code in [(tmp_path / "missing" / "a", errno.ENOENT), (tmp_path, errno.EISDIR)]:
        with pytest.raises(OSError) as raised:
            put(path, b"")
        assert (raised.value.errno, raised.value.filename) == (code, str(path))


@pytest.mark.parametrize("name", ["n" * 251 + ".png", "é" * 125 + ".png"], ids=["ascii", "wide"])
def test_the_longest_name(tmp_path, name):
    put(tmp_path / name, b"whole")
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes() == b"whole"


WRITERS = {
    **{
        f"a.{ending}": "ti.tools.imwrite(noise((n, n, 3)), name)"
        for ending in ("png", "jpg", "bmp", "tif", "ppm", "tga")
    },
    "gui.bmp": "gui = ti.GUI('', n, show_gui=False); gui.show(name)",
    "ui.bmp": "ti.ui.Window('', n, show_window=False).save_image(name)",
    "a.ply": "cloud(n).export(name)",
    "text.ply": "cloud(n).export_ascii(name)",
    "a.vtr": "ti.tools.write_vtk(noise((n, n)), 'a')",
    "a.vti": "ti.tools.write_vtk_grid(name, {'a': noise((n, n))})",
    "a.vtp": "ti.tools.write_vtk_particles(name, noise((n, 3)))",
    "a.vtu": "ti.tools.write_vtk_mesh(name, noise((n, 3)), [0, 1], 'line')",
    "s.pvd": "ti.tools.VTKSeries(name).write_particles(0, noise((n, 3)))",
    "video.mp4": "film(n).make_video(gif=False)",
    "video.gif": "film(n).make_video(mp4=False)",
}


def test_a_full_disk_raises_and_keeps_the_earlier_file(run_program, tmp_path):
    (tmp_path / "out").mkdir()
    run_program(f"""
        import os, pathlib, resource
        import numpy as np

        noise = np.random.default_rng(0).random
        os.chdir({str(tmp_path / "out")!r})

        def cloud(n):
            writer = ti.tools.PLYWriter(n * n)
            writer.add_vertex_pos(*noise((3, n * n)))
            return writer

        def film(n):
            video = ti.tools.VideoManager(".", automatic_build=False)
            video.write_frames(noise((n, 16, 16, 3)))
            return video

        def files():
            found = pathlib.Path().rglob("*")
            return {{f: f.read_bytes() for f in found if f.is_file() and f.parts[0] != "frames"}}

        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        for name, write in {WRITERS!r}.items():
            n = 2
            exec(write)
            n, earlier = 200, files()
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
            try:
                exec(write)
            except (OSError, RuntimeError) as error:
                assert name.removesuffix(".pvd") in str(error), error
            else:
                raise SystemExit(f"no error for {{name}}")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            assert pathlib.Path(name) in earlier and files() == earlier, name
    """)
