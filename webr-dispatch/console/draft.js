// Stores a form's values with the browser's history entry, so that Back, Forward and a reload restore them.

function getStorageKey() {
    if (!history.state || !history.state.draftId)
        history.replaceState({draftId: `${Date.now()}-${Math.random()}`}, "");
    return `webrDraft:${history.state.draftId}`;
}

// `load` returns the values by name, or null.
export function openDraft() {
    const key = getStorageKey();
    return {
        load: () => JSON.parse(sessionStorage.getItem(key)),
        save: values => {
            try {
                sessionStorage.setItem(key, JSON.stringify(values));
            } catch {
                // The quota is exceeded. Clearing removes this outdated draft, and frees space for the next one.
                sessionStorage.clear();
            }
        },
    };
}
