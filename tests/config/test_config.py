import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from alerter.config.config import Config, state_dir_of
from alerter.config.schema import schema, schema_text
from alerter.parsing.reader import Parser
from alerter.settings import Duration

ROOT = Path(__file__).parents[2]


def rules_of(watch):
    return {spec.name: spec.settings for spec in watch.policy.rules}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wach: [a]", "1: unknown key 'wach'; did you mean 'watch'?"),
        ("rules:\n  loss_spoke: {}", "2: unknown rule 'loss_spoke'; did you mean 'loss_spike'?"),
        ("rules:\n  run_stalled:\n    aftr: 5m", "3: rules.run_stalled: unknown key 'aftr'; did you mean 'after'?"),
        ("rules:\n  run_stalled:\n    after: 20", "3: rules.run_stalled.after: '20' is not a duration"),
        ("rules:\n  crash: {enabled: maybe}", "2: rules.crash.enabled: expected true or false, found 'maybe'"),
        ("rules:\n  loss_spike: {above: [1]}", "2: rules.loss_spike.above: expected a single value, found a list"),
        ("rules:\n  throughput_dip: {below: '2,000'}", "2: rules.throughput_dip.below: expected a number"),
        ("rules:\n  mine: {type: treshold}", "2: rules.mine.type: unknown rule type 'treshold'; did you mean"),
        ("rules:\n  mine: {type: threshold, below: 1}", "2: rules.mine: `metric` is missing"),
        ("rules:\n  mine:\n    type: pattern\n    regex: '(a'", "4: rules.mine.regex: bad regex: missing )"),
        ("sensitivity: hihg", "1: sensitivity: unknown value 'hihg'; did you mean 'high'?"),
        ("watch:\n  - a\n  - ${NO_SUCH}/b", "3: watch: the variable NO_SUCH is not set"),
        ("watch:\n  - labels: {a: b}", "2: watch: a watch needs either `path` or `slurm`"),
        ("watch:\n  - path: a\n    expect: [non_finit]", "3: watch.expect: unknown rule 'non_finit'; did you mean"),
        ("sinks:\n  a: {type: slak}", "2: sinks.a.type: unknown sink type 'slak'; did you mean 'slack'?"),
        ("sinks:\n  a: {path: b}", "2: sinks.a: `type` is missing"),
        ("sinks:\n  a:\n    type: slack\n    webhook_url: ${NO_SUCH}", "4: sinks.a.webhook_url: the variable NO_SUCH"),
        ("sinks:\n  team: {type: console}\nroutes:\n  - to: [teem]", "4: routes.to: unknown sink 'teem'; did you mean"),
        ("routes:\n  - {to: console, rules: [crush]}", "2: routes.rules: unknown rule 'crush'; did you mean"),
        ("heartbeat: {url: 'https://a.example', every: 0s}", "1: heartbeat.every: expected a value >= 1"),
        ("plugins: [missing.py]", "1: plugins: there is no Python file"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, text, expected):
    assert refusal(text).startswith(expected)


def test_an_error_does_not_show_a_variables_value(refusal, monkeypatch):
    monkeypatch.setenv("TOKEN", "xoxb-secret")
    assert refusal("sensitivity: ${TOKEN}").startswith("1: sensitivity: unknown value '${TOKEN}'")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("2h", 7200), ("1h 30m", 5400), ("1.5D", 129600)]
)
def test_durations_read_as_people_write_them(text, seconds):
    assert Duration.parse(text) == seconds


def test_variables_home_and_relative_paths_expand(load, monkeypatch, private_home, tmp_path):
    monkeypatch.setenv("WHO", "ada")
    config = load("watch:\n  - /scratch/${WHO}/*.out\n  - ~/runs/${NO_SUCH:-all}.log\n  - logs/$${x}.out")
    expected = ["/scratch/ada/*.out", f"{private_home}/runs/all.log", f"{tmp_path}/logs/${{x}}.out"]
    assert [watch.id for watch in config.watches] == expected


def test_a_watch_overrides_the_configs_rules_key_by_key(load):
    plain, tuned = load("""
        sensitivity: low
        rules:
          loss_spike: {above: 10, severity: critical}
          crash: {sensitivity: normal}
        watch:
          - /a
          - path: /b
            sensitivity: high
            rules: {loss_spike: {above: 1e2}, grad_spike: off}
    """).watches
    assert (rules_of(plain)["loss_spike"].above, rules_of(plain)["grad_spike"].sensitivity) == (10, "low")
    spike = rules_of(tuned)["loss_spike"]
    assert (spike.above, spike.severity.value, spike.sensitivity) == (100, "critical", "high")
    assert rules_of(tuned)["crash"].sensitivity == "normal"
    assert "grad_spike" not in rules_of(tuned)


