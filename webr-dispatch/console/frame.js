// The layout shared by all pages: navigation, account and theme, and suite-wide warnings.

import {getJson, logOut, session} from "./api.js";
import {describeDaemonProblems} from "./daemons.js";
import {h, patchChildren, svg} from "./dom.js";
import {formatCompact} from "./format.js";
import {getPageName, KINDS} from "./kinds.js";
import {toasts} from "./toasts.js";
import {createButton, createSelect, renderNotice} from "./widgets.js";

const OPERATIONS = {"": "Overview", events: "Events", dead: "Dead letters", incidents: "Refusals and gaps",
                    playground: "Playground"};
const ICONS = {
    "": "M3 12h4l3-8 4 16 3-8h4",
    "events": "M4 6h16M4 12h16M4 18h10",
    "dead": "M3 5h18v14H3zM3 7l9 6 9-6",
    "incidents": "M12 3l10 17H2zM12 10v4M12 17v.1",
    "playground": "M7 4l13 8-13 8z",
    "subscriptions": "M3 12h18M7 12c5 0 4-7 9-7h5M7 12c5 0 4 7 9 7h5",
    "subscribers": "M12 3v11M7 10l5 5 5-5M4 16v4h16v-4",
    "publishers": "M12 15V4M7 8l5-5 5 5M4 16v4h16v-4",
    "event-types": "M3 3h8l10 10-8 8L3 11zM7.5 7.5v.1",
    "scripts": "M8 6l-6 6 6 6M16 6l6 6-6 6",
    "endpoints": "M9 2v5M15 2v5M6 7h12v5a6 6 0 0 1-12 0zM12 18v4",
};

const deadCount = h("span.count.bad");
const warnings = h("div.stack", {role: "status"});
const content = h("div", {tabindex: -1});
const menu = h("button.menu", {"aria-expanded": "false"}, "Menu");

const createNavigationLink = (page, title) => h("a", {href: `#/${page}`},
    svg("svg.icon", {viewBox: "0 0 24 24", "aria-hidden": "true"}, svg("path", {d: ICONS[page]})),
    title, page === "dead" && deadCount);

const navigation = h("nav", {"aria-label": "Pages"},
    Object.entries(OPERATIONS).map(([page, title]) => createNavigationLink(page, title)),
    h("h2", "Registrations"),
    Object.entries(KINDS).map(([kind, {title}]) => createNavigationLink(getPageName(kind), title)));

function renderAccount() {
    const {dataset} = document.documentElement;
    const theme = createSelect({"aria-label": "Theme"}, [["system", "System"], ["light", "Light"], ["dark", "Dark"]],
        dataset.theme);
    theme.onchange = () => localStorage.webrTheme = dataset.theme = theme.value;
    return h("div.account",
        h("div.space-between", h("span.name", session.user, session.role === "viewer" && h("span.muted", " (viewer)")),
            h("span.muted", session.version)),
        h("div.row", theme, createButton("Log out", logOut)));
}

export function buildFrame() {
    const logo = h("img", {src: document.querySelector("link[rel=icon]").href, alt: "", width: 24, height: 24});
    menu.onclick = () => menu.setAttribute("aria-expanded", String(menu.getAttribute("aria-expanded") === "false"));
    document.body.replaceChildren(
        h("button.skip", {onclick: () => content.focus()}, "Skip to content"),
        h("div.frame",
            h("aside.side", h("div", h("div.space-between", h("a.brand", {href: "#/"}, logo, "webr"), menu),
                navigation, renderAccount())),
            h("main.stack", warnings, content)),
        toasts);
}

export function showPage(page, element) {
    for (const link of navigation.querySelectorAll("a"))
        link.ariaCurrent = link.hash === `#/${page}` ? "page" : null;
    menu.setAttribute("aria-expanded", "false");
    content.replaceChildren(element);
    content.focus({preventScroll: true});
    scrollTo(0, 0);
}

export async function refreshFrame() {
    const status = await getJson("status");
    const count = status.dead_letters;
    deadCount.textContent = count === null ? "?" : count ? formatCompact(count) : "";
    patchChildren(warnings, describeDaemonProblems(status).map(text => renderNotice("bad", text)), status.broker.up
        ? !status.dispatching &&
            renderNotice("warn", "Events cannot be routed now: a broker is unreachable, or refuses messages.")
        : renderNotice("bad",
            "RabbitMQ is unreachable. Events wait in gerouter's outbox, and nothing can be changed."));
}
