"""The benchmark runs, and detects lost, repeated and reordered events. No speed is asserted."""

import pytest

from bench import load, report
from bench.paths import make_all_paths
from bench.targets import TARGETS
from bench.trial import Outcome, Trial
from support import allocate_port, send_request

PATHS = make_all_paths(real_events=None)


def test_the_load_tool_counts_lost_repeated_and_overtaken_events(endpoint):
    sink = allocate_port()
    with load.start_tool("http", port=endpoint.port, sink_port=sink, events=5, stall_timeout_ms=2000) as tool:
        events = endpoint.wait_for_bodies(5)
        for number in [0, 2, 1, 2, 4]:
            assert send_request("POST", f"http://127.0.0.1:{sink}/0", events[number]).status == 200
        result = load.read_result(tool)
    assert [result[kind] for kind in ["unanswered", "lost", "repeated", "reordered"]] == [0, 1, 1, 1]


def test_a_target_is_evaluated_by_the_ratio_of_its_own_paths():
    assert {name for target in TARGETS for name in target.paths} <= set(PATHS)
    for script_rate, expected_cells in [(700, ["0.70", "≥ 0.7", "yes"]), (690, ["0.69", "≥ 0.7", "NO"])]:
        rounds = [{"script": Outcome(script, "deliveries/s"), "ordered": Outcome(plain, "deliveries/s")}
                  for script, plain in [(100, 100), (script_rate, 1000), (900, 9000)]]
        [row] = report.format_targets(TARGETS, rounds).splitlines()[3:]
        assert [cell.strip() for cell in row.split("|")[-5:-1]] == [*expected_cells, "0.1 to 1"]


@pytest.mark.parametrize("name", [pytest.param(name, marks=[] if name == "fanout" else pytest.mark.long)
                                  for name in PATHS])
def test_a_short_run_has_no_faults(suite, broker, name):
    outcome = Trial(PATHS[name], suite, broker, scale=0.02).run()
    assert outcome.faults == {}
    assert outcome.peak_mb > 0
