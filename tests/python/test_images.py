"""ti.tools.imread and imwrite. Pillow writes most of the files, and is the judge."""

import os
import struct

import numpy as np
import OpenImageIO
import pytest
from PIL import Image, ImageOps

import taichi_like as ti

RGBA = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)
RGBA[0, 0, 3] = 0
MODES = {
    "png": "1 L LA P RGB RGBA",
    "tif": "1 LA P RGBA CMYK",
    "jpg": "L RGB CMYK",
    "tga": "P RGBA",
    "bmp": "P RGB",
    "gif": "P",
    "webp": "RGBA",
    "jp2": "RGBA",
    "ppm": "1 RGB",
}
SHADES = np.array([[0, 511, 40000, 65535]], np.uint16)


def rows(path, channels=0):
    return ti.tools.imread(path, channels).swapaxes(0, 1)[::-1]


def write_samples(path, samples, names=None):
    spec = OpenImageIO.ImageSpec(*samples.shape[1::-1], samples.shape[2], "float")
    spec.set_format({"float64": "double", "float32": "float"}.get(samples.dtype.name, "uint8"))
    spec.channelnames = names or spec.channelnames
    file = OpenImageIO.ImageOutput.create(str(path))
    assert file.open(str(path), spec) and file.write_image(samples) and file.close()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_images_survive_writing_and_reading(tmp_path, channels):
    image = RGBA[..., :channels]
    for scaled in (image, image / 255, image.astype(np.uint16) * 255):
        ti.tools.imwrite(scaled, tmp_path / "image.png")
        np.testing.assert_array_equal(ti.tools.imread(tmp_path / "image.png"), image)
    np.testing.assert_array_equal(ti.tools.imresize(image, 10, 14)[::2, 1::2], image)


@pytest.mark.parametrize("ending", ["png", "tif", "tga", "bmp", "ppm", "jpg"])
def test_two_channels_are_written_as_grey_and_alpha(tmp_path, ending):
    ti.tools.imwrite(np.full((2, 2, 2), [90, 30], np.uint8), tmp_path / f"a.{ending}")
    alpha = 255 if ending in ("ppm", "jpg") else 30
    assert rows(tmp_path / f"a.{ending}", 4)[0, 0].tolist() == [90, 90, 90, alpha]


@pytest.mark.parametrize(
    ("ending", "mode"),
    [(ending, mode) for ending, modes in MODES.items() for mode in modes.split()],
)
def test_formats_and_modes_with_any_number_of_channels(tmp_path, ending, mode):
    path = tmp_path / f"a.{ending}"
    source = Image.fromarray(RGBA if "A" in mode else RGBA[..., :3])
    source.convert(mode).save(path, lossless=True, exact=True)
    with Image.open(path) as judge:
        for channels, wanted in enumerate(["L", "LA", "RGB", "RGBA"], 1):
            expected = np.atleast_3d(judge.convert("RGBA").convert(wanted)).astype(int)
            np.testing.assert_allclose(rows(path, channels), expected, atol=1)


def test_deep_samples_are_scaled_to_bytes(tmp_path):
    big_endian = SHADES.astype(">u2").tobytes()
    (tmp_path / "a.pgm").write_bytes(b"P5 4 1 65535\n" + big_endian)
    Image.fromarray(SHADES).save(tmp_path / "a.png")
    Image.frombytes("I;16B", (4, 1), big_endian).save(tmp_path / "big.tif")
    floats = np.array([[[np.nan], [1 / 255], [156 / 255], [7]]])
    write_samples(tmp_path / "single.tif", floats.astype(np.float32))
    for path in tmp_path.iterdir():
        assert rows(path).tolist() == [[[0], [1], [156], [255]]], path


def test_linear_light_gets_a_gamma(tmp_path):
    light = np.float32([[[0.25, 0.0625, 0], [8, 1, 1]]])
    for name in ("a.hdr", "a.exr"):
        write_samples(tmp_path / name, light)
        assert rows(tmp_path / name).tolist() == [[[136, 72, 0], [255, 255, 255]]]


