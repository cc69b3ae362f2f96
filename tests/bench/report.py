"""Formats outcomes as Markdown tables and as an SVG chart."""

import os
import pathlib
import platform
import re
from xml.sax.saxutils import escape

# Column widths; a negative width aligns left.
COLUMNS = {"Path": -14, "What": -42, "Result": 8, "Unit": -12, "Baseline": 8, "Ratio": 6, "Peak MB": 7,
           "CPU µs/event": 21, "Broker µs": 9, "Faults": -6}
TARGET_COLUMNS = {"Target": -54, "Measured": 8, "Against": 8, "Unit": -12, "Ratio": 6, "Must be": -8, "Met": -3,
                  "All rounds": -14}
BAR_START, BAR_WIDTH, ROW_HEIGHT, TOP = 420, 370, 34, 60
SUITE_COLOUR, BARE_COLOUR = "#2563eb", "#a8b1bd"


def format_number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_row(cells, columns):
    return "| " + " | ".join(cell.ljust(-width) if width < 0 else cell.rjust(width)
                             for cell, width in zip(cells, columns.values())) + " |"


def describe_environment(broker_version, scale):
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"Measured on {len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}) with "
            f"{memory_gib:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']} and RabbitMQ {broker_version}."
            + f" The numbers of events are {scale:g} times those named." * (scale != 1))


def format_table_header(columns=COLUMNS):
    rules = ["-" * -width if width < 0 else "-" * (width - 1) + ":" for width in columns.values()]
    return f"{format_row(columns, columns)}\n{format_row(rules, columns)}"


def format_outcome_row(name, description, outcome):
    faults = ", ".join(f"{count} {kind}" for kind, count in outcome.faults.items()) or "none" * bool(name)
    return format_row(
        [name, description, format_number(outcome.value), outcome.unit, format_number(outcome.baseline),
         f"{outcome.ratio:.2f}" if outcome.ratio else "", f"{outcome.peak_mb:.0f}" if outcome.peak_mb else "",
         " + ".join(f"{cpu_us:,.0f}" for cpu_us in outcome.cpu_us), format_number(outcome.broker_us), faults], COLUMNS)


def format_target_row(target, rounds):
    results = sorted(map(target.evaluate, rounds), key=lambda result: result[2])
    measured, reference, value = results[len(results) // 2]
    spread = f"{results[0][2]:.3g} to {results[-1][2]:.3g}" if len(rounds) > 1 else ""
    return format_row([target.description, format_number(measured), format_number(reference), target.unit,
                       f"{value:.2f}" if reference else "",
                       f"≥ {target.at_least}" if target.at_least else f"≤ {target.at_most}",
                       "yes" if target.is_met_by(value) else "NO", spread], TARGET_COLUMNS)


def format_targets(candidates, rounds):
    """Returns a blank line and the table of targets whose paths have run. Each round maps names to Outcomes."""
    measured = set.intersection(*map(set, rounds))
    rows = [format_target_row(target, rounds) for target in candidates if set(target.paths) <= measured]
    return "\n".join(["", format_table_header(TARGET_COLUMNS), *rows]) if rows else ""


def format_bar(y, value, max_value, colour):
    width = BAR_WIDTH * value / max_value
    return (f'<rect x="{BAR_START}" y="{y}" width="{width:.1f}" height="12" fill="{colour}"/>'
            f'<text x="{BAR_START + width + 6:.1f}" y="{y + 10}" font-size="11">{format_number(value)}</text>')


def format_chart(paths, outcomes):
    """Returns an SVG bar chart of the rates that have a baseline."""
    rates = {name: outcome
             for name, outcome in outcomes.items() if outcome.ratio and outcome.unit in ("deliveries/s", "events/s")}
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{TOP + ROW_HEIGHT * len(rates) + 10}" '
             'font-family="sans-serif" font-size="13" fill="#1f2933"><rect width="100%" height="100%" fill="white"/>',
             '<text x="16" y="26" font-size="16" font-weight="bold">Per second, each pair to its own scale</text>',
             f'<text x="16" y="45"><tspan fill="{SUITE_COLOUR}">■</tspan> the suite   '
             f'<tspan fill="{BARE_COLOUR}">■</tspan> a bare AMQP client, which only stores or only consumes</text>']
    for row, (name, outcome) in enumerate(rates.items()):
        y, max_value = TOP + row * ROW_HEIGHT, max(outcome.value, outcome.baseline)
        parts += [f'<text x="16" y="{y + 17}" fill="#616e7c">{name}</text>',
                  f'<text x="{BAR_START - 10}" y="{y + 17}" text-anchor="end">{escape(paths[name].description)}</text>',
                  format_bar(y, outcome.value, max_value, SUITE_COLOUR),
                  format_bar(y + 13, outcome.baseline, max_value, BARE_COLOUR)]
    return "\n".join(parts) + "\n</svg>\n"
