"""U-Net or DeepLabV3+ from segmentation_models.pytorch, on a pretrained ResNet-18, trained for a set time.

The library has no trainer, so this is the usual recipe: AdamW with a cosine schedule, half cross-entropy and half Dice,
and random views. It also gets what helps edgefish most: a gentler rate for the encoder, and lesion-first decisions.
"""

import copy
import json
import math
import random
import sys
import time
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from deciding import lesion_first
from PIL import Image
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

BATCH, VALIDATIONS = 8, 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # as edgefish
# Emulated, bf16 is many times slower than float32.
BF16 = torch.cuda.is_bf16_supported(False) if DEVICE == "cuda" else torch.cpu._is_avx512_bf16_supported()


def read(path):
    return decode_image(path).to(DEVICE)


def pictures(data, split):
    return {
        path.name: (read(path), tv_tensors.Mask(read(data / "masks" / split / path.name)))
        for path in sorted(data.glob(f"images/{split}/*"))
    }


def logits(network, photos):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=BF16):
        return network(((photos - 114.0) / 58).contiguous(memory_format=torch.channels_last)).float()


@torch.no_grad()
def predict(network, photo, first_disease):
    height, width = photo.shape[1:]
    padded = F.pad(photo, (0, -width % 32, 0, -height % 32), value=114)
    scores = logits(network.eval(), padded[None])[..., :height, :width]
    return lesion_first(scores, first_disease)[0].argmax(0)


def lesion_iou(network, validation, first):
    pairs = [(predict(network, photo, first) >= first, mask[0] >= first) for photo, mask in validation]
    return float(sum((ours & true).sum() for ours, true in pairs) / sum((ours | true).sum() for ours, true in pairs))


def train(architecture, data, out, window, seconds):
    torch.manual_seed(0), random.seed(0)
    about = json.loads((data / "data.yaml").read_text())
    names, first = about["names"], about["first_disease"]
    network = smp.create_model(architecture, "tu-resnet18", True, classes=len(names))
    network.to(DEVICE, memory_format=torch.channels_last)
    view = v2.Compose(
        [
            v2.RandomCrop(window, pad_if_needed=True, fill={tv_tensors.Mask: 0, "others": 114}),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(0.2),
            v2.RandomAffine(25, (0.1, 0.1), (0.7, 1.5), fill={tv_tensors.Mask: 0, "others": 114}),
            v2.ColorJitter(0.25, 0.25, 0.25),
        ]
    )
    training, validation = list(pictures(data, "train").values()), pictures(data, "val")
    rest = [*network.decoder.parameters(), *network.segmentation_head.parameters()]
    groups = [{"params": network.encoder.parameters(), "peak": 3e-4}, {"params": rest, "peak": 2e-3}]
    optimizer, dice = torch.optim.AdamW(groups, fused=True), smp.losses.DiceLoss("multiclass", ignore_index=255)
    started, steps, checked, best = time.perf_counter(), 0, 0, (-1.0, {})
    while checked < VALIDATIONS:
        done = min(1.0, (time.perf_counter() - started) / seconds)
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(1, 0.05 + done / 0.05) * (1 + math.cos(math.pi * done)) / 2
        views = [view(tv_tensors.Image(photo), mask) for photo, mask in random.sample(training, BATCH)]
        photos, masks = map(torch.stack, zip(*views, strict=True))
        scores, masks = logits(network.train(), photos).contiguous(), masks[:, 0].long()
        (0.5 * F.cross_entropy(scores, masks, ignore_index=255) + 0.5 * dice(scores, masks)).backward()
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
        if done >= (checked + 1) / VALIDATIONS:
            checked, paused = checked + 1, time.perf_counter()
            if (score := lesion_iou(network, validation.values(), first)) >= best[0]:
                best = score, copy.deepcopy(network.state_dict())
            started += time.perf_counter() - paused
    network.load_state_dict(best[1])
    (out / "masks").mkdir(parents=True, exist_ok=True)
    for name, (photo, _) in (validation | pictures(data, "test")).items():
        Image.fromarray(predict(network, photo, first).byte().cpu().numpy()).save(out / "masks" / name)
    return {"epochs": round(steps * BATCH / len(training))}


if __name__ == "__main__":
    architecture, data, out, window, seconds, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    print(json.dumps(train(architecture, Path(data), Path(out), int(window), float(seconds))))
