import pytest

from alerter.run.naming import run_key, run_name


def test_the_streams_of_one_job_share_a_key_and_other_files_do_not():
    assert run_key("/x/a.out") == run_key("/x/a.err") == run_key("/x/a.out.gz") == "/x/a"
    assert len({run_key(path) for path in ("/x/a.out", "/y/a.out", "/x/a.log", "/x/a.out.1")}) == 4


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/logs/llama-sft.out", "llama-sft"),
        ("/logs/slurm-4242.out", "slurm-4242"),
        ("/logs/lr3.0e-4.log.gz", "lr3.0e-4"),
        ("/runs/gpt/train.log", "gpt/train"),
        ("/runs/gpt/logs/rank_3.log", "gpt/rank_3"),
        ("/runs/gpt/trainer_log.jsonl", "gpt/trainer_log"),
        ("/logs/train.log", "logs/train"),
        ("nohup.out", "nohup"),
    ],
)
def test_a_run_is_named_by_its_stem_and_by_a_folder_if_the_stem_says_nothing(path, name):
    assert run_name(path) == name


def test_a_long_generic_name_takes_no_time():
    assert run_name(f"/a/{'trainingerrorlogs' * 14}x.log").endswith("x")
