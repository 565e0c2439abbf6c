"""The status in Prometheus's format."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from edgefish.core.records import VERDICTS, CameraState, unit
from edgefish.monitor.status import AGE_BUCKETS, Status


class StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, names = self._status, ["tank", "camera"]
        up = GaugeMetricFamily("edgefish_camera_up", "1 while the camera's picture is usable.", labels=names)
        states = GaugeMetricFamily("edgefish_camera_state", "1 for the camera's state.", labels=[*names, "state"])
        frames = CounterMetricFamily("edgefish_frames", "Frames processed.", labels=names)
        dropped = CounterMetricFamily("edgefish_dropped_frames", "Frames skipped to keep up.", labels=names)
        passages = CounterMetricFamily("edgefish_passages", "Passages.", labels=[*names, "unit", "verdict"])
        ages = HistogramMetricFamily("edgefish_frame_age_seconds", "From decoding to the result.", labels=names)
        for name, camera in list(status.cameras.items()):
            labels = [camera.source.tank, name]
            up.add_metric(labels, camera.state == "ok" and not status.stalled)
            for state in get_args(CameraState):
                states.add_metric([*labels, state], camera.state == state)
            frames.add_metric(labels, camera.frames)
            dropped.add_metric(labels, camera.dropped)
            for verdict in VERDICTS:
                passages.add_metric([*labels, unit(camera.source.per_fish), verdict], camera.verdicts[verdict])
            buckets = zip(map(floatToGoString, AGE_BUCKETS), accumulate(camera.ages), strict=True)
            ages.add_metric(labels, list(buckets), camera.total_age)
        unsent = GaugeMetricFamily("edgefish_unsent_alerts", "Alerts that wait to be sent.", labels=["channel"])
        for channel, count in list(status.unsent.items()):
            unsent.add_metric([channel], count)
        yield from (up, states, frames, dropped, passages, ages, unsent)
        yield GaugeMetricFamily("edgefish_store_up", "1 while the store can be written.", not status.store_problem)
        yield CounterMetricFamily("edgefish_lost_records", "Records that a full disk lost.", status.lost)


def registry_for(status: Status) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(StatusCollector(status))
    ProcessCollector(registry=registry)
    return registry
