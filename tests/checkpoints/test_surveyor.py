import os
import queue
import shutil

import pytest

from alerter.checkpoints.surveyor import Surveyor, SurveyTarget
from alerter.checkpoints.tracked import ABANDONED_S
from alerter.host import rounds
from alerter.observations.checkpoints import SaveState
from tests.checkpoints import saves
from tests.checkpoints.saves import LAYOUTS, TYPED_LAYOUTS, interruptions, torch_zip, weights, write
from tests.host.hanging import hung_mount  # noqa: F401
from tests.host.virtual import VirtualTime

COMPLETE, WRITING, INCOMPLETE = SaveState.COMPLETE, SaveState.WRITING, SaveState.INCOMPLETE


class Run:
    def __init__(self, folder):
        self.folder, self.clock, self.posted = folder, VirtualTime(), []
        self.surveyor = Surveyor(self.posted.append, monotonic=self.clock, wall=self.clock)

    def start(self, **known):
        self.surveyor.watch("run", SurveyTarget(folders=(str(self.folder),), started_at=self.clock.now, **known))
        return self.wait(10)

    def wait(self, seconds):
        self.clock.run(self.surveyor.rounds, seconds)
        return self

    def save(self, files, then_s=60):
        path = write(self.folder, files, at=self.clock.now)
        self.wait(then_s)
        return path

    def remove(self, path):
        shutil.rmtree(path)
        os.utime(self.folder, (self.clock.now,) * 2)

    @property
    def survey(self):
        return self.posted[-1].survey

    @property
    def states(self):
        return [(save.step, save.state) for save in self.survey.saves]

    @property
    def states_ever(self):
        return {save.state for each in self.posted for save in each.survey.saves}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "out")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_save_is_told_with_its_path_step_size_and_time(run, layout):
    run.start()
    made = [(run.clock.now, step, run.save(layout(step))) for step in (100, 200, 300)]
    assert [(save.written_at, save.step, save.path, save.state) for save in run.survey.saves] == [
        (at, step, str(path), COMPLETE) for at, step, path in made
    ]
    size = sum(len(data) for name, data in layout(300).items() if not name.startswith("latest"))
    assert run.survey.last_complete.size_bytes == size
    assert run.survey.growth_bytes == pytest.approx(size, rel=0.01)


@pytest.mark.parametrize("layout", TYPED_LAYOUTS)
def test_a_save_that_stops_anywhere_is_being_written_and_then_incomplete(tmp_path, layout):
    for number, files in enumerate(interruptions(layout(200))):
        run = Run(tmp_path / str(number)).start()
        run.save(layout(100))
        began_at = run.clock.now
        run.save(files)
        assert run.states == [(100, COMPLETE), (200, WRITING)], list(files)
        assert run.wait(ABANDONED_S).states == [(100, COMPLETE), (200, INCOMPLETE)]
        assert run.survey.saves[-1].flaw
        run.save({name: data for name, data in layout(200).items() if files.get(name) != data}, then_s=150)
        assert (run.states[-1], run.survey.saves[-1].began_at) == ((200, COMPLETE), began_at)


def test_a_first_save_is_judged_by_its_framework_s_last_file(run):
    files = saves.trainer(100)
    run.start().save(dict(list(files.items())[:-1]))
    assert run.survey.saves[0].flaw == "it has no trainer_state.json, which is written last"


def test_a_finished_save_may_be_smaller_than_the_others(run):
    run.start().save(saves.distributed(100, ranks=4))
    run.save(saves.distributed(200, ranks=1))  # as torchtitan's last, which holds only the model
    assert run.states == [(100, COMPLETE), (200, COMPLETE)]


def test_a_single_file_that_is_whole_may_be_of_any_size(run):
    run.start().save({"samples_step1.pt": torch_zip(weights(count=999))})
    run.save({"samples_step2.pt": torch_zip(weights(count=99))})
    assert run.states_ever == {COMPLETE}


def test_a_folder_is_not_complete_while_it_holds_a_temporary_file(run):
    run.start().save({"step_1/config.json": b"{}", "step_1/.tmpaB3dEf": bytes(999)})
    assert run.states_ever == {WRITING}


def test_a_folder_of_samples_is_no_save(run):
    run.start().save({"epoch_1/grid.png": b"PNG", "2/speech.wav": b"RIFF"})
    assert run.survey.saves == ()


def test_one_cut_shard_among_many_without_a_marker_is_seen(run):
    run.start().save(saves.per_rank(100, ranks=60))
    files = saves.per_rank(200, ranks=60)
    run.save(files | {"step_200/rank_31.pt": files["step_200/rank_31.pt"][:999]})
    assert run.survey.saves[-1].flaw == "rank_31.pt is cut short"


