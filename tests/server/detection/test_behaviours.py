from itertools import cycle, islice

import pytest

from kernelwatch.comparison.model import Row
from tests.support.pairing import CARDS

GOOD = {"inputs": ["a"], "fingerprint": "0"}
OVERWRITES = GOOD | {"writes": ["a"]}


def differing(fingerprint, like=GOOD):
    return like | {"fingerprint": fingerprint, "hazards": {"differs": "it differs from base"}}


def commit(project, behaviour, broken=False, cast=1.0):
    """And two more, on other cards. Only a duel's own head knows that it differs from base."""
    sha = project.push(cast=cast)
    project.behaviours[sha] = behaviour
    if broken:
        times = {"base": project.times[sha]["cast"] / cast, "head": project.times[sha]["cast"]}
        row = Row(case="cast", metric="device_time", verdict="broken", note="changed", **times)
        project.extra_rows[sha] = [row]
    project.work()
    for card in islice(cycle(CARDS), 1, 3):
        project.behaviours[project.push()] = behaviour | {"hazards": None}
        project.work(card)
    return sha


def told(project):
    incidents = project.incidents()
    return [(one.commit, one.state, *(row.verdict for row in one.changes)) for one in incidents]


def test_speed_that_came_with_a_fault_is_no_gain_and_mending_it_no_loss(paired):
    commit(paired, GOOD)
    culprit = commit(paired, OVERWRITES, broken=True, cast=0.5)
    assert told(paired) == [(culprit, "confirmed", "broken")]
    commit(paired, GOOD, cast=2.0)
    assert told(paired) == [(culprit, "fixed", "broken")]


def test_a_mended_result_that_is_slower_than_it_ever_was_is_an_incident(paired):
    culprit = commit(paired, OVERWRITES, broken=True, cast=0.5)
    mended = commit(paired, GOOD, cast=2.4)
    assert told(paired) == [(culprit, "fixed", "broken"), (mended, "confirmed", "slower")]


def test_the_gain_of_a_change_that_stays_is_guarded(paired):
    culprit = commit(paired, OVERWRITES, broken=True, cast=0.5)
    slow = commit(paired, OVERWRITES, cast=2.0)
    assert told(paired) == [(culprit, "confirmed", "broken"), (slow, "confirmed", "slower")]


def test_a_revert_of_another_output_fixes_it_and_landing_it_again_is_news(paired):
    culprit = commit(paired, differing("1"), broken=True)
    commit(paired, differing("0"), broken=True)
    assert told(paired) == [(culprit, "fixed", "broken")]
    again = commit(paired, differing("1"), broken=True)
    assert told(paired) == [(culprit, "fixed", "broken"), (again, "confirmed", "broken")]


@pytest.mark.parametrize("later", [differing("2"), differing("0", like=OVERWRITES)])
def test_a_third_behaviour_mends_nothing(paired, later):
    shas = [commit(paired, one, broken=True) for one in (differing("1"), later)]
    assert told(paired) == [(sha, "confirmed", "broken") for sha in shas]


@pytest.mark.parametrize(
    "other", [differing("1"), GOOD | {"hazards": {"narrower": "it overflows"}}]
)
def test_a_commit_that_mends_one_fault_and_makes_another_is_told(paired, other):
    shas = [commit(paired, one, broken=True) for one in (OVERWRITES, other)]
    assert told(paired) == [(sha, "confirmed", "broken") for sha in shas]


def test_a_fault_that_its_runs_do_not_show_is_never_taken_for_mended(paired):
    culprit = commit(paired, GOOD | {"hazards": {"narrower": "it overflows"}}, broken=True)
    assert told(paired) == [(culprit, "confirmed", "broken")]


def test_two_faults_are_fixed_only_when_the_first_is(paired):
    shas = [commit(paired, differing(one), broken=True) for one in "12"]
    commit(paired, differing("1"), broken=True)
    assert told(paired) == [(sha, "confirmed", "broken") for sha in shas]
    commit(paired, differing("0"), broken=True)
    assert told(paired) == [(sha, "fixed", "broken") for sha in shas]
