// Wires up the dashboard's buttons, links and filters.
import { setClock, tick } from "./clock.js";
import { connect, refresh } from "./live.js";

const byId = (id) => document.getElementById(id);

let toastTimer;
function toast(text, failed = false) {
  const box = byId("toast");
  box.textContent = text;
  box.dataset.failed = failed;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), failed ? 15_000 : 4000);
}

function describeFix({ healthy, repairs = [] }) {
  const made = repairs.filter((repair) => repair.severity !== "error").length;
  const words = made === 0 ? "No repair was made." : made === 1 ? "Made 1 repair." : `Made ${made} repairs.`;
  return `${words} ${healthy ? "All is well." : "Problems remain."}`;
}

// Each is a button's data-action, and its path under /api/v1.
const requests = {
  fix: { done: describeFix },
  renew: { body: (button) => ({ id: button.dataset.id }), done: () => "The renewal has finished." },
  login: { body: (button) => ({ id: button.dataset.id }), done: () => "Enter the code to finish logging in." },
  "refresh-garden": { done: () => "Garden was refreshed." },
  pause: { body: () => ({ duration: byId("pause-for").value }), done: () => "Repairs are paused." },
  resume: { done: () => "Repairs have resumed." },
};

async function ask(button, action) {
  // Not "disabled", which would take the focus away.
  if (button.hasAttribute("aria-busy")) return;
  button.setAttribute("aria-busy", "true");
  const { body, done } = requests[action];
  try {
    const response = await fetch(`/api/v1/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body?.(button) ?? {}),
    });
    const answer = response.status === 204 ? {} : await response.json();
    toast(response.ok ? done(answer) : `Not done: ${answer.error}`, !response.ok);
  } catch {
    toast("unwilt did not answer.", true);
  }
  button.removeAttribute("aria-busy");
  await refresh();
  if (action === "login") document.querySelector(".login")?.scrollIntoView({ block: "nearest" });
}

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    toast("Copied.");
  } catch {
    // Browsers offer the clipboard only on https and localhost.
    getSelection().selectAllChildren(source);
    toast("Selected. Press Ctrl+C or ⌘C to copy.");
  }
}

function showAnchor() {
  const target = byId(location.hash.slice(1));
  if (target?.matches("details")) {
    target.open = true;
    target.firstElementChild.focus({ preventScroll: true });
  }
  target?.scrollIntoView();
}

async function followAddress() {
  await refresh();
  const params = new URLSearchParams(location.search);
  for (const field of byId("filters")?.elements ?? []) {
    field.value = params.get(field.name) ?? "";
  }
  showAnchor();
}

function applyFilters() {
  const params = new URLSearchParams(location.search);
  params.delete("before");
  for (const { name, value } of byId("filters").elements) {
    if (value) params.set(name, value);
    else params.delete(name);
  }
  history.replaceState(null, "", params.size ? `/?${params}` : "/");
  refresh();
}

addEventListener("click", (event) => {
  const control = event.target.closest("[data-action]");
  const action = control?.dataset.action;
  if (action in requests) {
    ask(control, action);
  } else if (action === "copy") {
    copy(byId(control.dataset.target));
  } else if (control?.matches("a") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    history.pushState(null, "", control.getAttribute("href"));
    followAddress();
  }
});
addEventListener("input", (event) => event.target.form?.id === "filters" && applyFilters());
addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", connect);

setClock(Number(byId("main").dataset.now));
tick(document);
setInterval(() => document.hidden || tick(document), 1000);
showAnchor();
connect();
