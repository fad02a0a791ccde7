"""The training loop augments each batch itself. It takes a job to see this: the manual says how to run it."""

import sys
import time

from PIL import Image, ImageFilter
from torch.utils.data import DataLoader

PICTURE = Image.effect_noise((256, 256), 50)


def blur(indices):
    return [PICTURE.filter(ImageFilter.GaussianBlur(3)).getpixel((0, 0)) for _ in indices]


def loader(in_workers=False):
    return DataLoader(range(3200), batch_size=16, shuffle=True, num_workers=2, collate_fn=blur if in_workers else list)


# dltui run -- python THIS_FILE [cured]
if __name__ == "__main__":
    for batch in loader(in_workers=bool(sys.argv[1:])):
        batch = batch if sys.argv[1:] else blur(batch)
        time.sleep(0.02)
