// Starts the console once login.js has a session, and opens the page that the address names.

import {getJson, isTransient, session} from "./api.js";
import {showDeadLetters} from "./dead.js";
import {confirmAction} from "./dialog.js";
import {h} from "./dom.js";
import {showEditor} from "./editor.js";
import {showEvents} from "./events.js";
import {buildFrame, refreshFrame, showPage} from "./frame.js";
import {showIncidents} from "./incidents.js";
import {getPageName, KINDS} from "./kinds.js";
import {parseAddress} from "./links.js";
import {showOverview} from "./overview.js";
import {showPlayground} from "./playground.js";
import {showRegistrations} from "./registrations.js";
import {showTrace} from "./trace.js";
import {PageView, sleepUntilVisible} from "./view.js";

const PAGES = new Map([
    ["", showOverview],
    ["events", view => view.id ? showTrace(view) : showEvents(view)],
    ["dead", showDeadLetters],
    ["incidents", showIncidents],
    ["playground", showPlayground],
    ...Object.keys(KINDS)
        .map(kind => [getPageName(kind), view => (view.id ? showEditor : showRegistrations)(view, kind)]),
]);

const RETRY_DELAY_MS = 2000;

let view = new PageView(), currentHash = "", isConfirmingLeave = false;

async function navigate() {
    const {page, id, query} = parseAddress(location.hash);
    if (!PAGES.has(page))
        return location.replace("#/");
    view.end();
    document.querySelectorAll("dialog").forEach(dialog => dialog.close());
    const pageView = view = new PageView(id, query);
    currentHash = location.hash;
    showPage(page, pageView.element);
    pageView.poll(5000, refreshFrame);
    await loadPage(page, pageView);
    const title = pageView.element.querySelector("h1");
    if (!pageView.hasEnded)
        document.title = title ? `${title.textContent} · webr` : "webr";
}

// Loads the page, and retries after each transient failure.
async function loadPage(page, pageView) {
    while (!pageView.hasEnded) {
        try {
            await PAGES.get(page)(pageView);
            return pageView.setError(page, null);
        } catch (error) {
            pageView.setError(page, error);
            if (!isTransient(error))
                return;
        }
        await sleepUntilVisible(RETRY_DELAY_MS);
        pageView.clear();
    }
}

// A hashchange cannot be cancelled, so the form's address is restored if the user stays.
async function handleHashChange() {
    if (isConfirmingLeave)
        return;
    if (view.hasUnsavedChanges()) {
        isConfirmingLeave = true;
        const isConfirmed = await confirmAction({
            title: "Discard your changes?", content: h("p", "This form has changes that are not saved."),
            confirmLabel: "Discard changes", isDestructive: true});
        isConfirmingLeave = false;
        if (!isConfirmed)
            return history.pushState(null, "", currentHash);
    }
    await navigate();
}

export async function start() {
    Object.assign(session, await getJson("session"));
    buildFrame();
    addEventListener("hashchange", handleHashChange);
    addEventListener("beforeunload", event => {
        if (view.hasUnsavedChanges())
            event.preventDefault();
    });
    addEventListener("online", () => view.refresh());
    document.addEventListener("visibilitychange", () => view.refresh());
    await navigate();
}
