import itertools
import time

import pytest
from PIL import Image

from edgefish.bench.sampling import energy, sampled
from edgefish.bench.sensors import Sensors
from edgefish.bench.sustained import sustain
from edgefish.cli.bench_targets import steady_work
from edgefish.core.parallel import no_progress
from edgefish.data.synthetic import write_clip
from tests.command import edgefish, refusal, succeeds


def board(sysfs, *chips):
    for address, rails in enumerate(chips):
        (folder := sysfs / f"bus/i2c/drivers/ina3221/1-004{address}/hwmon/hwmon{address}").mkdir(parents=True)
        for number, (name, millivolts, milliamps) in enumerate(rails, 1):
            for file, value in {"in%d_label": name, "in%d_input": millivolts, "curr%d_input": milliamps}.items():
                (folder / (file % number)).write_text(f"{value}\n")
    for number, reading in enumerate(("48500", "", "51250")):
        (folder := sysfs / f"class/thermal/thermal_zone{number}").mkdir(parents=True)
        (folder / "temp").write_text(reading)
    return Sensors(gpu=True, sysfs=sysfs)


def test_a_jetsons_power_counts_each_watt_once(tmp_path):
    nano = board(tmp_path / "nano", [("VDD_IN", 5000, 1400), ("VDD_CPU_GPU_CV", 5000, 400), ("VDD_SOC", 5000, 300)])
    rails = [("VDD_GPU_SOC", 20000, 200), ("VDD_CPU_CV", 20000, 50), ("VIN_SYS_5V0", 5000, 800)]
    agx = board(tmp_path / "agx", rails, [("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 100)])
    assert (nano.watts(), agx.watts(), nano.celsius()) == (7, 9, 51.25)
    with sampled(nano.watts) as watts:
        time.sleep(0.15)
    assert len(watts) > 1 and energy(watts, 35) == {"watts": 7, "joules_per_frame": 0.2}


def test_a_machine_with_no_sensors_reports_none(tmp_path):
    sensors = Sensors(gpu=False, sysfs=tmp_path)
    with sampled(sensors.watts) as watts:
        assert sensors.celsius() is sensors.power_mode() is None
    assert energy(watts, 35) == {"watts": None, "joules_per_frame": None}


@pytest.mark.parametrize(("slowing", "throttled"), [(0, False), (1, True)])
def test_sustained_work_shows_a_device_that_slows_down(slowing, throttled, tmp_path):
    calls = itertools.count()
    result = sustain(lambda: (10, 1 + slowing * next(calls)), 0.1, Sensors(False, tmp_path), no_progress)
    assert result["throttled"] == throttled and (result["speed_kept"] == 1) != throttled


def test_sustained_work_cuts_a_long_clip_short(tank_model, tmp_path):
    truth = write_clip(clip := tmp_path / "clip.mp4", 2, seed=1)
    frames, _ = steady_work(tank_model, clip, "", "auto", 1, longest=1e-3)()
    assert frames < len(truth.frames)


def test_bench_measures_the_loop_in_a_process_of_its_own(tank_model, tmp_path):
    truth = write_clip(clip := tmp_path / "clip.mp4", 1, seed=1)
    options = "--seconds", 0, "--video", clip, "--sustain", 0.1, "--plot", tmp_path / "front.png"
    result = succeeds("bench", tank_model, *options, "--against", tank_model)
    loop = result["video"]
    assert loop["frames"] == len(truth.frames) == loop["stages"]["copy"]["count"]
    assert {"decode", "scale", "infer", "measure", "track", "store"} < set(loop["stages"])
    assert loop["startup_seconds"] > 0 and loop["peak_memory_mb"] > 50 and loop["share_of_limit"] > 0
    assert "onnxruntime" in result["versions"] and len(result["sustained"]["windows"]) >= 2
    assert [row["precision"] for row in result["models"]] == ["int8", "fp32"] * 2
    assert Image.open(tmp_path / "front.png").width > 500
    shown = edgefish("bench", tank_model, *options).out
    assert all(words in shown for words in ("Peak memory", "last third", "validation score"))
    assert "missing.mp4" in refusal("bench", tank_model, "--seconds", 0, "--video", tmp_path / "missing.mp4")
