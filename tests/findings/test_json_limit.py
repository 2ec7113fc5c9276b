import json

import pytest

from tests.findings.made_up import faulty, healthy
from tests.support.command import truestack
from tests.support.waiting import slow_service


def document(*command):
    return json.loads(truestack(*command, "--json").stdout)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return slow_service().save(tmp_path_factory.mktemp("service") / "saved")


def test_a_limit_keeps_the_heaviest_rows_and_all_else(service):
    whole, cut = document("report", service), document("report", service, "--limit", "1")
    assert "omitted" not in whole
    omitted = cut.pop("omitted")
    assert omitted["functions"] == len(whole["functions"]) - 1
    assert cut["functions"] == whole["functions"][:1]
    assert [each["duration_ms"] for each in cut["stalls"]] == [310]
    assert len(cut["findings"]) > 1
    assert {key for key in whole if whole[key] != cut[key]} == set(omitted)


@pytest.mark.parametrize("view", ["--top-down", "--bottom-up"])
def test_what_is_left_of_a_tree_is_a_tree(service, view):
    def paths(*limit):
        found = []
        for row in document("report", service, view, *limit)["tree"]:
            above = () if row["parent"] is None else found[row["parent"]][0]
            found.append(((*above, row["name"]), row["total_ms"]))
        return dict(found)

    whole, cut = paths(), paths("--limit", "7")
    assert cut.items() < whole.items()
    assert sorted(cut.values()) == sorted(whole.values())[-7:]


def test_a_difference_keeps_its_largest_changes_and_its_gate(tmp_path):
    files = healthy().save(tmp_path / "good"), faulty().save(tmp_path / "bad")
    whole, cut = (
        document("diff", *files, "--fail-above", "1000", *limit) for limit in ([], ["--limit", "2"])
    )
    assert cut.pop("omitted") == {"functions": len(whole["functions"]) - 2}
    assert cut == whole | {"functions": whole["functions"][:2]}
