import pytest
from msgspec.structs import replace

from alerter.notify.incident_log import WithheldReason
from alerter.notify.settings import Route
from tests.notify.timeline import CRITICAL, HOUR, INFO, WARNING, Machine, Person, absorbing, incident


@pytest.mark.parametrize("routes", [[], [Route(to=["team", "audit"])]])
def test_unless_told_otherwise_every_sink_gets_warning_and_above(start, routes):
    team, audit = Person(), Machine()
    time = start({"team": team, "audit": audit}, routes=routes)
    time.open(incident("a", CRITICAL), incident("b", WARNING), incident("c", INFO))
    time.passes()
    assert team.heard == audit.heard == ["opened a", "opened b"]
    assert time.withheld("c", "team") is WithheldReason.BELOW_SEVERITY


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ({"rules": ["crash", "loss_divergence"]}, True),
        ({"rules": ["crash"]}, False),
        ({"labels": {"team": "pre"}}, True),
        ({"labels": {"team": "pre", "site": "west"}}, False),
        ({"paths": ["/other/*", "/scratch/ada/**/*.out"]}, True),
        ({"paths": ["/scratch/ada/logs/**/*.out"]}, True),
        ({"paths": ["logs/*.out"]}, True),
        ({"paths": ["/scratch/ada/"]}, True),
        ({"paths": ["/scratch/*.out"]}, False),
        ({"paths": ["ogs/*.out"]}, False),
        ({"paths": ["/logs/*.out"]}, False),
        ({"paths": ["*.out"], "rules": ["crash"]}, False),
    ],
)
def test_a_route_takes_what_meets_all_its_conditions(start, condition, matches):
    team = Person()
    time = start({"team": team}, routes=[Route(to=["team"], **condition)])
    time.open(incident("a", file="/scratch/ada/logs/a.out", labels={"team": "pre", "site": "east"}))
    time.passes()
    assert team.heard == (["opened a"] if matches else [])
    assert time.withheld("a", "team") is (None if matches else WithheldReason.NO_ROUTE)


def test_a_route_by_path_sees_through_a_linked_folder(start, private_home):
    (private_home / "real").mkdir()
    (private_home / "runs").symlink_to("real")
    team = Person()
    time = start({"team": team}, routes=[Route(to=["team"], paths=["~/runs/*.out"])])
    time.open(incident("a", file=str(private_home.resolve() / "real/a.out")))
    time.passes()
    assert team.heard == ["opened a"]


def test_two_routes_to_one_sink_make_one_message(start):
    team = Person()
    time = start({"team": team}, routes=[Route(to=["team"]), Route(to=["team"], min_severity=INFO)])
    time.open(incident("a"))
    time.passes()
    assert team.heard == ["opened a"]


def test_a_sink_first_hears_opened_even_of_an_incident_that_rose_to_its_route(start):
    team, oncall = Person(), Machine()
    routes = [Route(to=["team"]), Route(to=["oncall"], min_severity=CRITICAL)]
    time = start({"team": team, "oncall": oncall}, routes=routes)
    time.open(incident("a", INFO))
    for severity in (WARNING, CRITICAL):
        time.update(incident("a", severity))
        time.passes()
    time.resolve(incident("a", CRITICAL))
    time.passes()
    assert team.heard == ["opened a", "escalated a", "resolved a"]
    assert oncall.heard == ["opened a", "resolved a"]


def test_a_sink_that_was_told_hears_the_resolution_though_its_route_is_gone(start):
    sinks = {"team": Person(), "other": Person()}
    time = start(sinks, routes=[Route(to=["team"])])
    time.open(incident("a"))
    time.passes()
    time.reload(sinks, routes=[Route(to=["other"])])
    time.passes()
    time.update(incident("a", CRITICAL))
    time.passes()
    time.resolve(incident("a", CRITICAL))
    time.passes()
    assert sinks["team"].heard == ["opened a", "resolved a"]
    assert sinks["other"].heard == ["opened a", "escalated a", "resolved a"]


