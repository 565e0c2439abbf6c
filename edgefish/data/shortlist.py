"""Which thumbnails are worth comparing, in N log N time: each keypoint votes for those that hold its neighbours."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edgefish.core.subsets import evenly_spaced
from edgefish.data.matching import MIRROR, View

VOTERS = 64  # the strongest keypoints of each view
DIMENSIONS = 32
NEIGHBOURS = 5
CANDIDATES = 12  # for each view


def shortlist(view: Callable[[int], View], members: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of `members`, the likeliest first. Views are fetched one at a time, so they need not fit in memory."""
    sample = np.concatenate([view(member).descriptors[:VOTERS] for member in evenly_spaced(members, 300)])
    if len(members) <= CANDIDATES or len(sample) < DIMENSIONS:
        return [(first, second) for at, first in enumerate(members) for second in members[at + 1 : at + CANDIDATES]]
    basis = np.linalg.eigh(np.cov(np.concatenate([sample, sample[:, MIRROR]]).T))[1][:, -DIMENSIONS:].astype(np.float32)
    points, owners = np.empty((len(members) * VOTERS, DIMENSIONS), np.float32), list[int]()
    for position, member in enumerate(members):
        voters = view(member).descriptors[:VOTERS]
        points[len(owners) : len(owners) + len(voters)] = voters @ basis
        owners += [position] * len(voters)
    owner = np.array(owners)
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(points[: len(owner)], {"algorithm": 1, "trees": 4})  # randomised k-d trees

    scores: dict[tuple[int, int], float] = {}
    for position, member in enumerate(members):
        voters = view(member).descriptors[:VOTERS]
        if not len(voters):
            continue
        queries = np.concatenate([voters, voters[:, MIRROR]]) @ basis
        nearest, distances = index.knnSearch(queries, NEIGHBOURS + 1, params={"checks": 32})
        # A neighbour counts by how far it stands out from the next ones, which silences common textures.
        weights = np.square(1 - distances[:, :-1] / (distances[:, -1:] + 1e-3)).ravel()
        others, which = np.unique(owner[nearest[:, :-1].astype(int)].ravel(), return_inverse=True)
        votes = np.bincount(which, weights) * (others != position)
        for best in np.argsort(-votes)[:CANDIDATES]:
            if votes[best] > 0:
                first, second = sorted((member, members[others[best]]))
                scores[first, second] = scores.get((first, second), 0) + float(votes[best])
    return sorted(scores, key=scores.__getitem__, reverse=True)
