"""The pure parts of `watch`. The recorded traces are in test_traces.py."""

from time import sleep

import pytest

from manifestctl.commands.watch import manifest_files
from manifestctl.commands.watch.rescans import RescanClock
from manifestctl.commands.watch.runtime_check import OVERDUE, Expectation
from manifestctl.kubelet.directory import STALE_NAME_LIMIT, DirectoryState, Operation, Pod, name_pattern
from manifestctl.node.cri import Container, ContainerState, PodInstance, Sandbox
from manifestctl.node.health.judge import STEADY_SECONDS
from tests.writing.simulation import decoded


def web(file, edition=1):
    return Pod("default/web", file, f"{file} {edition}", edition)


def logged(operations):
    return [f"{operation.verb} {operation.pod.file}" for operation in operations]


@pytest.fixture
def state():
    state = DirectoryState()
    state.rescan([web("a")])
    return state


def test_a_fork_leaves_the_original_alone(state):
    assert logged(state.fork().removed("a")) == ["REMOVE a"]
    assert state.pods == {"default/web": "a"}
    assert logged(state.removed("a")) == ["REMOVE a"]


def test_a_change_under_the_same_uid_is_an_update(state):
    assert logged(state.written("a", web("a")._replace(body=2))) == ["UPDATE a"]


def test_a_second_fifo_in_the_backlog_blocks_again(state):
    files = {"one": "fifo", "two": "fifo", "a": web("a", 2)}
    assert [state.written(name, reading) for name, reading in files.items()] == [[], [], []]
    assert (state.release(files.get), state.stuck_on, state.rescan([])) == ([], "two", [])
    assert logged(state.release(files.get)) == ["REMOVE a", "ADD a"]


def test_old_names_are_forgotten_but_current_ones_are_not(state):
    for number in range(STALE_NAME_LIMIT + 10):
        state.written(f"copy{number}", web(f"copy{number}"))
    state.rescan([web("a")])
    assert state.fork().removed("copy0") == []
    assert logged(state.fork().removed("copy10")) == logged(state.removed("a")) == ["REMOVE a"]


@pytest.mark.parametrize(
    ("step", "matches", "misses"),
    [
        ("pods*", "pods-old", "pod"),
        ("*", ".hidden", None),
        ("p?ds", "pods", "pds"),
        ("pods[1]", "pods1", "pods[1]"),
        ("[^a-c]x", "dx", "bx"),
        ("[!a]", "!", "b"),
        (r"a\*", "a*", "ab"),
        (r"[\]\-]", "-", "\\"),
        ("[^z-a]", "m", None),
        ("a.+", "a.+", "ab"),
    ],
)
def test_globs_match_as_in_go(step, matches, misses):
    assert name_pattern(step).fullmatch(matches)
    assert misses is None or not name_pattern(step).fullmatch(misses)


@pytest.mark.parametrize("step", ["pods[", "[]", "[^]", "[a-]", "[-a]", "[]a]", "a\\"])
def test_malformed_globs(step):
    assert name_pattern(step) is None


def sweep(clock, time):
    return [clock.opened(name, time, ["a", "b"]) for name in "ab"]


def test_a_settled_listing_still_shows_a_change(directory, monkeypatch):
    monkeypatch.setattr(manifest_files, "COARSEST_CLOCK", 0.05)
    seen = manifest_files.Listings()
    for _ in range(3):
        assert seen.names(str(directory)) == []
        sleep(0.06)
    (directory / "a.yaml").touch()
    assert seen.names(str(directory)) == ["a.yaml"]


def test_two_sweeps_a_period_apart_give_the_phase():
    clock = RescanClock(20)
    assert (sweep(clock, 103), clock.is_known, clock.next_after(110)) == ([False, True], False, 130)
    assert (sweep(clock, 123), clock.is_known, clock.next_after(130)) == ([False, True], True, 143)
    assert sweep(clock, 131) == [False, False]
    assert (clock.is_racing(135), clock.is_racing(143.05)) == (False, True)
    assert (sweep(clock, 143), clock.is_racing(143.05)) == ([False, True], False)


def test_a_reader_between_two_rescans_does_not_hide_the_phase():
    clock = RescanClock(20)
    for time in (103, 110, 111, 123):
        sweep(clock, time)
    assert clock.next_after(130) == 143


def test_a_second_periodic_reader_gives_no_phase():
    clock = RescanClock(20)
    for time in (100, 107, 120, 127):
        sweep(clock, time)
    assert not clock.is_known
    assert [clock.opened("a", 200, "ab"), clock.opened("b", 201, "ab")] == [False, False]


def states(expectation, now, *generations):
    found = [PodInstance(Sandbox("", "", "", "", True, created), [container]) for created, container in generations]
    return [state for state, _ in expectation.judge(found, now)]


def test_an_old_container_is_not_taken_for_the_new_pod():
    old, new = (
        Container("1", "s", "main", 3, ContainerState.RUNNING, started=101),
        Container("2", "t", "main", 0, ContainerState.RUNNING, started=200),
    )
    start, stop = (
        Expectation(Operation(verb, web("a")._replace(decoded=decoded())), since=100) for verb in ("ADD", "REMOVE")
    )
    assert states(start, 102, (50, old)) == states(stop, 102, (50, old)) == []
    assert states(start, 101 + OVERDUE, (50, old)) == states(stop, 101 + OVERDUE, (50, old)) == ["overdue"]
    ended = (50, old._replace(state=ContainerState.EXITED, exit_code=137))
    assert (states(stop, 201, ended, (199, new)), states(start, 201, ended, (199, new))) == (["stopped"], ["started"])
    assert (states(start, 201 + STEADY_SECONDS, (199, new)), start.is_over) == ([], True)