def test_a_finished_run_is_one_message_and_only_when_asked_for(start):
    finished = incident("a", INFO, "run_finished")
    for notify_finished, heard in ((False, []), (True, ["opened a"])):
        team, oncall = Person(), Person()
        routes = [Route(to=["team"]), Route(to=["oncall"], min_severity=CRITICAL)]
        time = start({"team": team, "oncall": oncall}, routes=routes, notify_finished=notify_finished)
        time.open(finished)
        time.resolve(finished)
        time.passes()
        assert (team.heard, oncall.heard) == (heard, [])


class TestTheDaemonsOwnProblems:
    problem = incident("h", WARNING, "daemon_health", run=None)

    def test_reaches_people_under_narrow_routes_but_not_the_sink_that_it_is_about(self, start):
        sinks = {"team": Person(), "broken": Person(), "scancel": Machine()}
        time = start(sinks, routes=[Route(to=list(sinks), min_severity=CRITICAL, labels={"team": "pre"})])
        time.open(self.problem, about_sink="broken")
        time.passes()
        assert [sink.heard for sink in sinks.values()] == [["opened h"], [], []]
        assert time.withheld("h", "broken") is WithheldReason.OWN_FAILURE

    def test_reaches_machines_where_there_is_no_sink_for_people(self, start):
        pager = Machine()
        time = start({"pager": pager}, routes=[Route(to=["pager"], rules=["crash"])])
        time.open(self.problem)
        time.passes()
        assert pager.heard == ["opened h"]

    def test_goes_only_where_routes_say_once_one_names_it(self, start):
        team, admin = Person(), Person()
        routes = [Route(to=["team"], paths=["/logs/*"]), Route(to=["admin"], rules=["daemon_health"])]
        time = start({"team": team, "admin": admin}, routes=routes)
        time.open(self.problem)
        time.passes()
        assert (team.heard, admin.heard) == ([], ["opened h"])


class TestAnAbsorbedIncident:
    alone = incident("parent", run="sft")
    parent, child = absorbing(alone, incident("child", rule="grad_spike", run="sft"))

    def test_goes_by_itself_only_to_machines(self, start):
        team, audit = Person(), Machine()
        time = start({"team": team, "audit": audit})
        time.open(self.alone)
        time.passes()
        time.open(self.child)
        time.update(self.parent)
        time.passes()
        time.resolve(self.parent, self.child)
        time.passes()
        assert team.heard == ["opened parent", "updated parent", "resolved parent"]
        assert audit.heard == ["opened parent", "opened child", "updated parent", "resolved parent", "resolved child"]
        assert time.withheld("child", "team") is WithheldReason.ABSORBED

    @pytest.mark.parametrize("order", [1, -1])
    def test_is_not_silenced_with_what_absorbed_it(self, start, order):
        team = Person()
        time = start({"team": team})
        time.silence(rule="loss_divergence")
        time.passes()
        time.open(*[self.parent, self.child][::order])
        time.passes()
        assert team.heard == ["opened child"]

    def test_is_not_sent_afresh_to_someone_who_saw_both_and_chose_silence(self, start):
        team = Person()
        time = start({"team": team})
        time.open(self.parent, self.child)
        time.passes()
        time.silence(rule="loss_divergence")
        time.passes(HOUR)
        time.update(replace(self.child, summary="Worse"))
        time.passes()
        assert team.heard == ["opened parent"]
        time.update(replace(self.child, severity=CRITICAL))
        time.passes()
        assert team.heard == ["opened parent", "opened child"]

    @pytest.mark.parametrize("order", [1, -1])
    def test_makes_one_message_when_it_raises_a_silenced_incident_past_its_silence(self, start, order):
        team = Person()
        time = start({"team": team})
        time.open(self.alone)
        time.passes()
        time.silence(run_key="/logs/sft", rule="loss_divergence", up_to=WARNING)
        time.passes()
        time.update(*absorbing(self.alone, incident("child", CRITICAL, "non_finite", run="sft"))[::order])
        time.passes()
        assert team.heard == ["opened parent", "escalated parent"]

    def test_reaches_a_sink_whose_route_takes_it_and_not_what_absorbed_it(self, start):
        team = Person()
        time = start({"team": team}, routes=[Route(to=["team"], rules=["grad_spike"])])
        time.open(self.parent, self.child)
        time.passes()
        assert team.heard == ["opened child"]
