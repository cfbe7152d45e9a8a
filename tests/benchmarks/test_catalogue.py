import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

from benchmarks.accuracy.catalogue import CATALOGUE, main, read_catalogue
from benchmarks.accuracy.labels import read_folder

SOURCE = {"repo": "lab/model", "commit": "c0ffee"}
CRASH = {"rules": ["crash"], "lines": [1, 2], "why": "a reason"}


@pytest.fixture
def catalogue(tmp_path):
    return lambda *arguments: CliRunner().invoke(
        main, ["--list", *map(str, (tmp_path / "list.jsonl", *arguments))], catch_exceptions=False
    )


@pytest.fixture
def published(tmp_path):
    folder = tmp_path / "served" / "lab" / "model" / "c0ffee"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def server(tmp_path, published):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_a_listed_folder_can_be_made_again(catalogue, folder, labelled, published, server, tmp_path):
    labelled("one", "loss 2\n", **SOURCE, path="run #1.out", must=[CRASH], spot=[{"line": 1, "loss": None}])
    labelled("pair", "loss 3\n", **SOURCE, path=["7.out", "7.err"], files=["pair.log", "pair.err"])
    (folder / "pair.err").write_text("Killed\n")
    for path, text in {"run #1.out": "loss 2\n", "7.out": "loss 3\n", "7.err": "Killed\n"}.items():
        (published / path).write_text(text)
    catalogue("add", "mine", folder, "--keep-why")

    assert catalogue("restore", "mine", tmp_path / "again", "--server", server).exit_code == 0

    for was, now in zip(read_folder(folder), read_folder(tmp_path / "again"), strict=True):
        assert (now.read(), now.label.must, now.label.spot) == (was.read(), was.label.must, was.label.spot)
    (published / "7.out").unlink()
    assert catalogue("restore", "mine", tmp_path / "again", "--server", server).exit_code == 0  # nothing to download


def test_what_cannot_be_restored_is_named_and_left_out(catalogue, folder, labelled, published, server, tmp_path):
    for name in ("changed", "gone", "whole"):
        labelled(name, "loss 2\n", **SOURCE, path=name)
    labelled("private", "loss 2\n")
    (published / "changed").write_text("loss 3\n")
    (published / "whole").write_text("loss 2\n")
    catalogue("add", "mine", folder)

    result = catalogue("restore", "mine", tmp_path / "again", "--server", server)

    assert result.exit_code == 1
    for complaint in ("changed does not have the listed checksum", "gone: HTTP Error 404", "private: it has no public"):
        assert complaint in result.stderr
    assert sorted(path.name for path in (tmp_path / "again").iterdir()) == ["whole.json", "whole.log"]
    assert "the list has mine" in catalogue("restore", "other", tmp_path / "again", "--server", server).output


def test_the_list_holds_each_set_once_with_no_prose(catalogue, folder, labelled, tmp_path):
    labelled("private", "text", must=[CRASH])
    labelled("public", "text", **SOURCE, path="a.out", about="a story", must=[CRASH])
    for name in ("second", "first", "second"):
        catalogue("add", name, folder)

    checksum = hashlib.sha256(b"text").hexdigest()
    label = SOURCE | {"path": "a.out", "must": [{"rules": ["crash"], "lines": [1, 2]}], "may": []}
    assert list(map(json.loads, (tmp_path / "list.jsonl").read_text().splitlines())) == [
        {"set": name, "sha256": checksum} | entry
        for name in ("first", "second")
        for entry in ({"name": "private"}, {"name": "public", "label": label})
    ]


@pytest.mark.parametrize(
    ("label", "complaint"), [({"sha256": "0" * 64}, "does not have the checksum"), (SOURCE, "a `path` for each file")]
)
def test_a_log_that_could_not_be_restored_is_not_listed(catalogue, folder, labelled, tmp_path, label, complaint):
    labelled("job", "text", **label)
    assert complaint in catalogue("add", "mine", folder).stderr
    assert not (tmp_path / "list.jsonl").exists()


def test_every_public_log_in_the_list_is_pinned_to_a_commit():
    commits = [entry.label.commit for entry in read_catalogue(CATALOGUE) if entry.label]
    assert {len(commit) for commit in commits} == {40}
