"""The .edgefish file: a zip of ONNX graphs, their shared weights and a manifest. docs/formats.md describes it."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel

from edgefish.core.errors import InputError
from edgefish.core.files import atomic_path, check_format, sha256_of, validated
from edgefish.core.spec import ModelSpec, Shape

FORMAT = 1
MANIFEST, CHECKSUMS, INIT_WEIGHTS = "manifest.json", "checksums.json", "init.safetensors"
STARTER = "starter"
STARTER_CAUTION = "The starter model is not validated for this farm. It misses lesions and flags healthy markings."
MAX_BYTES = 4 << 30  # the paper's network, with every precision, takes a quarter of this

Precision = Literal["int8", "fp16", "fp32"]  # in the order in which they are tried
Runtime = Literal["tensorrt", "onnxruntime"]  # fastest first
Target = Literal["any", "cpu", "rtx4060", "jetson"]


class Engine(BaseModel):
    """An engine that was built ahead."""

    file: str
    library: str  # with its version
    compute_capability: tuple[int, int]


class Graph(BaseModel):
    file: str
    shape: Shape
    precision: Precision
    runtimes: list[Runtime]
    weights: list[str] = []  # the members that hold its ONNX external data
    accuracy: dict[str, Any] = {}  # on validation pictures, with the keys of `eval`
    agreement: float | None = None  # with the float network's own output
    float_layers: list[str] = []  # those that the gate kept out of reduced precision
    engine: Engine | None = None


class Component(BaseModel):
    name: str
    node_prefix: str  # its ONNX nodes' names start with this
    params: int
    gflops: dict[Shape, float]


class Manifest(BaseModel):
    format: int = FORMAT
    name: str | None = None  # in records, in place of the file's
    spec: ModelSpec
    target: Target
    fingerprint: str
    graphs: list[Graph]
    components: list[Component]
    float_accuracy: dict[Shape, dict[str, Any]]  # of the PyTorch network, on the same pictures as the graphs'
    splits: dict[str, str]
    resplit: bool = False
    provenance: dict[str, Any]

    def graphs_for(self, shape: Shape, runtime: Runtime) -> list[Graph]:
        """Lowest precision first."""
        shape = shape if shape in self.spec.shapes else "photo"
        found = [graph for graph in self.graphs if graph.shape == shape and runtime in graph.runtimes]
        return sorted(found, key=lambda graph: get_args(Precision).index(graph.precision))


def model_path(model: str | os.PathLike[str]) -> Path:
    """`starter` is the model inside the package, unless the current folder has a model of that name."""
    path = Path(model)
    if path == Path(STARTER) and not (path.is_file() or (path / "run.json").is_file()):
        return Path(__file__).parents[1] / f"{STARTER}.edgefish"
    return path


def uses_starter(model_name: str) -> bool:
    """Of the name in a record, which joins the screening model's and the inspector's."""
    return STARTER in model_name.split(" + ")


def references_name(shape: Shape) -> str:
    """The member with a few inputs (`pictures`) and the float network's verdicts on them (`expected`)."""
    return f"{shape}.references.npz"


def write_model_file(path: Path, manifest: Manifest, members: Mapping[str, bytes]) -> None:
    members = {MANIFEST: manifest.model_dump_json(indent=1).encode(), **members}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {**members, CHECKSUMS: json.dumps(checksums).encode()}.items():
            # Weights hardly shrink, and inflating them would slow every start.
            method = zipfile.ZIP_DEFLATED if name.endswith((".json", ".onnx")) else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method)


class ModelFile:
    """An open file whose members have all passed their checksums."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_dir():
            raise InputError(f"{path} is a folder, and this needs a .edgefish file. Export the run first.")
        if not path.is_file():
            raise InputError(f"{path}: no such model. Give a .edgefish file, a run folder or `starter`.")
        try:
            self._archive, self._opened_by = zipfile.ZipFile(path.absolute()), os.getpid()
            if sum(member.file_size for member in self._archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB")
            document = json.loads(self.read(MANIFEST))
            check_format(document, FORMAT, path)
            self.checksums: dict[str, str] = json.loads(self.read(CHECKSUMS))
            for name in {*self.checksums, *self._archive.namelist()} - {CHECKSUMS}:
                if self._checksum(name) != self.checksums.get(name):
                    raise ValueError(f"{name} has been altered")
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError, OSError) as error:
            raise InputError(f"{path} is not a whole .edgefish file ({error}). Copy or export it again.") from None
        self.manifest = validated(Manifest, document, path)

    def read(self, name: str) -> bytes:
        if os.getpid() == self._opened_by:
            return self._archive.read(name)
        with zipfile.ZipFile(str(self._archive.filename)) as own:  # forked processes share their place in an open file
            return own.read(self._archive.getinfo(name))

    def _checksum(self, name: str) -> str:
        with self._archive.open(name) as member:
            return sha256_of(member)
