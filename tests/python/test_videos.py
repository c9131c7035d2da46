"""ti.tools.VideoManager."""

import os
import types
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

import taichi_like as ti


def manager(folder, name=None, **options):
    return ti.tools.VideoManager(folder, name, **{"automatic_build": False, **options})


def greys(*levels, size=(16, 8)):
    return [np.full((*size, 3), level, np.uint8) for level in levels]


def mp4(video):
    facts, *frames = imageio_ffmpeg.read_frames(video.get_output_filename(".mp4"))
    return np.array([np.frombuffer(f, np.uint8).reshape(*facts["size"][::-1], 3) for f in frames])


def gif(video):
    with Image.open(video.get_output_filename(".gif")) as file:
        return np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(file)])


def assert_shows(video, *levels):
    video.make_video()
    for frames in (mp4(video), gif(video)):
        assert frames.mean((1, 2, 3)) == pytest.approx(levels, abs=3)


def test_videos_have_every_frame(tmp_path):
    video = manager(tmp_path / "50% done: é")
    video.write_frames(np.full((33, 17, 3), shade / 4) for shade in range(5))
    assert_shows(video, 0, 64, 128, 191, 255)
    assert mp4(video).shape == gif(video).shape == (5, 16, 32, 3)
    assert video.get_frame_directory() == str(tmp_path / "50% done: é" / "frames")
    assert sorted(os.listdir(video.get_frame_directory())) == [f"00000{k}.png" for k in range(5)]


def test_colours_and_corners_stay_in_place(tmp_path):
    video, frames = manager(tmp_path), np.zeros((4, 32, 16, 3), np.uint8)
    for k in range(4):
        frames[k, :16, 8:, k % 3] = 255
    video.write_frames(frames)
    video.make_video()
    np.testing.assert_array_equal(gif(video), frames.swapaxes(1, 2)[:, ::-1])
    np.testing.assert_allclose(mp4(video)[:, 2, 4], 255 * np.eye(3)[[0, 1, 2, 0]], atol=8)


@pytest.mark.parametrize(("size", "given"), [((1, 1), None), ((8, 8), (33, 17)), ((9, 9), (7, 4))])
def test_odd_sizes(tmp_path, size, given):
    width, height = given or size
    video = manager(tmp_path, **({"width": width, "height": height} if given else {}))
    video.write_frames(greys(200, 100, size=size))
    assert_shows(video, 200, 100)
    assert gif(video).shape[1:3] == (height, width)
    assert mp4(video).shape[1:3] == (height + height % 2, width + width % 2)


def test_frames_of_another_size_or_kind_are_fitted_to_the_first(tmp_path):
    video = manager(tmp_path)
    video.write_frames([*greys(30), np.full((40, 50), 0.4), np.full((4, 4, 4), 200, np.uint8)])
    assert_shows(video, 30, 102, 200)
    assert gif(video).shape == mp4(video).shape == (3, 8, 16, 3)


@pytest.mark.parametrize("rate", [0.5, 24, 29.97, 60, 240])
def test_a_gif_lasts_as_long_as_the_video_in_any_viewer(tmp_path, rate):
    video = manager(tmp_path, framerate=rate)
    video.write_frames(greys(*[0] * 10, *range(50)))
    video.make_video(mp4=False)
    with Image.open(tmp_path / "video.gif") as file:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(file)]
    assert min(delays) >= 20 and sum(delays) == pytest.approx(60_000 / rate, abs=20)


def test_a_gif_needs_memory_for_a_few_frames_only(run_program, tmp_path):
    run_program(f"""
        import os, resource
        import numpy as np
        folder, peaks = {str(tmp_path)!r}, []
        ti.tools.VideoManager(folder).write_frame(np.zeros((512, 512)))
        for k in range(1, 300):
            os.link(f"{{folder}}/frames/000000.png", f"{{folder}}/frames/{{k:06d}}.png")
        for count in (30, 300):
            ti.tools.VideoManager(folder, first_frame=count).make_video(mp4=False)
            with open("/proc/self/status") as status:
                own = next(int(line.split()[1]) for line in status if "VmHWM" in line)
            peaks.append(own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        assert peaks[1] - peaks[0] < 32 * 1024, peaks
    """)


def test_videos_in_one_folder_keep_their_own_frames(tmp_path, run_program):
    first, second = manager(tmp_path, "nu_0.1"), manager(tmp_path, "nu_0.2.mp4")
    first.write_frames(greys(10, 50))
    second.write_frames(greys(90))
    run_program(f"""
        video = ti.tools.VideoManager({str(tmp_path)!r}, "elsewhere")
        video.write_frame([[1.0]])
        video.clean_frames()
    """)
    assert_shows(first, 10, 50)
    assert_shows(second, 90)
    assert sorted(path.name for path in tmp_path.glob("*.gif")) == ["nu_0.1.gif", "nu_0.2.gif"]
    del first, second
    assert_shows(manager(tmp_path, "nu_0.2", first_frame=1), 90)


def test_a_second_run_leaves_no_frame_of_the_first(tmp_path):
    video = manager(tmp_path)
    video.write_frames(greys(1, 2, 3, 4, 5))
    (tmp_path / "frames" / "notes.png").write_text("the user's")
    video = manager(tmp_path)
    with pytest.raises(ValueError, match="an image must"):
        video.write_frame(np.zeros(3))
    assert len(os.listdir(tmp_path / "frames")) == 6
    video.write_frames(greys(100, 200))
    assert_shows(video, 100, 200)
    assert sorted(os.listdir(tmp_path / "frames")) == ["000000.png", "000001.png", "notes.png"]


def test_a_restarted_run_keeps_the_frames_before_its_first(tmp_path):
    manager(tmp_path).write_frames(greys(20, 40, 60, 80, 100))
    video = manager(tmp_path, first_frame=2)
    video.write_frames(greys(250))
    assert_shows(video, 20, 40, 250)
    del video
    with pytest.raises(FileNotFoundError, match=r"000003\.png"):
        manager(tmp_path, first_frame=4)


def test_a_missing_frame_keeps_the_earlier_video(tmp_path):
    video = manager(tmp_path)
    video.write_frames(greys(20, 40, 60))
    video.make_video()
    (tmp_path / "frames" / "000001.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"000001\.png"):
        video.make_video()
    assert len(mp4(video)) == 3


def test_automatic_builds_and_both_kinds_of_post_processor(tmp_path):
    for processor in (np.invert, types.SimpleNamespace(process=np.invert)):
        video = ti.tools.VideoManager(tmp_path, post_processor=processor)
        video.write_frames(greys(*range(9)))
        assert gif(video)[:, 0, 0, 0].tolist() == list(range(255, 247, -1))
        Path(video.get_output_filename(".gif")).unlink()


@pytest.mark.parametrize(
    "options", [{"width": 0, "height": 4}, {"width": 2.5, "height": 4}, {"first_frame": -1}]
)
def test_bad_settings_are_refused_at_once(tmp_path, options):
    with pytest.raises(ValueError, match="whole number"):
        manager(tmp_path, **options)
