"""Draws the bundled sample datasets. Run it from the repository's root: python samples/generate.py"""

import colorsys
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

SAMPLES = Path(__file__).parent
SHAPES = {
    "triangle": 3,
    "square": 4,
    "pentagon": 5,
    "hexagon": 6,
    "heptagon": 7,
    "octagon": 8,
    "nonagon": 9,
    "disc": 48,
}


def colour(hue, saturation, value):
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def polygon(draw, x, y, radius, sides, turn, fill):
    angles = (turn + 2 * math.pi * corner / sides for corner in range(sides))
    draw.polygon([(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles], fill=fill)


def images():
    chance = random.Random(0)
    for name, sides in SHAPES.items():
        folder = SAMPLES / "images" / name
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(64):
            width, height = chance.choice([(400, 304), (304, 400), (448, 304), (352, 352)])
            hue = chance.random()
            image = Image.new("RGB", (width, height), colour(hue, 0.3, 0.9))
            draw = ImageDraw.Draw(image)
            for _ in range(4):
                place = chance.uniform(0, width), chance.uniform(0, height), chance.uniform(40, 110)
                polygon(draw, *place, sides, chance.random() * 6, colour(hue + chance.uniform(0.2, 0.8), 0.6, 0.8))
            image.filter(ImageFilter.GaussianBlur(1.2)).save(folder / f"{number:02}.jpg", quality=55, optimize=True)


if __name__ == "__main__":
    images()
