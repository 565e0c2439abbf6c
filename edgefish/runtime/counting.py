"""What counts as one passage: a tracked fish in video, a fish in a photo, or, with no body class, a picture."""

from collections.abc import Callable
from typing import Protocol

from edgefish.core.geometry import CropFit, Size
from edgefish.core.records import Passage
from edgefish.runtime.inspection import Case
from edgefish.runtime.jobs import Job
from edgefish.runtime.settings import LoopSettings
from edgefish.runtime.tracking import Track, Tracker
from edgefish.runtime.verdict import judge_picture
from edgefish.runtime.views import take_view

LONGEST_WAIT = 60.0  # seconds: a fish that stays is recorded then, and not again when it leaves
LEAST_VIEWS = 2
PICTURE_EVERY = 1.0

Submit = Callable[[Case | Passage], None]


class PassageCounter(Protocol):
    def see(self, job: Job) -> None:
        """Take a picture whose state is "ok"."""

    def finish(self) -> None:
        """The view is lost: hand over all that is still open."""


class TrackedFish:
    def __init__(self, camera: str, settings: LoopSettings, submit: Submit) -> None:
        self._camera, self._settings, self._submit = camera, settings, submit
        self.tracker = Tracker(Size(0, 0), settings)
        self._epoch = 0.0  # the time of position 0, by the clock as it now stands

    def see(self, job: Job) -> None:
        if job.between_steps and not job.changed:  # in repeated frames, fish would seem to stop and then leap
            return
        shot, grid = job.shot, Size.of(job.cells)
        if grid != self.tracker.grid:
            self.finish()
            self.tracker = Tracker(grid, self._settings)
        self._epoch = shot.time - shot.position
        for track in self.tracker.update(job.fish, shot.position):
            self._report(track)
        for track in self.tracker.tracks:
            if track.detection and not (track.reported or track.joined):
                quality = track.view_quality
                if track.views.wants(quality, not (track.crowded or track.detection.cut_off), shot.position):
                    fish = track.detection
                    track.views.add(
                        take_view(shot.picture, grid, fish, job.fish, track.crowded, quality, shot.position)
                    )
                if track.lasted > LONGEST_WAIT and self._is_near(track) and self.tracker.is_passage(track):
                    self._report(track)

    def finish(self) -> None:
        for track in list(self.tracker.tracks):
            if self.tracker.end(track):
                self._report(track)

    def _is_near(self, track: Track) -> bool:
        """A fish that rests too far off to be judged may yet come closer."""
        return sum(view.length >= self._settings.thresholds.min_fish_pixels for view in track.views.kept) >= LEAST_VIEWS

    def _report(self, track: Track) -> None:
        if not track.reported:
            start, end = self._epoch + track.first_seen, self._epoch + track.last_seen
            self._submit(Case(self._camera, start, end, track.views.kept, LEAST_VIEWS))
            track.reported, track.views.kept = True, []


class FishInPhotos:
    def __init__(self, camera: str, settings: LoopSettings, submit: Submit) -> None:
        self._camera, self._least_score, self._submit = camera, settings.thresholds.fish_logit, submit

    def see(self, job: Job) -> None:
        for fish in (fish for fish in job.fish if fish.score >= self._least_score):
            view = take_view(job.shot.picture, Size.of(job.cells), fish, job.fish, fish.touching, fish.area, 0.0)
            self._submit(Case(self._camera, job.shot.time, job.shot.time, [view], least_views=1, fit=CropFit))

    def finish(self) -> None:
        pass


class WholePictures:
    """One picture stands for each second, and agrees with most of its frames, so that a glint decides nothing."""

    def __init__(self, camera: str, submit: Submit) -> None:
        self._camera, self._submit = camera, submit
        self._flags: list[bool] = []
        self._latest: dict[bool, Job] = {}
        self._since = 0.0

    def see(self, job: Job) -> None:
        assert job.prediction
        if job.shot.position - self._since >= PICTURE_EVERY:
            self.finish()
        if not self._flags:
            self._since = job.shot.position
        self._flags.append(job.prediction.flagged)
        self._latest[self._flags[-1]] = job

    def finish(self) -> None:
        if self._flags:
            flagged = 2 * sum(self._flags) > len(self._flags)
            job = self._latest[flagged]
            assert job.prediction
            self._submit(judge_picture(self._camera, job.shot.time, job.shot.picture, job.prediction, flagged))
        self._flags, self._latest = [], {}
