// Keeps the page current: listens to the service, and fetches the same address again when told to.
import { setClock, tick } from "./clock.js";
import { morph } from "./morph.js";

const silenceLimit = 40_000; // The service pings every 15 s.
const retryDelay = 2000;
const restBetweenFetches = 250;

let stream, watchdog;
let shown = location.search; // the address whose content is on the page
let queued = null;
let last = Promise.resolve();

// refresh resolves once the page shows a state no older than the call. Calls in a burst share one fetch.
export function refresh() {
  if (!queued) {
    queued = last.then(() => {
      queued = null;
      return load().catch(lost);
    });
    last = queued.then(() => new Promise((resolve) => setTimeout(resolve, restBetweenFetches)));
  }
  return queued;
}

async function load() {
  const search = location.search;
  const response = await fetch(`/${search}`, { signal: AbortSignal.timeout(15_000) });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  // The reader has moved on, and another fetch is queued.
  if (search !== location.search) return;

  setClock(Number(next.getElementById("main").dataset.now));
  tick(next);
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) {
    morph(part, next.getElementById(part.id), search === shown);
  }
  shown = search;
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
}

function showConnection(state, words) {
  const badge = document.getElementById("connection");
  badge.dataset.state = state;
  badge.textContent = words;
  document.getElementById("gone").hidden = state !== "gone";
}

function hangUp() {
  stream?.close();
  clearTimeout(watchdog);
}

function lost() {
  hangUp();
  showConnection("gone", "Offline");
  watchdog = setTimeout(connect, retryDelay);
}

function heard() {
  clearTimeout(watchdog);
  watchdog = setTimeout(lost, silenceLimit);
  showConnection("live", "Live");
  // Also on a ping, which keeps the timeline moving.
  refresh();
}

// connect listens only while the page is seen: a browser allows a host six connections, for all its tabs.
export function connect() {
  hangUp();
  if (document.hidden) return;
  stream = new EventSource("/api/v1/stream");
  stream.addEventListener("change", heard);
  stream.addEventListener("ping", heard);
  stream.addEventListener("error", () => {
    // A refusal, unlike a broken connection, may mean a new token; fetching the page finds out.
    if (stream.readyState === EventSource.CLOSED) refresh();
    lost();
  });
  watchdog = setTimeout(lost, silenceLimit);
}
