import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, PngImagePlugin

from dpparty.errors import InputError
from dpparty.toolbox import distortions, perturb
from dpparty.toolbox.distortions import METHODS
from dpparty.toolbox.image_files import encode_image, read_image


def phantom(dtype="uint16", top=40_000):
    y, x = np.mgrid[-1:1:65j, -1:1:48j]
    shapes = 0.5 * (x**2 + y**2 < 0.7) + 0.5 * ((x - 0.2) ** 2 + y**2 < 0.1)
    return (shapes * top).astype(dtype)


@pytest.mark.parametrize("method", METHODS)
def test_the_measures_are_those_of_the_written_16_bit_file(method, tmp_path):
    Image.fromarray(phantom()).save(tmp_path / "in.png")
    result = perturb(tmp_path / "in.png", method, out=tmp_path / "out.png")
    written = np.asarray(Image.open(tmp_path / "out.png"))
    assert written.dtype == np.uint16 and np.array_equal(written, result.pixels)
    change = phantom().astype(float) - written
    assert result.privacy_level == pytest.approx(change.var() / phantom().var())
    assert result.rmse == pytest.approx(np.sqrt(np.mean(change**2)))
    assert result.relative_rmse == pytest.approx(result.rmse / 40_000)
    assert result.rmse > 0 and result.recovered_with_secret > 0.85


@pytest.mark.parametrize("method", ["translation", "additive", "multiplicative"])
def test_weak_methods_fall_without_the_secret(method):
    result = perturb(phantom(), method)
    seen = np.corrcoef(phantom().ravel(), result.pixels.ravel())[0, 1] ** 2
    assert result.recovered_without_secret > max(seen + 0.01, 0.9)


def test_project_edge_is_a_projection_with_its_edges_squared():
    plain, edged = (
        method(phantom() / 40_000, np.random.default_rng(0)).plane
        for method in (distortions.projection, distortions.project_edge)
    )
    changed = plain != edged
    assert 0.01 < changed.mean() < 0.5
    assert edged[changed] == pytest.approx(plain[changed] ** 2)


def test_each_run_has_a_new_secret():
    assert not np.array_equal(perturb(phantom()).pixels, perturb(phantom()).pixels)


depths = st.sampled_from(["uint8", "int8", "uint16", "int16"])


@given(
    arrays(depths, array_shapes(min_dims=2, max_dims=2, min_side=2)).filter(
        lambda a: a.min() < a.max()
    ),
    st.sampled_from(list(METHODS)),
)
def test_any_image_keeps_its_shape_depth_and_range(image, method):
    result = perturb(image, method)
    assert (result.pixels.shape, result.pixels.dtype) == (image.shape, image.dtype)
    assert image.min() <= result.pixels.min() <= result.pixels.max() <= image.max()
    spread = image.astype(float).std()
    assert result.rmse >= np.sqrt(result.privacy_level) * spread * (1 - 1e-9)  # see the docs


@pytest.mark.parametrize(
    ("shape", "dtype", "suffix"),
    [
        ((1, 5, 4, 1), "uint16", ".png"),
        ((1, 5, 3, 1), "uint8", ".PNG"),
        ((1, 5, 4, 3), "uint8", ".png"),
        ((1, 5, 4, 1), "int16", ".dcm"),
        ((3, 5, 3, 1), "uint16", ".dcm"),
        ((2, 5, 4, 3), "uint8", ".dcm"),
    ],
)
def test_files_round_trip(shape, dtype, suffix, tmp_path):
    limits = np.iinfo(dtype)
    pixels = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype)
    (tmp_path / "image").write_bytes(encode_image(pixels, suffix))
    back = read_image(tmp_path / "image")
    assert back.dtype == dtype and np.array_equal(back, pixels)


def test_what_transparency_hid_stays_hidden(tmp_path):
    grey_and_alpha = np.array([[[200, 255], [200, 0]], [[9, 255], [9, 255]]], np.uint8)
    Image.fromarray(grey_and_alpha).save(tmp_path / "in.png")
    assert read_image(tmp_path / "in.png").squeeze().tolist() == [[200, 0], [9, 9]]


def test_negative_pixels_keep_their_order_in_a_png(tmp_path):
    result = perturb(phantom("int16", 3000) - 1000, out=tmp_path / "out.png")
    assert np.array_equal(Image.open(tmp_path / "out.png"), result.pixels.astype(int) + 32768)


@pytest.mark.parametrize("out", ["out.png", "out.dcm"])
def test_no_metadata_is_copied(out, tmp_path):
    note = PngImagePlugin.PngInfo()
    note.add_text("Patient", "SECRETNAME")
    Image.fromarray(phantom()).save(tmp_path / "in.png", pnginfo=note)
    (tmp_path / "in.dcm").write_bytes(encode_image(phantom()[None, ..., None], ".dcm"))
    dataset = pydicom.dcmread(tmp_path / "in.dcm")
    dataset.PatientName, dataset.preamble = "SECRETNAME", b"SECRETNAME".ljust(128)
    dataset.save_as(tmp_path / "in.dcm")
    for source in ("in.png", "in.dcm"):
        assert b"SECRETNAME" in (tmp_path / source).read_bytes()
        perturb(tmp_path / source, out=tmp_path / out)
        for secret in ("SECRETNAME", dataset.SOPInstanceUID, dataset.StudyInstanceUID):
            assert secret.encode() not in (tmp_path / out).read_bytes()


def test_bad_input_is_named_and_nothing_is_written(tmp_path):
    good = tmp_path / "in.png"
    Image.fromarray(phantom()).save(good)
    content = good.read_bytes()
    (tmp_path / "cut.png").write_bytes(content[:100])
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "deep.png").write_bytes(content[:25] + b"\2" + content[26:])
    (tmp_path / "link.png").hardlink_to(good)
    Image.new("L", (5000, 2)).save(tmp_path / "wide.png")
    Image.new("L", (9, 9)).save(tmp_path / "flat.png")
    before = set(tmp_path.iterdir())
    for source, out, cause in [
        ("cut.png", "out.png", "Cannot read"),
        ("none.png", "out.png", "No such file"),
        ("text.png", "out.png", "not a PNG or DICOM"),
        ("deep.png", "out.png", "16-bit colour"),
        ("wide.png", "out.png", "each side"),
        ("flat.png", "out.png", "same value"),
        ("in.png", "out.jpg", "must end in"),
        ("in.png", "in.png", "overwrite"),
        ("in.png", "link.png", "overwrite"),
        ("in.png", "nowhere/out.png", "does not exist"),
    ]:
        with pytest.raises(InputError, match=cause):
            perturb(tmp_path / source, out=tmp_path / out)
    assert set(tmp_path.iterdir()) == before and good.read_bytes() == content


def test_the_public_images(shared_data, tmp_path):
    for path in (shared_data / "images").iterdir():
        result = perturb(path, out=tmp_path / f"out{path.suffix}")
        assert read_image(tmp_path / f"out{path.suffix}").dtype == read_image(path).dtype
        assert result.recovered_with_secret > 0.85 > result.recovered_without_secret
