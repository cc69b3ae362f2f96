"""Generated filters and keys give the same results here and in a real PostgreSQL."""

import collections
import json
import re

import pytest

from support.filter_generator import Generator
from support.postgresql import start_postgresql
from support.process import get_program_path, run_command

EVALUATE = get_program_path("webrctl").parent.with_name("tools") / "evaluate_filters"
CREATE_EVALUATE_FUNCTION = """
CREATE FUNCTION evaluate(expression text, document jsonb, if_null text) RETURNS text LANGUAGE plpgsql AS $evaluate$
DECLARE result text;
BEGIN
    -- OFFSET keeps the planner from working the expression out early, in an order of its own.
    EXECUTE format('SELECT (%s)::text FROM (SELECT $1 OFFSET 0) AS event(document)', expression)
        INTO result USING document;
    RETURN coalesce(result, if_null);
EXCEPTION
    WHEN data_exception OR feature_not_supported THEN RETURN 'failed';
    WHEN syntax_error THEN RETURN 'no SQL';
END $evaluate$
"""


@pytest.fixture(scope="module")
def postgresql():
    with start_postgresql() as connection, connection.cursor() as cursor:
        cursor.execute(CREATE_EVALUATE_FUNCTION)
        yield cursor


def generate_cases(seed, count):
    generator = Generator(seed)
    for _ in range(count // 10):
        body, headers = generator.make_event()
        for depth in (0, 0, 0, 0, 0, 1, 1, 2, 3):
            yield {"filter": generator.make_condition(depth), "body": body, "headers": headers}
        yield {"key": generator.make_key(), "body": body, "headers": headers}


def evaluate_in_postgresql(cursor, cases):
    cursor.execute(
        "SELECT evaluate(e, d::jsonb, n) FROM unnest(%s::text[], %s::text[], %s::text[]) "
        "WITH ORDINALITY AS cases(e, d, n, position) ORDER BY position",
        ([re.sub(r"\$\$(?=->|::)", "document", case.get("filter", case.get("key"))) for case in cases],
         [f'{{"Header": {json.dumps(case["headers"])}, "Body": {case["body"]}}}' for case in cases],
         ["null" if "filter" in case else "" for case in cases]))
    return [row[0] for row in cursor.fetchall()]


def evaluate_in_webr(cases):
    process = run_command(EVALUATE, input="".join(json.dumps(case) + "\n" for case in cases))
    return [json.loads(line) for line in process.stdout.split("\n")[:-1]]


@pytest.mark.parametrize("seeds", [pytest.param([1], id="short"),
                                   pytest.param(range(2, 32), id="long", marks=pytest.mark.long)])
def test_no_generated_filter_disagrees_with_postgresql(postgresql, seeds):
    for seed in seeds:
        cases = list(generate_cases(seed, 10000))
        expected, actual = evaluate_in_postgresql(postgresql, cases), evaluate_in_webr(cases)

        mismatches = [f"{case}\n  PostgreSQL: {expected_result}\n  ours: {result} ({reason})"
                      for case, expected_result, (result, reason) in zip(cases, expected, actual, strict=True)
                      if expected_result not in (result, "no SQL")]
        assert not mismatches, f"seed {seed}:\n" + "\n".join(sorted(mismatches, key=len)[:10])
        counts = collections.Counter(expected)
        assert min(counts[result] for result in ("true", "false", "null", "failed")) > len(cases) / 20
        assert counts["no SQL"] < len(cases) / 50
