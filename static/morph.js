// Makes a part of the page equal to a newer copy by changing only what differs, so that focus, selection,
// scrolling and typing are undisturbed. Elements are matched by id, and else by position.

// These attributes belong to the reader, not to the server.
const kept = new Set(["open", "aria-busy"]);

const isEvent = (node) => node.matches?.("[data-linger]");

export function morph(old, next, linger) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  if (old.isEqualNode(next)) return;
  for (const name of old.getAttributeNames()) {
    if (!kept.has(name) && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, next, linger);
}

function morphChildren(old, next, linger) {
  const named = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  const unnamed = [...old.childNodes].filter((child) => !child.id);
  const wanted = [...next.childNodes].map((child) => {
    const match = child.id ? named.get(child.id) : unnamed.shift();
    if (match?.nodeName !== child.nodeName) return child;
    named.delete(child.id);
    morph(match, child, linger);
    return match;
  });
  if (linger) wanted.push(...lingering(old, [...named.values()], wanted.some(isEvent)));
  const staying = new Set(wanted);
  for (const child of [...old.childNodes]) {
    if (!staying.has(child)) child.remove();
  }
  let place = old.firstChild;
  for (const child of wanted) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

// While an event is being read, none is pushed off the page by newer ones, so that its surroundings stay too.
function lingering(list, dropped, overtaken) {
  const events = [...list.children].filter(isEvent);
  if (!events.some((event) => event.open || event.contains(document.activeElement))) return [];
  const left = dropped.filter((child) => events.includes(child));
  if (left.length === events.length && overtaken) left[0].toggleAttribute("data-after-gap", true);
  return left;
}
