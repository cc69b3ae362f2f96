// Builds elements and updates them in place. A string always becomes a text node, so no data can become markup.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onkeydown"];

const toNodes = children => children.flat(Infinity)
    .filter(child => child || child === 0)
    .map(child => child instanceof Node ? child : document.createTextNode(child));

function initializeElement(element, classes, attributes, children) {
    if (classes.length)
        element.classList.add(...classes);
    for (const [name, value] of Object.entries(attributes)) {
        if (HANDLERS.includes(name))
            element[name] = value;
        else if (value != null && value !== false)
            element.setAttribute(name, value === true ? "" : value);
    }
    toNodes(children).forEach(node => element.append(node));
    return element;
}

const createBuilder = createElement => (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = rest[0] && rest[0].constructor === Object ? rest.shift() : {};
    return initializeElement(createElement(tag), classes, attributes, rest);
};

// h("a.button", {href}, "Edit"). The attributes are optional; children may be nested lists, and false or null.
export const h = createBuilder(tag => document.createElement(tag));
export const svg = createBuilder(tag => document.createElementNS("http://www.w3.org/2000/svg", tag));

function updateNode(oldNode, newNode) {
    if (oldNode.nodeType === Node.TEXT_NODE) {
        if (oldNode.data !== newNode.data)
            oldNode.data = newNode.data;
        return;
    }
    for (const name of oldNode.getAttributeNames())
        if (!newNode.hasAttribute(name) && name !== "open" && name !== "aria-busy")
            oldNode.removeAttribute(name);
    for (const {name, value} of newNode.attributes)
        if (oldNode.getAttribute(name) !== value)
            oldNode.setAttribute(name, value);
    HANDLERS.forEach(name => oldNode[name] = newNode[name]);
    if (oldNode.type === "checkbox")
        oldNode.checked = newNode.checked;
    patchChildren(oldNode, [...newNode.childNodes]);
}

// Maps `nodes` by tag, `data-key`, and index among the nodes with the same tag and key.
function indexByIdentity(nodes) {
    const counts = new Map();
    return new Map(nodes.map(node => {
        const kind = `${node.nodeName} ${node.dataset && node.dataset.key}`;
        counts.set(kind, (counts.get(kind) || 0) + 1);
        return [`${counts.get(kind)} ${kind}`, node];
    }));
}

// Updates the children of `parent` to match `children`. Reused nodes keep the focus and any text selection.
export function patchChildren(parent, ...children) {
    const oldNodes = indexByIdentity([...parent.childNodes]), newNodes = indexByIdentity(toNodes(children));
    for (const [identity, oldNode] of oldNodes)
        if (!newNodes.has(identity))
            oldNode.remove();
    let next = parent.firstChild;
    for (const [identity, newNode] of newNodes) {
        const node = oldNodes.get(identity) || newNode;
        if (node !== newNode)
            updateNode(node, newNode);
        if (node === next)
            next = next.nextSibling;
        else
            parent.insertBefore(node, next);
    }
}
