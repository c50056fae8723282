"""How transparent and 16-bit images become plain bytes without losing what they show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfparity.data.examples import Array

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
BYTE, SIXTEEN_BITS = 255, 65535
GROUNDS = (255, 0, 128)  # by preference
LEAST_CONTRAST = 48


@dataclass(frozen=True)
class Tones:
    ground: int = BYTE  # the grey, from 0 to 255, that shows through a transparent pixel
    brightest: int = SIXTEEN_BITS  # the value of a 16-bit image that counts as white

    def in_bytes(self, pixels: Array) -> Array:
        if pixels.dtype != np.uint16:
            return pixels
        result = (pixels >> 8).astype(np.uint8)  # as Pillow reads colour and opacity
        if pixels.shape[2] == 1 or self.brightest < SIXTEEN_BITS:
            colours = _colours(pixels)
            scaled = np.rint(colours / (self.brightest / BYTE))
            result[..., : colours.shape[2]] = np.minimum(scaled, BYTE)
        return result


@dataclass(frozen=True)
class Survey:
    """What some images need in order to show."""

    inks: list[float]  # the mean grey of each drawing on a transparent ground
    brightest: int | None  # of the fewest bits that hold the 16-bit values, if there are any

    @classmethod
    def of(cls, images: Iterable[Array]) -> Survey:
        inks, peaks = [], []
        for pixels in images:
            if pixels.dtype == np.uint16:
                peaks.append(int(_colours(pixels).max()))
            if pixels.shape[2] in (2, 4) and 0 < pixels[..., -1].max() > pixels[..., -1].min():
                inks.append((_ink(pixels), pixels.dtype))
        brightest = max(2 ** max(peaks).bit_length() - 1, BYTE) if peaks else None
        whites = {"uint8": BYTE, "uint16": brightest or SIXTEEN_BITS}
        return cls([ink * BYTE / whites.get(dtype.name, 1) for ink, dtype in inks], brightest)

    def tones(self) -> Tones:
        ground = max(GROUNDS, key=lambda ground: self._shown_on(ground))
        return Tones(ground, self.brightest or SIXTEEN_BITS)

    def losses(self, tones: Tones) -> list[str]:
        """What would not show with the tones that a run has learnt from other images."""
        found = []
        if hidden := len(self.inks) - self._shown_on(tones.ground):
            found.append(
                f"{hidden:,} of the drawings on transparency hardly differ from the grey "
                f"{tones.ground} that this run lays them on"
            )
        if self.brightest and not tones.brightest / 8 < self.brightest <= tones.brightest:
            found.append(
                f"the 16-bit images use {self.brightest.bit_length()} bits, but this run reads "
                f"{tones.brightest:,} as white"
            )
        return found

    def _shown_on(self, ground: int) -> int:
        return sum(abs(ink - ground) >= LEAST_CONTRAST for ink in self.inks)


def _colours(pixels: Array) -> Array:
    return pixels[..., : 1 if pixels.shape[2] <= 2 else 3]


def _ink(pixels: Array) -> float:
    colours = _colours(pixels)
    grey = colours @ LUMA if colours.shape[2] == 3 else colours[..., 0]
    return float(np.average(grey, weights=pixels[..., -1].astype(np.float32)))
