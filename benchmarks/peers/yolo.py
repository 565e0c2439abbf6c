"""YOLO26n-sem through Ultralytics. It runs in the peers' environment, and each command prints one line of JSON."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

FRAME = 288, 512


def train(data, out, side, seconds, threads):
    """From random weights, since the pretrained ones could not be downloaded. Then masks for val and test."""
    os.environ["OMP_NUM_THREADS"] = threads
    import torch
    from deciding import lesion_first
    from PIL import Image
    from ultralytics import YOLO
    from ultralytics.models.yolo.semantic import SemanticSegmentationPredictor

    first_disease = json.loads(Path(data, "data.yaml").read_text())["first_disease"]

    class LesionFirst(SemanticSegmentationPredictor):
        def postprocess(self, logits, *pictures):
            return super().postprocess(lesion_first(logits, first_disease), *pictures)

    model, data, out, epochs = YOLO("yolo26n-sem.yaml"), Path(data), Path(out).resolve(), []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(int(threads)))  # it would leave a core idle
    model.add_callback("on_train_epoch_start", lambda _: epochs.append(-time.perf_counter()))
    model.add_callback("on_train_epoch_end", lambda _: epochs.append(epochs.pop() + time.perf_counter()))
    # A step for every batch suits a short run better than its default. It refuses bf16 on a CPU.
    tuned = {"batch": 8, "nbs": 8, "cache": True, "plots": False, "patience": 0}
    tuned |= {"device": 0, "deterministic": False} if torch.cuda.is_available() else {"device": "cpu"}  # as edgefish
    where = {"project": out.parent, "name": out.name, "exist_ok": True}
    model.train(data=data / "data.yaml", imgsz=int(side), time=float(seconds) / 3600, **tuned, **where)
    (out / "masks").mkdir(exist_ok=True)
    for path in (*data.glob("images/val/*"), *data.glob("images/test/*")):
        mask = model.predict(path, imgsz=int(side), predictor=LesionFirst)[0].semantic_mask.data
        Image.fromarray(mask.cpu().numpy().astype(np.uint8)).save(out / "masks" / path.name)
    pictures = len(list(data.glob("images/train/*")))
    whole = epochs[:-1] or epochs  # the time limit cuts the last one short
    return {"epochs": len(epochs), "images_per_second": pictures / float(np.median(whole))}


def export(weights, data):
    from ultralytics import YOLO

    calibrated = {"quantize": 8, "data": Path(data) / "data.yaml"}
    return {
        f"{form} {precision}": str(YOLO(weights).export(format=form, imgsz=FRAME, **options))
        for form in ("onnx", "openvino")
        for precision, options in (("int8", calibrated), ("float", {}))
    }


def loop(exported, video):
    """Masks only: no tracking, measuring or storing. The clock starts after the first frame, which warms it up."""
    import torch
    from ultralytics import YOLO

    results = YOLO(exported, task="semantic").predict(video, stream=True, imgsz=FRAME)
    next(results)
    first = time.time()
    fps, build = sum(1 for _ in results) / (time.time() - first), "CUDA" if torch.version.cuda else "CPU"
    return {"fps": fps, "first_result_at": first, "torch": f"PyTorch {torch.__version__} for {build}"}


def openvino_call(folder, part, threads):
    import openvino

    core = openvino.Core()
    model = core.read_model(next(Path(folder).glob("*.xml")))
    if part == "logits":
        enlarging = [node for node in model.get_ordered_ops() if node.get_type_name() == "Interpolate"][-1]
        model = openvino.Model([enlarging.input_value(0)], model.get_parameters())
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda picture: request.infer(picture, share_inputs=True)


def onnx_call(file, part, threads):
    import onnx
    import onnxruntime

    model, settings = onnx.load(file), onnxruntime.SessionOptions()
    name, settings.intra_op_num_threads = model.graph.input[0].name, threads
    if part == "logits":
        enlarging = [node for node in model.graph.node if node.op_type == "Resize"][-1]
        model = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(
            [name], enlarging.input[:1]
        )
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda picture: session.run(None, {name: picture})


def network(exported, threads, seconds):
    """Median ms of an export: whole, and only up to its logits at stride 8."""
    picture, medians = np.random.default_rng(0).random((1, 3, *FRAME), np.float32), {}
    for part in ("mask", "logits"):
        infer = (onnx_call if exported.endswith(".onnx") else openvino_call)(exported, part, int(threads))
        clock = [time.perf_counter()]
        while clock[-1] - clock[0] < float(seconds):
            infer(picture)
            clock.append(time.perf_counter())
        medians[part] = 1000 * float(np.median(np.diff(clock)))
        del infer  # its idle threads may spin
    return medians


if __name__ == "__main__":
    commands = {command.__name__: command for command in (train, export, loop, network)}
    print("\n" + json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
