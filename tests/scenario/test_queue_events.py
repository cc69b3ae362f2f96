"""QUEUE events: each job goes to one member of each matching group."""

import collections

from support import HANG, Reply, make_subscriber, wait_until
from support.settings import EVENT
from support.traffic import Traffic

JOBS = [{"name": EVENT, "type": "queue"}]
SHORT_RETRY = {"delays": ["50ms"]}


def get_job_key(request):
    return request.json["publisher"], request.json["n"]


def test_ten_thousand_jobs_are_done_while_a_member_dies_and_returns(suite, new_endpoint):
    healthy, interrupted, slow = members = [new_endpoint() for _ in range(3)]
    slow.set_default_response(Reply(delay=0.05))
    suite.start(*[make_subscriber(f"m{n}", url=endpoint.url, retry=SHORT_RETRY) for n, endpoint in enumerate(members)],
                events=JOBS)
    in_flight = []
    with Traffic(suite, publisher_count=20, events_per_publisher=500, is_keyed=False):
        interrupted.wait_for_requests(500)
        interrupted.set_responses(lambda request: in_flight.append(get_job_key(request)) or HANG)
        wait_until(lambda: in_flight, "a job to be in flight")
        interrupted.stop()
        count_before_stop = len(interrupted.received)
        healthy.wait_for_requests(len(healthy.received) + 500)
        interrupted.start()
    wait_until(lambda: sum(len(endpoint.received) for endpoint in members) > 10_000, "every job", 120)
    runs = collections.Counter(get_job_key(request) for member in members for request in member.received)
    assert len(runs) == 10_000 and [job for job, count in runs.items() if count > 1] == in_flight
    assert len(interrupted.received) > count_before_stop
    assert 0 < len(slow.received) < len(healthy.received) / 2


def test_groups_are_by_filter_as_parsed_and_ties_rotate(suite, new_endpoint):
    first, second, other = new_endpoint(), new_endpoint(), new_endpoint()
    suite.start(make_subscriber("first", url=first.url, filter="$$->'Body'->>'os' = 'linux'"),
                make_subscriber("second", url=second.url, filter="( $$ -> 'Body' ->> ‘os’='linux' )"),
                make_subscriber("other", url=other.url), events=JOBS)
    suite.publish_events(EVENT, {"os": "mac"}, *[{"os": "linux", "n": n} for n in range(6)])
    assert len(other.wait_for_requests(7)) == 7
    wait_until(lambda: len(first.received) + len(second.received) >= 6, "the group's jobs")
    assert sorted(member["n"] for member in first.wait_for_bodies(1) + second.wait_for_bodies(1)) == list(range(6))


def test_jobs_wait_while_all_are_down_and_outlast_an_edited_filter(suite, new_endpoint):
    unavailable, recovering = new_endpoint(), new_endpoint()
    unavailable.stop()
    recovering.stop()

    def make_members(**keys):
        return [make_subscriber(name, url=member.url, retry=SHORT_RETRY, **keys)
                for name, member in [("gone", unavailable), ("back", recovering)]]

    suite.start(*make_members(), events=JOBS)
    suite.publish_events(EVENT, 1, 2, 3)
    suite.worker.wait_for_log("attempt 4 .* failed")
    suite.reload(*make_members(filter="$$->'Body' is not null"))
    recovering.start()
    assert sorted(recovering.wait_for_bodies(3)) == [1, 2, 3]


def test_a_member_that_answers_404_passes_the_job_on(suite, new_endpoint):
    failing, working = new_endpoint(), new_endpoint()
    failing.set_default_response(404)
    suite.start(make_subscriber("wrong", url=failing.url), make_subscriber("right", url=working.url), events=JOBS)
    suite.publish_events(EVENT, 1)
    assert failing.wait_for_bodies(1) == working.wait_for_bodies(1) == [1]
