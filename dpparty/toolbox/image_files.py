"""PNG and DICOM files in and out. Only pixels cross: an output is built from an array alone."""

import io
import warnings
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid
from pydicom.pixels import apply_color_lut  # type: ignore[attr-defined]

from dpparty.errors import InputError

Pixels = NDArray[np.integer]
"""Frames × rows × columns × channels (1 or 3), of 8 or 16 bits."""

MAX_SIDE = 4096
MAX_VALUES = 2**26
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def check_shape(frames: int, rows: int, columns: int, channels: int) -> None:
    if not 2 <= min(rows, columns) <= max(rows, columns) <= MAX_SIDE:
        raise InputError(f"The image is {columns} × {rows}; each side must be 2 to {MAX_SIDE}.")
    if frames * rows * columns * channels > MAX_VALUES:
        raise InputError(f"The image has over {MAX_VALUES:,} values. Split it into fewer frames.")


def as_pixels(array: NDArray[np.generic]) -> Pixels:
    """From rows × columns, rows × columns × 3, or all four axes."""
    pixels = np.atleast_3d(array)[None] if array.ndim in (2, 3) else array
    if pixels.ndim != 4 or pixels.shape[3] not in (1, 3):
        raise InputError(f"An image must be rows × columns, or × 3 for colour, not {array.shape}.")
    if pixels.dtype.name not in ("uint8", "int8", "uint16", "int16"):
        raise InputError(f"Pixels must be integers of 8 or 16 bits, not {pixels.dtype.name}.")
    check_shape(*pixels.shape)
    return pixels.astype(pixels.dtype.name)


def read_image(path: Path) -> Pixels:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about metadata, and may quote it
            head = file.read(132)
            if head.startswith(_PNG_SIGNATURE):
                return as_pixels(_read_png(path, head))
            if head.endswith(b"DICM"):
                return as_pixels(_read_dicom(path))
    except InputError:
        raise
    except Exception as error:  # decoders raise a dozen types for a damaged file
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Cannot read the image {path}: {cause}") from None
    raise InputError(f"{path} is not a PNG or DICOM file. Convert it to one of them.")


def encode_image(pixels: Pixels, suffix: str) -> bytes:
    buffer = io.BytesIO()
    if suffix.lower() == ".png":
        _png(pixels).save(buffer, "PNG")
    else:
        _dicom(pixels).save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _read_png(path: Path, head: bytes) -> NDArray[np.generic]:
    depth, is_plain_grey = head[24], head[25] == 0
    if depth == 16 and not is_plain_grey:  # Pillow would cut it to 8 bits
        raise InputError(f"{path} has 16-bit colour or transparency. Save it as 16-bit grey.")
    with Image.open(path) as image:
        check_shape(1, image.height, image.width, 3)
        if depth == 16:
            return np.asarray(image)
        black = Image.new("RGBA", image.size, "black")  # what transparency hid stays hidden
        colour = np.asarray(Image.alpha_composite(black, image.convert("RGBA")))[..., :3]
    # A grey picture saved as colour stays one plane: three would be three views of it.
    return colour[..., 0] if (colour == colour[..., :1]).all() else colour


def _read_dicom(path: Path) -> NDArray[np.generic]:
    dataset = pydicom.dcmread(path)
    if "PixelData" not in dataset:
        raise InputError(f"{path} is a DICOM file without an image of whole numbers.")
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    check_shape(*shape, dataset.SamplesPerPixel)
    pixels = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)[..., :3].reshape(*shape, 3)
    return pixels.reshape(*shape, -1)


def _png(pixels: Pixels) -> Image.Image:
    if len(pixels) > 1 or (pixels.shape[3] == 3 and pixels.itemsize == 2):
        raise InputError("A PNG output holds one frame, and colour only at 8 bits. Use .dcm.")
    shift = -np.iinfo(pixels.dtype).min if pixels.min() < 0 else 0  # PNG has no sign
    unsigned = (pixels.astype(np.int32) + shift).astype(f"u{pixels.itemsize}")
    return Image.fromarray(unsigned.squeeze())


def _dicom(pixels: Pixels) -> pydicom.Dataset:
    dataset = pydicom.Dataset()
    colour = pixels.shape[3] == 3
    dataset.set_pixel_data(
        pixels.squeeze(), "RGB" if colour else "MONOCHROME2", 8 * pixels.itemsize
    )
    if len(pixels) == 1:
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    elif colour:
        dataset.SOPClassUID = uid.MultiFrameTrueColorSecondaryCaptureImageStorage
    elif pixels.itemsize == 2:
        dataset.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    else:
        dataset.SOPClassUID = uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage
    for keyword in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, keyword, uid.generate_uid(prefix=None))
    dataset.Modality, dataset.ConversionType = "OT", "WSD"
    return dataset
