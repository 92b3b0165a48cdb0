"""Writes pictures of many kinds, and what Pillow makes of each at 16×16."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

SIZE = 16
here = Path(__file__).parent
y, x = np.mgrid[:45, :70]
planes = [10 + 3.3 * x, 250 - 5.4 * y, 128 + 100 * np.sin(x / 9) * np.cos(y / 7)]
base = Image.fromarray(np.dstack(planes).astype(np.uint8))
clear = base.copy()
clear.putalpha(Image.fromarray((x * 3.6).astype(np.uint8)))


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def crop(image: Image.Image) -> Image.Image:
    while min(image.size) >= 2 * SIZE:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    scale = SIZE / min(image.size)
    image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)
    left, top = (image.width - SIZE) // 2, (image.height - SIZE) // 2
    return image.crop((left, top, left + SIZE, top + SIZE))


out = here / "pictures"
out.mkdir(exist_ok=True)
base.save(out / "plain.png")
base.save(out / "progressive.JPG", quality=95, progressive=True, subsampling=0)
base.save(out / "png-named.jpg", "png")
base.save(out / "lossy.webp", quality=95)
base.save(out / "first-frame.gif", save_all=True, append_images=[ImageOps.invert(base)])
base.resize((9, 13)).save(out / "small.bmp")
base.save(out / "turned.tiff", compression="tiff_deflate", exif=turned(3))
base.save(out / "turned.webp", lossless=True, exif=turned(8))
base.convert("L").save(out / "grey.jpeg", quality=95)
base.convert("P").save(out / "palette.png")
base.convert("CMYK").save(out / "cmyk.jpg", quality=95)
clear.save(out / "alpha.png")
Image.fromarray((x * 900 + y * 70).astype(np.uint16)).save(out / "sixteen.png")
for orientation in range(2, 9):
    base.save(out / f"turned-{orientation}.jpg", quality=95, subsampling=0, exif=turned(orientation))

wanted = []
for path in sorted(out.iterdir()):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    wanted.append(np.asarray(crop(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))))
np.save(here / "cropped.npy", np.stack(wanted))
