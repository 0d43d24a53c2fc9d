// Keeps the page current, shows chart tooltips, and runs the API page's examples.
// Users' text reaches the page only as escaped markup from the server, or through textContent.
"use strict";

const EVERY_MS = 2000;
const PATIENCE_MS = 20000;
const tip = document.getElementById("tip");
const shown = new Map(); // each live region's markup, as the server last sent it
let isPressing = false;
let pointer = null;

// Replacing a region would swallow a click, or drop the text being copied or the keyboard's place.
function isInUse(region) {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isPressing || isSelecting || region.querySelector(":focus-visible") !== null;
}

function update(fresh, isForced) {
  for (const region of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(region.id);
    if (!next || shown.get(region.id) === next.innerHTML) continue;
    if (isInUse(region) && !isForced) continue;
    shown.set(region.id, next.innerHTML);
    for (const details of next.querySelectorAll("details[id]")) {
      details.open = document.getElementById(details.id)?.open ?? false;
    }
    const scrolled = [...region.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
    region.replaceChildren(...next.childNodes);
    region.querySelectorAll(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  }
  showTip();
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    if (document.hidden) return;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.status === 401) return location.assign("/login");
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    offline.hidden = fresh.getElementById("content") !== null; // or a proxy's error page
    update(fresh, reply.status === 404); // someone who was erased goes, whatever is selected
  } catch {
    offline.hidden = false;
  } finally {
    setTimeout(refresh, EVERY_MS);
  }
}

function showTip() {
  const chart = pointer && document.elementFromPoint(...pointer)?.closest("[data-tips]");
  tip.hidden = true;
  if (!chart) return;
  const [x, y] = pointer;
  const box = chart.getBoundingClientRect();
  const place = ((x - box.left) / box.width) * chart.viewBox.baseVal.width;
  const found = JSON.parse(chart.dataset.tips).findLast(([from]) => from <= place);
  if (!found) return;
  tip.textContent = found[1];
  tip.hidden = false;
  tip.style.left = `${Math.max(Math.min(x + 12, innerWidth - tip.offsetWidth - 24), 0)}px`;
  tip.style.top = `${Math.max(y - tip.offsetHeight - 10, 0)}px`;
}

async function tryCall(event) {
  event.preventDefault();
  const form = event.target;
  const output = form.querySelector("pre");
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const address = form.getAttribute("action") + (query.size ? `?${query}` : "");
  try {
    const reply = await fetch(address);
    const body = JSON.stringify(await reply.json(), null, 2);
    output.textContent = `GET ${address}\n${reply.status} ${reply.statusText}\n\n${body}`;
  } catch (error) {
    output.textContent = `GET ${address}\n${error}`;
  }
  output.hidden = false;
}

function track(event) {
  isPressing = event.buttons !== 0;
  pointer = [event.clientX, event.clientY];
  showTip();
}

for (const kind of ["pointermove", "pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(kind, track);
}
addEventListener("scroll", showTip);
document.querySelectorAll("[data-try]").forEach((form) => form.addEventListener("submit", tryCall));
setTimeout(refresh, EVERY_MS);