def test_premultiplied_colours_are_divided_and_depth_is_no_alpha(tmp_path):
    write_samples(tmp_path / "a.tif", np.uint8([[[40, 20, 0, 51], [0, 0, 0, 0]]]))
    assert rows(tmp_path / "a.tif").tolist() == [[[200, 100, 0, 51], [0, 0, 0, 0]]]
    write_samples(tmp_path / "a.exr", np.float32([[[0.05, 0.2, 0, 0.2, 9]]]), tuple("RGBAZ"))
    assert rows(tmp_path / "a.exr").tolist() == [[[136, 255, 0, 51]]]
    write_samples(tmp_path / "z.exr", np.float32([[[0.25, 1, 0, 0.5]]]), tuple("RGBZ"))
    assert rows(tmp_path / "z.exr").tolist() == [[[136, 255, 0]]]


@pytest.mark.parametrize(("pixels", "key"), [([7, 9], 7), ([[1, 2, 3], [4, 5, 6]], (1, 2, 3))])
def test_a_colour_key_becomes_alpha(tmp_path, pixels, key):
    Image.fromarray(np.uint8([pixels])).save(tmp_path / "a.png", transparency=key)
    assert rows(tmp_path / "a.png")[0].tolist() == np.c_[pixels, [0, 255]].tolist()


def test_a_photoshop_file(tmp_path):
    header = b"8BPS" + struct.pack(">H6xHIIHH14x", 1, 3, 5, 7, 8, 3)
    (tmp_path / "a.psd").write_bytes(header + RGBA[..., :3].transpose(2, 0, 1).tobytes())
    np.testing.assert_array_equal(rows(tmp_path / "a.psd"), RGBA[..., :3])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
def test_a_picture_is_turned_upright(tmp_path, ending, orientation):
    path, exif = tmp_path / f"a.{ending}", Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(RGBA[..., :3]).save(path, exif=exif)
    with Image.open(path) as judge:
        np.testing.assert_allclose(rows(path), np.int32(ImageOps.exif_transpose(judge)), atol=1)


@pytest.mark.parametrize("name", ["wrong.jpg", "bare", "é 图 [1] %d <UDIM>?a=1.png"])
def test_the_content_decides_and_not_the_name(tmp_path, name):
    for image in (RGBA, RGBA[:1]):  # a second file of the same name is read anew
        Image.fromarray(image).save(tmp_path / name, "png")
        read = rows(tmp_path / name)
        assert read.tolist() == image.tolist() and read.flags.writeable


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "bmp", "tga", "gif", "webp", "ppm", "hdr"])
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, ending):
    path, noise = tmp_path / f"cut.{ending}", np.random.default_rng(0).random((64, 64, 3), "f4")
    write_samples(path, noise) if ending == "hdr" else ti.tools.imwrite(noise, path)
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(OSError, match=f"cut.{ending}"):
        ti.tools.imread(path)


def test_what_is_no_picture_is_refused_with_the_cause(tmp_path):
    with pytest.raises(FileNotFoundError):
        ti.tools.imread(tmp_path / "a.png")
    (tmp_path / "a.png").write_text("plain words")
    with pytest.raises(OSError, match=r"a\.png: Not a PNG"):
        ti.tools.imread(tmp_path / "a.png")
    Image.fromarray(np.int32([[-1, 100]])).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="signed integers"):
        ti.tools.imread(tmp_path / "a.tif")
    write_samples(tmp_path / "a.tif", np.ones((1, 2, 1)))
    with pytest.raises(ValueError, match="64-bit floats"):
        ti.tools.imread(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="not UTF-8"):
        ti.tools.imread(os.fsdecode(b"\xff.png"))


def test_a_picture_of_200_million_pixels(tmp_path):
    picture = Image.new("1", (20_000, 10_000))
    picture.putpixel((19_999, 0), 1)
    picture.save(tmp_path / "map.png")
    read = ti.tools.imread(tmp_path / "map.png")
    assert read.shape == (20_000, 10_000, 1) and read[-1, -1] == 255 and not read[:-1].any()


def test_a_forked_worker_reads_too(run_program, tmp_path):
    light = np.random.default_rng(0).random((600, 600, 3), "f4")
    write_samples(tmp_path / "a.exr", light)
    write_samples(tmp_path / "b.tif", light)
    Image.fromarray(np.tile(SHADES, (600, 150))).save(tmp_path / "c.png")
    run_program(f"""
        import glob, os, signal, sys
        read = lambda: [ti.tools.imread(f).sum() for f in glob.glob("{tmp_path}/[abc].*")]
        sums = read()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int(read() != sums))
        assert len(sums) == 3 and os.wait()[1] == 0
    """)
