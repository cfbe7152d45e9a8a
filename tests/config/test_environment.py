import os

from hypothesis import given
from hypothesis import strategies as st

from alerter.config.environment import EnvironmentFiles, read_environment, with_variables
from alerter.config.locations import default_environment_file


def test_it_reads_what_systemd_and_a_shell_would(tmp_path):
    (tmp_path / "env").write_text('# note\nA=1\nexport B=\'two words\'\r\nC = "a \\"b\\" \\$c"\nnonsense\n')
    assert read_environment(tmp_path / "env") == {"A": "1", "B": "two words", "C": 'a "b" $c'}


@given(value=st.text("ab \"'\\$`#=é"))
def test_what_is_written_is_read_back_and_other_lines_are_kept(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "round-trip.env"
    file.write_text(with_variables("# mine\nKEPT=1\nSET=old\n", {"SET": value}))
    assert read_environment(file) == {"KEPT": "1", "SET": value}
    assert file.read_text().startswith("# mine\n")


def test_under_the_users_unit_the_file_wins_over_systemds_defaults(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ, PATH="/usr/bin", ALERTER_SERVICE="1"))
    default_environment_file().parent.mkdir(parents=True)
    default_environment_file().write_text("export PATH=/opt/slurm/bin\n")
    EnvironmentFiles(None).apply()
    assert os.environ["PATH"] == "/opt/slurm/bin"


def test_the_shell_wins_at_first_and_a_changed_file_wins_at_a_reload(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ, TOKEN="shell", PROXY="shell"))
    file = default_environment_file()
    file.parent.mkdir(parents=True)
    file.write_text("TOKEN=old\nPROXY=file\nEXTRA=file\n")
    files = EnvironmentFiles(None)
    files.apply()
    assert [os.environ[name] for name in ("TOKEN", "PROXY", "EXTRA")] == ["shell", "shell", "file"]
    file.write_text("TOKEN=new\nPROXY=file\n")
    files.apply()
    assert [os.environ[name] for name in ("TOKEN", "PROXY")] == ["new", "shell"]