def test_with_no_config_it_watches_slurm_and_sends_to_the_terminal_and_any_webhook(monkeypatch):
    assert ([watch.id for watch in Config(None).watches], list(Config(None).sinks())) == (["slurm:me"], ["console"])
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "https://hooks.slack.example/services/T/B/secret")
    config = Config(None, ["/logs/*.out"])
    assert ([watch.id for watch in config.watches], list(config.sinks())) == (["/logs/*.out"], ["console", "slack"])
    assert set(config.secrets) == {"https://hooks.slack.example/services/T/B/secret"}


@pytest.mark.parametrize(
    ("slurm", "expected"), [("me", "me"), ("[ada, bo]", "ada,bo"), ("{account: nlp}", "anyone in nlp")]
)
def test_a_slurm_watch_takes_users_or_an_account(load, slurm, expected):
    assert load(f"watch: [{{slurm: {slurm}}}]").watches[0].id == f"slurm:{expected}"


@pytest.mark.parametrize(
    ("run_key", "names"),
    [(r"(\w+)/rank\d+", ["a", "a", "b"]), (r"/logs/\w+", ["a", "a", "b"]), ("llama", ["llama"] * 3)],
)
def test_a_run_key_joins_logs(load, run_key, names):
    (watch,) = load(f"watch: [{{path: '/logs/*/*.log', run_key: '{run_key}'}}]").watches
    runs = [watch.run_of(path) for path in ("/logs/a/rank0.log", "/logs/a/rank1.log", "/logs/b/rank0.log")]
    assert [name for _, name in runs] == names
    assert len({key for key, _ in runs}) == len(set(names))


def test_only_the_daemon_needs_the_secrets(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text("state_dir: here\nsinks:\n  a:\n    type: slack\n    webhook_url: ${NO_SUCH}\n")
    assert Config(file).settings.state_dir == state_dir_of(file) == tmp_path / "here"


def test_the_example_config_is_valid_and_sets_the_fixed_limits(load, monkeypatch):
    monkeypatch.setenv("USER", "ada")
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "https://hooks.slack.example/services/T/B/secret")
    text = (ROOT / "config.example.yaml").read_text()
    rules = rules_of(load(text).watches[2])
    assert (rules["throughput_dip"].below, rules["loss_spike"].above) == (2000, 10)
    assert (rules["checkpoint_stalled"].every, rules["loss_scale_overflow"].count) == (7200, 5)
    jsonschema.validate(yaml.safe_load(text), schema())


@pytest.mark.parametrize("text", ["wach: a", "rules: {run_stalled: {after: 5}}", "sinks: {a: {type: jsonl, pth: b}}"])
def test_the_schema_shows_an_editor_a_mistake(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), schema())


def test_the_shipped_schema_is_up_to_date():
    assert json.loads((ROOT / "config.schema.json").read_text()) == json.loads(schema_text()), "run `make generated`"


def test_the_spellings_that_people_guess_are_taken(load):
    config = load("""
        watch: [{slurm: {user: Me, accounts: nlp}}]
        sinks: {terminal: console}
        routes: [{to: terminal, rule: crash, path: '*.out', severity: critical}]
        quiet_hours: 22:00-08:00
        digest: 09:00
    """)
    (route,) = config.notify.routes
    assert (route.rules, route.paths, route.min_severity.value) == (["crash"], ["*.out"], "critical")
    assert config.watches[0].scope.includes("ada", "nlp", me="ada")
    assert (config.notify.digest.times[0].hour, list(config.sinks())) == (9, ["terminal"])


def test_a_variable_without_braces_is_not_taken_for_a_folder(refusal):
    assert refusal("watch: $HOME/logs/*.out") == "1: watch: write ${HOME}, with braces"


@pytest.mark.parametrize("formats", ["{my_xent: loss}", "{aliases: {my_xent: loss}}"])
def test_an_alias_may_stand_right_under_formats(load, formats):
    (sample,) = Parser(load(f"formats: {formats}").fallback.policy.dialect).feed(b"step 5 my_xent 2.5\n")
    assert sample.metrics == {"loss": 2.5}


@pytest.mark.parametrize(
    ("written", "known"),
    [("val_loss", "eval_loss"), ("Rewards/Std", "rewards_std"), ("tok/s", "tokens_per_s"), ("my_xent", "loss")]
    + [(name, name) for name in ("eval_loss", "mfu", "kl", "step_time_s", "memory_gib", "grad_norm", "loss_scale")],
)
def test_a_metric_may_be_named_as_the_log_prints_it(load, written, known):
    config = load(f"formats: {{my_xent: loss}}\nrules: {{mine: {{type: threshold, metric: {written}, above: 1}}}}")
    assert rules_of(config.fallback)["mine"].metric == known
