import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from edgefish.core.backend import LESION
from edgefish.core.classes import IGNORE, ClassScheme
from edgefish.core.folders import find_photos
from edgefish.core.parallel import no_progress
from edgefish.data.dataset import load_dataset
from edgefish.data.synthetic import write_clip
from edgefish.data.unlabelled import unlabelled_photos
from edgefish.train.distillation import Teacher
from edgefish.train.run_folder import RunFolder
from edgefish.train.warm_start import open_trained
from tests.command import edgefish, refusal


@pytest.fixture(scope="module")
def trained(tank_run):
    return open_trained(tank_run)


def scores_of(trained, tank_photos):
    pictures = torch.tensor(np.array(Image.open(find_photos(tank_photos)[0]).resize((320, 192)))[None])
    pictures = pictures.float().permute(0, 3, 1, 2)
    with torch.no_grad():
        return pictures, trained.network.as_scores(trained.network(pictures))


def test_the_lesson_is_the_teachers_own_scores_with_diseases_matched_by_name(trained, tank_photos):
    pictures, scores = scores_of(trained, tank_photos)
    classes = ClassScheme(body="fish", diseases=trained.spec.classes.diseases[::-1])
    teacher = Teacher(trained, trained.spec.model_copy(update={"classes": classes}))

    def slopes(maps, disease):
        student = {"maps": maps.clone().requires_grad_(), "disease": disease.clone().requires_grad_()}
        loss = teacher.loss(pictures, student, torch.zeros_like(pictures[:, 0]))
        return [float(g.abs().sum()) for g in torch.autograd.grad(loss, [*student.values()])]

    assert max(slopes(scores["maps"], scores["disease"].flip(1))) < 1e-5
    assert min(slopes(scores["maps"] + 2, scores["disease"])) > 1e-3


def test_a_disease_that_the_teacher_lacks_is_not_taught_as_healthy(trained, tank_photos):
    pictures, scores = scores_of(trained, tank_photos)
    classes = ClassScheme(body="fish", diseases=("new", trained.spec.classes.diseases[0]))
    teacher = Teacher(trained, trained.spec.model_copy(update={"classes": classes}))

    def push_on_lesions(label):
        maps = torch.zeros_like(scores["maps"]).requires_grad_()
        teacher.loss(pictures, scores | {"maps": maps}, torch.full_like(pictures[:, 0], label)).backward()
        return -maps.grad[:, LESION].sum()

    assert push_on_lesions(label=2) > 0 > push_on_lesions(label=3)


def test_a_disease_that_the_student_lacks_is_not_taught_as_healthy(trained, tank_photos, tmp_path):
    photos = unlabelled_photos([tank_photos], {}, {}, tmp_path, print, no_progress)[:20]
    kept = trained.spec.classes.diseases[-1]
    narrow = trained.spec.model_copy(update={"classes": ClassScheme(body=None, diseases=(kept,))})
    whole, part = (
        np.stack([sample.read_labels(sample.size).mask for sample in Teacher(trained, spec).labelled(photos)])
        for spec in (trained.spec, narrow)
    )
    last = len(trained.spec.classes.names) - 1
    np.testing.assert_array_equal(part, np.select([whole == last, whole > 1], [1, IGNORE], 0))
    assert {0, 1, IGNORE} == set(np.unique(part))


def test_no_copy_of_a_held_out_photo_is_taken_as_unlabelled(few_photos, tmp_path):
    data, notes = load_dataset([few_photos]), []
    (folder := tmp_path / "more").mkdir()
    for sample in data.samples:
        Image.open(sample.path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{sample.path.stem}.png")
    shutil.copy(data.split("train")[0].path, folder / "the same.jpg")
    labelled = {sample.key: sample.path for sample in data.samples}
    found = unlabelled_photos([folder], labelled, data.splits, tmp_path, notes.append, no_progress)
    assert {each.photo.path.stem for each in found} == {sample.path.stem for sample in data.split("train")}
    assert "copy among the val or test" in notes[0]


def test_a_small_network_teaches_the_papers_over_video_frames(tank_model, few_photos, paper_recipe, tmp_path):
    write_clip(clip := tmp_path / "clip.mp4", 1, seed=5)
    options = "--config", paper_recipe, "--teacher", tank_model, "--unlabelled", clip, "--epochs", 4
    result = edgefish("train", few_photos, *options, "--out", tmp_path / "run")
    assert result.status == 0 and "that the teacher labelled" in result.err
    run = RunFolder(tmp_path / "run")
    assert run.history()[-1]["training"]["teacher_loss"] < run.history()[0]["training"]["teacher_loss"]
    assert open_trained(tank_model).splits.items() < run.record().splits.items()
    assert "need a teacher" in refusal("train", few_photos, "--unlabelled", clip, "--out", tmp_path / "other")
