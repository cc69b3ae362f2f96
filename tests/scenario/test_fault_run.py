"""Nothing lost, in order and once, through a seeded series of faults. docs/testing.md describes the run."""

import collections
import os
import re

import pytest

from faults.catalogue import FAULTS, select_faults
from faults.harness import Harness
from faults.partitions import ERLANG_FLAGS, NODE_SETTINGS, PARTITIONS, ClusterHarness
from support import get_program_path
from support.split_cluster import SplitCluster, can_create_namespaces

SEED = int(os.environ.get("FAULT_SEED", 1))
KINDS = os.environ.get("FAULT_KINDS", "")


def assert_no_violations(violations):
    assert not violations, \
        f"seed {SEED}: {dict(collections.Counter(kind for kind, _ in violations))}, first {violations[:20]}"


def run_selected_faults(harness, faults, default_fault_count, default_event_count):
    """FAULT_COUNT=each runs every selected kind once."""
    fault_count = os.environ.get("FAULT_COUNT", default_fault_count)
    assert_no_violations(harness.run(faults, len(faults) if fault_count == "each" else int(fault_count),
                                     int(os.environ.get("FAULT_EVENTS", default_event_count))))


def test_a_short_run_keeps_the_guarantees(suite, broker, servers):
    faults = [fault for fault in FAULTS
              if fault.target != "broker" and not fault.is_exclusive and not re.search("long|stall|head", fault.name)]
    assert_no_violations(Harness(suite, broker, servers, SEED).run(faults, len(faults), 10_000, timeout_s=60))


def test_a_short_run_accounts_for_destroyed_data(suite, broker, servers):
    faults = select_faults(FAULTS, "purge|max-length|@http|ledger.db")
    harness = Harness(suite, broker, servers, SEED)
    assert_no_violations(harness.run(faults, len(faults), 0, timeout_s=60))
    assert harness.checker.lost


@pytest.mark.long
def test_the_full_run_keeps_the_guarantees(new_node, new_suite, servers):
    faults = select_faults(FAULTS, KINDS)
    node = new_node()
    run_selected_faults(Harness(new_suite(node.vhost.uri), node.vhost, servers, SEED, node), faults, 200, 1_000_000)


@pytest.mark.long
def test_a_split_cluster_keeps_the_guarantees(tmp_path, new_suite, servers):
    if not can_create_namespaces():
        pytest.skip("needs the privilege to create network namespaces")
    faults = select_faults(PARTITIONS, KINDS)
    cluster = servers.enter_context(SplitCluster(tmp_path, *NODE_SETTINGS, erlang_flags=ERLANG_FLAGS))
    run_selected_faults(ClusterHarness(new_suite(cluster.get_uris()), cluster, servers, SEED), faults, "each", 0)


def test_a_worker_without_its_ledger_is_caught(suite, broker, servers):
    suite.worker.command[0] = get_program_path("../tools/without-ledger/webr-worker")
    faults = [fault for fault in FAULTS if fault.name in ("kill -9 of worker", "all connections cut")]
    # Ends at the first violation.
    violations = Harness(suite, broker, servers, SEED).run(faults, 40, 100_000, timeout_s=60)
    assert "repeated" in {kind for kind, _ in violations}
