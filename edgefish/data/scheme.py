"""From the names in the data to the class scheme, and to each name's id in it."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations

import cv2
import numpy as np

from edgefish.core.classes import BACKGROUND, IGNORE, UNCERTAIN, ClassScheme
from edgefish.core.errors import InputError
from edgefish.core.geometry import Fit, Size
from edgefish.core.subsets import evenly_spaced
from edgefish.data.source import BACKGROUND_NAME, IGNORE_NAME, Entry, Problem, class_name, is_healthy, some

FISH = "fish"
BODY = 1
# Frames that outline only fish may be trained beside photos that outline only lesions. Then just the name can tell.
_FISH_NAME = re.compile(r"(fish(es)?|body|salmon|trout|carp|tilapia|catfish|goldfish)([ _-]?(body|\d+))?")


def choose_classes(
    entries: Sequence[Entry], body_class: str | None, given: ClassScheme | None
) -> tuple[ClassScheme, dict[str, int], list[str]]:
    """The scheme, the id to draw each name with (a name without one is not drawn), and notes for the user."""
    used = {name: entry.label_file for entry in reversed(entries) for name in entry.annotation.names}
    modelled = set(map(class_name, given.names if given else ()))
    fish = {name for name in used if name not in modelled and _FISH_NAME.fullmatch(name)}
    asked, notes = given.body if given else body_class, []
    if asked and (given or asked != "auto"):
        body: str | None = class_name(asked)
        if not given and body not in used:
            raise InputError(f"No data has the body class '{asked}'. Choose one of: {', '.join(sorted(used))}.")
    else:
        body = _surrounding_class(entries, set(used) - modelled, fish)
        # Pre-labels call every body "fish", so only a person's outlines settle the matter.
        if fish and (not body or any(entry.annotation.names & fish for entry in entries if not entry.prelabelled)):
            if body:
                notes.append(f"'{body}' surrounds other classes. If it is a whole fish, add --body-class '{body}'.")
            body = min(fish) if len(fish) == 1 else FISH
        elif body:
            role = "the body" if asked else "background"
            notes.append(f"'{body}' surrounds the other classes, so it is taken as {role}, not as a disease.")
    whole = {name for name in used if is_fish(name) and name not in modelled}
    if given and body and (own := _surrounding_class(entries, set(used) - modelled - whole, fish | {body})):
        whole.add(own)
    if renamed := sorted(whole - {FISH, class_name(asked)}):
        notes.append(f"Outlines named {some(renamed)} are taken as whole fish, not as a disease.")
    bodies = whole | {name for name in used if name == body}
    if given:
        classes = given
    else:
        lists = sorted({entry.declared for entry in entries})  # sorted, so that the order of DATA does not matter
        # A list that names diseases teaches none, so with no lesion outlined the model only finds fish.
        listed = [name for names in lists for name in names if not is_fish(name)] if set(used) - bodies else []
        diseases = tuple(name for name in dict.fromkeys([*listed, *sorted(used)]) if name not in bodies)
        classes = ClassScheme(body=body if asked else None, diseases=diseases)
        if len(classes.names) > IGNORE:
            raise InputError(
                f"The data has {len(diseases)} classes, and at most 253 fit. Merge some: {some(diseases)}."
            )
    ids = {class_name(name): index for index, name in enumerate(classes.names)}
    unknown = sorted(set(used) - bodies - set(ids))
    if unknown and UNCERTAIN in classes.diseases:
        ids |= dict.fromkeys(unknown, classes.names.index(UNCERTAIN))
        notes.append(f"Outlines named {some(unknown)} count as '{UNCERTAIN}', so the scores by disease say little.")
    elif unknown:
        raise InputError(
            f"{used[unknown[0]]}: the model has no class {some([repr(name) for name in unknown], 10)}. "
            f"Rename the labels to its classes ({', '.join(map(repr, classes.names[1:]))}), or train a new model."
        )
    ids = dict.fromkeys(bodies if classes.body else (), BODY) | ids
    return classes, ids | {BACKGROUND_NAME: BACKGROUND, IGNORE_NAME: IGNORE}, notes


def is_fish(name: str) -> bool:
    """Whether a label means a whole fish. People also outline healthy ones, to say that they looked."""
    return bool(_FISH_NAME.fullmatch(name)) or is_healthy(name)


def similar_names(names: Sequence[str]) -> list[Problem]:
    """Pairs that are a slip of the hand apart. Numbered classes differ on purpose."""
    problems = []
    for pair in combinations(names, 2):
        first, second = (re.sub(r"[\W_]", "", name.casefold()) for name in pair)
        length = max(len(first), len(second))
        slips = length - sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
        numbered = all(re.search(r"\d", name) for name in pair)
        if not slips or (slips <= (length >= 4) + (length >= 10) and not numbered):
            message = f"The classes '{pair[0]}' and '{pair[1]}' are spelt almost alike"
            problems.append(Problem("similar_names", message, "If they are one class, rename one of them"))
    return problems


def _surrounding_class(entries: Sequence[Entry], candidates: set[str], fish: set[str]) -> str | None:
    """The class, if any, that is in most photos where others are, and whose outline holds nearly all their pixels.

    Photos with a `fish` have their body already, and what else they show is no body.
    """
    with_fish = {name for entry in entries if entry.annotation.names & fish for name in entry.annotation.names}
    entries = [entry for entry in entries if not entry.annotation.names & fish]
    for name in sorted(candidates - with_fish):
        others = [entry for entry in entries if entry.annotation.names - {name}]
        shared = [entry for entry in others if name in entry.annotation.names]
        holders = sum(name in entry.annotation.names for entry in entries)
        # A rare disease that happens to lie inside a common one does not make that one a body.
        if not shared or len(shared) < max(len(others) / 4, min(10, holders / 4)):
            continue
        own = enclosed = total = 0
        for entry in evenly_spaced(shared, 30):
            ids = dict.fromkeys(entry.annotation.names, BODY + 1) | {name: BODY}
            size = Fit(entry.size, Size(192, 192)).content
            mask = entry.annotation.draw(ids, BODY, size).mask
            alone = entry.annotation.draw({name: BODY}, BODY, size).mask  # or a lesion on its edge would lie outside
            if (points := cv2.findNonZero(alone)) is not None:
                hull = cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(points), (1,))
                enclosed += int((mask[hull > 0] > BODY).sum())
            own += int((mask == BODY).sum())
            total += int((mask > BODY).sum())
        if own > total and enclosed > 0.8 * total:
            return name
    return None
