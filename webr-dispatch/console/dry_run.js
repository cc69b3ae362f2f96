// The playground's results: the outcome of all stages, then what each of them did.

import {h} from "./dom.js";
import {formatBytes} from "./format.js";
import {renderBadge, renderCard, renderNotice, renderPayload, renderProperties} from "./widgets.js";

const FILTER_STATES = {true: "matches", false: "no_match", null: "no_match", failed: "failed", invalid: "invalid"};
const OUTCOMES = {
    sent: ["good", "It would get this event, as the request below."],
    answered: ["good", "Its script would answer this event."],
    orchestrated: ["good", "Its orchestration would run."],
    dropped: ["plain", "Its script drops this event. Nothing would be sent."],
    unmatched: ["warn", "It would not get this event."],
    dead: ["bad", "This event would become a dead letter."],
    failed: ["bad", "The publisher would get an error."],
    invalid: ["bad", "The code does not compile."],
    unknown: ["warn", "The outcome is unknown."],
};

const renderTextProperties = pairs => renderProperties(pairs.map(([name, value]) => [name, value && h("pre", value)]));

function renderOutcome({outcome, detail, calls, lacks_init_script: lacksInitScript}) {
    const [tone, text] = OUTCOMES[outcome];
    return renderNotice(tone, h("div.stack.tight", h("h2", text), detail && h("pre", detail),
        calls.length > 0 && h("p.hint", "Its calls were not made. Each was answered with 200 and {}, so real replies " +
            "may lead to another outcome."),
        lacksInitScript && h("p.hint", "For a viewer, the script runs without the init script.")));
}

const renderFilter = ({result, explanation}) =>
    renderCard("Filter", renderBadge(FILTER_STATES[result]), explanation && h("pre.padded", explanation));

// The script's output is shown only if there is no request that shows its effect.
function renderScript({script, request}) {
    const {failure, dropped, headers, url, method, param, status} = script;
    const pairs = [["Method", method], ["URL", url], ["Path", param], ["Status", status !== 200 && status],
                   ...Object.entries(headers || {})];
    if (failure)
        return renderCard("Script", renderBadge("failed"), h("pre.padded", failure));
    return (dropped || !request) && renderCard("Script's output", dropped && renderBadge("dropped"),
        script.drop_reason && h("pre.padded", script.drop_reason),
        !dropped && [pairs.some(([, value]) => value) && h("div.entry", renderTextProperties(pairs)),
                     renderPayload(script)]);
}

const renderCall = call => h("div.entry.stack.tight", h("code", `${call.method} ${call.endpoint} ${call.path}`),
    call.size > 0 && h("pre.muted", call.body || `A body of ${formatBytes(call.size)}`));

const renderRequest = request => renderCard(request.method ? "Request" : "Message", null,
    h("div.entry.stack.tight", h("pre.name", request.method && `${request.method} `, request.url),
        renderTextProperties(Object.entries(request.headers))),
    renderPayload(request));

// `report` is the response of POST try.
export const renderDryRun = report => [
    renderOutcome(report),
    report.filter && renderFilter(report.filter),
    report.log.length > 0 && renderCard("console.log", null, h("pre.payload", report.log.join("\n"))),
    report.calls.length > 0 && renderCard("Calls, not made", null, report.calls.map(renderCall)),
    report.script && renderScript(report),
    report.request && renderRequest(report.request),
];
