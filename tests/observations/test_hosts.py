import pytest

from alerter.observations.hosts import expand_hosts


@pytest.mark.parametrize(
    ("nodes", "hosts"),
    [
        ("", []),
        ("node1", ["node1"]),
        ("gpu[07-08,11],cpu1", ["gpu07", "gpu08", "gpu11", "cpu1"]),
        ("n[9-10]", ["n9", "n10"]),
        ("n[098-100]-ib", ["n098-ib", "n099-ib", "n100-ib"]),
        ("r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
    ],
)
def test_a_list_of_hosts_is_expanded_in_order(nodes, hosts):
    assert expand_hosts(nodes) == hosts
