"""Reading a DATA folder, whichever tools labelled it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from edgefish.core.parallel import Progress, no_progress
from edgefish.data.readers.coco import NOTHING_DRAWN, read_coco
from edgefish.data.readers.cvat import read_cvat
from edgefish.data.readers.folder import Folder
from edgefish.data.readers.labelme import UNCHECKED, read_labelme, with_splits_of_photos
from edgefish.data.readers.masks import read_masks, without_masks
from edgefish.data.readers.rivals import one_for_each_photo
from edgefish.data.readers.yolo import read_yolo
from edgefish.data.scheme import is_fish
from edgefish.data.sealed_masks import intact_seal
from edgefish.data.source import Entry, Problem, Source, counted, for_each, read_json


def read_source(root: Path, progress: Progress = no_progress) -> Source:
    """Each photo goes to the first format in which a person labelled it: Labelme, COCO or CVAT, masks, then YOLO."""
    folder = Folder(root)
    documents = [path for path in folder.files if path.suffix.lower() in (".json", ".xml")]
    batches = for_each(lambda path: _read_document(path, folder), documents, progress, threads=False)
    found = with_splits_of_photos([entry for batch in batches for entry in batch], folder.root)
    outlined = {entry.photo.path.parent for entry in found}
    photos = without_masks(folder, outlined)

    def unclaimed() -> list[Path]:
        claimed = {entry.photo.path for entry in found if {UNCHECKED, NOTHING_DRAWN}.isdisjoint(entry.remarks)}
        return [path for path in photos if path not in claimed]

    guessed = {entry.photo.path for entry in found}
    found += read_masks(unclaimed(), folder, progress)
    found += read_yolo(unclaimed(), folder, guessed)
    best, doubles = one_for_each_photo(found)
    entries = sorted(best.values(), key=lambda entry: entry.photo.path.as_posix())
    remarks: dict[Problem, list[Path]] = defaultdict(list)
    for entry in entries:
        for remark in entry.remarks:
            remarks[remark].append(entry.label_file)
    problems = [remark._replace(files=list(dict.fromkeys(files))) for remark, files in remarks.items()] + doubles
    source = Source(folder.root, entries, [path for path in photos if path not in best], problems)
    set_aside_marked([source])
    if orphans := _orphans(folder, source.entries):
        message = f"{counted(len(orphans), 'label file')} matched no photo"
        source.problems.append(Problem("no_photo", message, "Give each the name of its photo, or remove it", orphans))
    return source


def set_aside_marked(sources: Sequence[Source]) -> None:
    """A photo in which someone marked a disease without outlining it is unlabelled, and no healthy one."""
    names = {name for source in sources for entry in source.entries for name in entry.annotation.names}
    diseases = {name for name in names if not is_fish(name)}

    def is_unfinished(entry: Entry) -> bool:
        drawn = entry.annotation.names
        return bool(entry.marked and (not drawn or entry.marked & diseases - drawn))

    for source in sources:
        source.unfinished += (unfinished := list(filter(is_unfinished, source.entries)))
        source.unlabelled += [entry.photo.path for entry in unfinished]
        source.entries = [entry for entry in source.entries if not is_unfinished(entry)]


def _read_document(path: Path, folder: Folder) -> list[Entry]:
    if path.suffix.lower() == ".xml":
        return read_cvat(path, folder)
    document = read_json(path)
    keys = set(document) if isinstance(document, dict) else set()
    if "shapes" in keys:
        return [read_labelme(path, document, folder)]
    return read_coco(path, document, folder) if keys >= {"images", "annotations", "categories"} else []


def _orphans(folder: Folder, entries: list[Entry]) -> list[Path]:
    """Unused files among the masks or YOLO labels."""
    used = {entry.label_file for entry in entries if entry.label_file.parent != entry.photo.path.parent}
    places = {(path.parent, path.suffix) for path in used if path.suffix.lower() not in (".json", ".xml")}
    unused = (path for path in folder.files if (path.parent, path.suffix) in places and path not in used)
    return [path for path in unused if path.name != "classes.txt" and not intact_seal(path)]
