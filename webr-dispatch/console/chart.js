// A time series line chart. The SVG scales to its container; the labels are HTML, so they keep their size.

import {h, svg} from "./dom.js";
import {formatCompact, formatFullTime} from "./format.js";

// Returns the least of 2, 4, 6, 8, 10, 20, ... that is at least `value`, so that the middle label is an integer.
function getAxisMaximum(value) {
    const step = 2 * 10 ** Math.max(0, Math.ceil(Math.log10(value)) - 1);
    return Math.max(1, Math.ceil(value / step)) * step;
}

export const renderLegend = series => series.map(({name, tone}) => h(`span.badge.${tone}`, name));

// Each of `series` has a `name`, a `tone`, and `getValue(point)`. Each point has a `time`.
export function renderChart(title, series, points) {
    const axisMaximum = getAxisMaximum(Math.max(0, ...series.flatMap(item => points.map(item.getValue))));
    const width = Math.max(1, points.length - 1);
    const renderSeries = ({tone, getValue}, index) => {
        const line = points.map((point, x) =>
            `${x},${(100 - 100 * getValue(point) / axisMaximum).toFixed(1)}`).join(" ");
        return (index === 0 || points.some(getValue)) && svg(`g.${tone}`,
            svg("polygon", {points: `0,100 ${line} ${width},100`}), svg("polyline", {points: line}));
    };
    const describePoint = point => [formatFullTime(point.time),
        ...series.map(item => `${item.name}: ${formatCompact(item.getValue(point))}`)].join("\n");
    const ticks = [0, 0.5, 1].map(fraction => points[Math.round(fraction * width)]).filter(Boolean);
    const label = `${title}. ${points.length ? describePoint(points[points.length - 1]) : ""}`;
    return h("div.chart.padded",
        h("div.scale", [axisMaximum, axisMaximum / 2, 0].map(value => h("span", formatCompact(value)))),
        svg("svg", {viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label},
            [0, 50, 100].map(y => svg("line", {x1: 0, x2: width, y1: y, y2: y})),
            series.map(renderSeries).reverse(),
            points.map((point, x) =>
                svg("rect", {x: x - 0.5, width: 1, height: 100}, svg("title", describePoint(point))))),
        h("div.space-between", ticks.map(point => h("span", formatFullTime(point.time).slice(11, 16)))));
}
