// The daemons' heartbeats, configuration digests and reloads.

import {createForgetButton} from "./actions.js";
import {h} from "./dom.js";
import {capitalize, formatDuration, renderTime} from "./format.js";
import {renderBadge, renderCard, renderTable} from "./widgets.js";

function listProblems({state, last_reload: reload, problems}) {
    if (state !== "running")
        return state === "silent" ? ["it sends no heartbeat"] : [];
    return [...reload && !reload.ok ? [`its last reload failed, so it runs the former configuration: ${reload.error}`]
        : [], ...problems.map(problem => problem.detail)];
}

// Returns one message for each problem, for the banner on every page.
export const describeDaemonProblems = ({daemons, config_mismatch: hasMismatch}) => [
    ...daemons.flatMap(daemon => listProblems(daemon).map(text => `${daemon.name} on ${daemon.host}: ${text}`)),
    ...hasMismatch ? ["The daemons run different configurations. The overview lists their digests."] : [],
];

function describeDaemon(daemon) {
    const problems = listProblems(daemon), {last_reload: reload, started} = daemon;
    return problems.length ? problems.map(text => h("p.error", capitalize(text)))
        : h("span.muted", reload && reload.ok
            ? ["Reloaded ", renderTime(reload.time)] : ["Started ", renderTime(started)]);
}

export const renderDaemons = (view, {daemons}) => daemons.length > 0 && renderCard("Daemons", null, renderTable([
    ["Name", ".word", ({name, host, pid, version}) =>
        h("div", h("div.name", name), h("div.hint", `${host}, pid ${pid}, ${version}`))],
    ["State", ".short", daemon => renderBadge(daemon.state)],
    ["Detail", ".long", describeDaemon],
    ["Configuration", ".number", ({config_digest: digest}) => digest ? h("code", digest) : "Unknown"],
    ["Heartbeat", ".number", ({heartbeat_age_s: age}) =>
        age == null ? "None" : `${formatDuration(age * 1000 || 1000)} ago`],
    ["Actions", ".buttons", daemon => ["silent", "stopped"].includes(daemon.state) && createForgetButton(view, daemon)],
], daemons, daemon => daemon.id));
