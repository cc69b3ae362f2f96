// Formats numbers, times and sizes for display. Times are in the browser's time zone.

import {h} from "./dom.js";

// The API gives null for a count that it cannot know.
export const formatNumber = value => value === null ? "Unknown" : Number(value || 0).toLocaleString("en");
export const formatCompact = value => value.toLocaleString("en", {notation: "compact", maximumSignificantDigits: 3});
export const formatCount = (count, singular, plural = `${singular}s`) =>
    `${formatNumber(count)} ${count === 1 ? singular : plural}`;
export const capitalize = text => text.charAt(0).toUpperCase() + text.slice(1);

function formatInUnits(value, units) {
    const [size, name] = units.filter(([unitSize], index) => index === 0 || value >= unitSize).pop();
    const scaled = value / size;
    return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${name}`;
}

export const formatBytes = size =>
    formatInUnits(size, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);
export const formatDuration = ms => formatInUnits(ms, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);

// Returns the format of a datetime-local input: 2030-01-31T09:05:00.
export function formatLocalTime(time) {
    const date = new Date(time);
    return new Date(date - date.getTimezoneOffset() * 6e4).toISOString().slice(0, 19);
}

export const formatFullTime = time => formatLocalTime(time).replace("T", " ");

// Omits the date for times of the current day.
export function renderTime(time) {
    const text = time && formatFullTime(time).replace(formatFullTime(Date.now()).slice(0, 11), "");
    return time && h("time", {datetime: time, title: time}, text);
}

// Renders "5 min ago" or "in 8 s". `now` is the server's time.
export function renderRelativeTime(time, now) {
    const offsetMs = new Date(time) - new Date(now);
    const span = formatDuration(Math.max(1000, Math.abs(offsetMs))).replace(/\.\d/, "");
    const text = offsetMs > 0 ? `in ${span}` : `${span} ago`;
    return time && h("time", {datetime: time, title: time}, text);
}
