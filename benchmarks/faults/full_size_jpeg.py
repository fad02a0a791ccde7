"""Large JPEGs are decoded in full, only to be shrunk to a small crop.

Cure: let the decoder shrink them, with `Image.draft`. Resizing the files once would also do.
Report: pytorch/vision 8986; roboflow/rf-detr 1389.
"""

from _job import Job
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

CAUSES = ["read_amplification", "slow_call", "cpu_saturated"]
CURE = r"draft|(resiz|shrink|downscal|smaller|reduced).*(once|before|offline|decod|file|stor)|pre-?resiz"

job = Job()


def load_photo(path):
    image = Image.open(path)
    if job.cured:
        image.draft("RGB", (160, 160))
    return image.convert("RGB")  # at fault


augment = transforms.Compose([transforms.Resize(144), transforms.RandomCrop(128), transforms.PILToTensor()])
photos = ImageFolder(job.photos(2048, 1536, distinct=4), augment, loader=load_photo)
train_loader = DataLoader(photos, batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for _images, labels in train_loader:
        job.step(len(labels), 0.12)
        if job.over:
            break
job.report()