def test_a_save_goes_on_while_any_of_its_many_files_grows(run):
    files = saves.distributed(100, ranks=60)
    del files["step-100/.metadata"]
    run.start().save(files)
    for _ in range(12):
        run.save({"step-100/__31_0.distcp": b"PK"})
    assert run.states_ever == {WRITING}


def test_nothing_is_told_while_nothing_changes(run):
    run.start().save(saves.trainer(100))
    told = [each.survey.saves for each in run.posted]
    run.save({"checkpoint-100/eval_results.txt": b"", "notes.txt": b"", "train.bin": b"data"}, then_s=600)
    assert [each.survey.saves for each in run.posted[: len(told)]] == told
    assert {each.survey.saves for each in run.posted[len(told) :]} <= {told[-1]}  # the disk's free space may move


def test_a_file_that_is_overwritten_in_place_is_a_new_save_and_needs_no_more_room(run):
    run.start()
    for _ in range(3):
        run.save({"last.pt": torch_zip(weights())[:100]}, then_s=10)
        began_at, state = run.clock.now - 10, run.survey.saves[0].state
        run.save({"last.pt": torch_zip(weights())})
        assert (state, run.states, run.survey.saves[0].began_at) == (WRITING, [(None, COMPLETE)], began_at)
    assert run.survey.growth_bytes == 0


def test_a_folder_that_is_overwritten_in_part_is_not_complete(run):
    model, optimizer = {"last/model.pt": torch_zip(weights())}, {"last/optimizer.pt": torch_zip(weights())}
    run.start().save(model, then_s=1)
    run.save(optimizer)
    run.save(model)
    assert run.survey.saves[0].flaw == "optimizer.pt is still that of the save before"
    run.save(optimizer)
    assert run.states == [(None, COMPLETE)]


def test_pruning_is_no_trouble_and_ends_the_growth(run):
    paths = [run.start().save(saves.trainer(100)), run.save(saves.trainer(200))]
    assert run.survey.growth_bytes > 0
    for step in (300, 400):
        paths.append(run.save(saves.trainer(step), then_s=10))
        (paths[0] / "trainer_state.json").unlink()
        run.wait(30).remove(paths.pop(0))
        run.wait(30)
    assert (run.states, run.states_ever) == ([(300, COMPLETE), (400, COMPLETE)], {COMPLETE})
    assert run.survey.growth_bytes < 10


@pytest.mark.parametrize("known", [{"resumed_step": 200}, {"resumed_path": "checkpoint-200/model.safetensors"}])
def test_of_older_saves_only_the_one_that_it_resumed_from_is_the_run_s(run, known):
    for step in (100, 200, 300):
        run.save(saves.trainer(step))
    assert run.start().survey.saves == ()
    known = {name: value if name == "resumed_step" else f"{run.folder}/{value}" for name, value in known.items()}
    assert [(save.step, save.is_inherited) for save in run.start(**known).survey.saves] == [(200, True)]


def test_a_run_that_overwrites_an_older_run_s_saves_is_seen_at_once(run):
    for step in range(100, 3000, 100):
        run.save(saves.trainer(step), then_s=5)
    run.start().wait(60)
    for count, step in enumerate((100, 200, 300), 1):
        at = run.clock.now
        run.save(saves.trainer(step), then_s=6)
        assert (len(run.states), run.states[-1], run.survey.saves[-1].began_at) == (count, (step, COMPLETE), at)


def test_the_room_that_is_left_is_told(run):
    run.start().save(saves.plain(100))
    assert run.survey.space.folder == str(run.folder)
    assert run.survey.space.free_bytes == pytest.approx(shutil.disk_usage(run.folder).free, rel=0.1)


def test_a_hung_mount_is_told_and_stops_nothing_else(tmp_path, hung_mount, monkeypatch):  # noqa: F811
    monkeypatch.setattr(rounds, "STUCK_S", 0.1)
    write(tmp_path / "well", saves.plain(100))
    posted, surveys = queue.Queue(), {}
    surveyor = Surveyor(posted.put, interval_s=0.1)
    for folder in [*(hung_mount.path / str(number) for number in range(10)), tmp_path / "well"]:
        surveyor.watch(folder.name, SurveyTarget(folders=(str(folder),), started_at=0))
    surveyor.start()

    def hear_until(condition):
        while not condition():
            answer = posted.get(timeout=60)
            surveys[answer.key] = answer.survey

    hear_until(lambda: len(surveys) == 11)
    assert surveys["well"].last_complete.step == 100
    assert {surveys[str(number)].unreadable for number in range(10)} == {"the file system does not answer"}
    assert hung_mount.calls <= 5
    hung_mount.release()
    hear_until(lambda: not any(survey.unreadable for survey in surveys.values()))
    surveyor.stop()
