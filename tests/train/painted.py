import numpy as np

from edgefish.core.classes import ClassScheme
from edgefish.core.geometry import Size, resize, resize_labels
from edgefish.data.cache import keep
from edgefish.data.sample import Labels, Sample
from edgefish.train.batches import TrainingPictures
from edgefish.train.config import make_config
from edgefish.train.networks import make_spec

CLASSES = ClassScheme(body="fish", diseases=("ulcer",))
COLOURS = np.array([(0, 0, 200), (0, 200, 0), (200, 0, 0)], np.uint8)


def painted(folder, size, augment, margin=0):
    """Pictures whose colour says what their label must be."""
    mask = np.zeros((size.height, size.width), np.uint8)
    mask[size.height // 5 : -size.height // 4, size.width // 6 : -size.width // 3] = 1
    mask[size.height // 3 : size.height // 2, size.width // 4 : size.width // 2] = 2
    size = Size.of(mask := np.pad(mask, margin))

    def labels(size):
        return Labels(resize_labels(mask, size), resize_labels((mask > 0).astype(np.uint16), size))

    sample = Sample(folder, "", size, "train", True, lambda size: resize(COLOURS[mask], size), labels)
    config = make_config({"size": "128x128", "augment": augment})
    spec = make_spec(config, CLASSES)
    return TrainingPictures(keep(folder, [sample] * 11, spec, lossless=True), config, spec)
