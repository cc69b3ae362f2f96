// A polled list with a "Show more" button, and its filters, whose values are stored in the URL fragment.

import {getList} from "./api.js";
import {h, patchChildren} from "./dom.js";
import {createField, createForm} from "./form.js";
import {formatAddress} from "./links.js";
import {createButton, createSelect} from "./widgets.js";

const PAGE_SIZE = 50;

// A select for `createFilterForm`. It also offers the query's current value if that is not among `options`.
export function createFilterSelect(view, name, options) {
    const selected = view.query[name] || "";
    const isKnown = !selected || options.some(option => [].concat(option)[0] === selected);
    return createSelect({name}, [["", "Any"], ...options, ...isKnown ? [] : [selected]], selected);
}

// `controls` maps labels to controls. A change stores their values in `view.query`, and refreshes `view`.
export function createFilterForm(view, page, controls) {
    const applyFilters = () => {
        Object.values(controls).forEach(control => view.query[control.name] = control.value.trim());
        history.replaceState(null, "", formatAddress(page, null, view.query));
        return view.refresh();
    };
    const element = createForm(".filters", applyFilters,
        Object.entries(controls).map(([label, control]) => createField(label, control)), h("button", {hidden: true}));
    element.onchange = applyFilters;
    return element;
}

// Shows `render(list)` for `route` with the query `getParameters()`, and polls it while `isLive()` is true.
export function showList(view, {route, getParameters = () => view.query, render, isLive = () => true}) {
    const body = h("section.card");
    let limit = PAGE_SIZE;
    const showMore = () => {
        limit += PAGE_SIZE * 2;
        return view.refresh();
    };
    view.show(body);
    return view.poll(2000, async () => {
        const requestedQuery = JSON.stringify(view.query), startTime = Date.now();
        const isCurrent = () => !view.hasEnded && !document.hidden && requestedQuery === JSON.stringify(view.query);
        const list = await getList(route, getParameters(), limit, items => {
            if (Date.now() - startTime > 500)
                patchChildren(body, items.length > 0 && render({items}), h("footer.muted", "Searching…"));
            return isCurrent();
        });
        patchChildren(body, render(list), list.next && h("footer", createButton("Show more", showMore)));
        // A slow search is repeated rarely, so that it does not keep the history busy.
        const elapsedMs = Date.now() - startTime;
        return isLive() && (elapsedMs < 2000 ? 2000 : elapsedMs * 10);
    });
}
