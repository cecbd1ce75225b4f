// The operator's page: a list of all visits, and a dialog in which one is mended.
import { ask } from "./api.js";
import { make } from "./elements.js";

const FAULTS = { silent: "no voice", dark: "dark picture", clipped: "distorted sound", too_short: "incomplete" };
const NO_SERVER = "The recorder is not running. Start it again, and open the address that it prints.";
const [notices, search, count, list, log] = ["notices", "search", "count", "visits", "log"].map((id) => document.getElementById(id));
const dialog = document.querySelector("dialog");

let visits = [];
let lastWithdrawal = "";

const date = (time) => time.slice(0, 16).replace("T", " ");
const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", { dir: "auto" }, ...[cell].flat())));
const problem = (words) => make("span", { className: "problem" }, words);

/** Runs an action, during which nothing else in the dialog can be pressed, and shows any refusal. */
async function attempt(action) {
  const buttons = [...dialog.querySelectorAll("button")];
  for (const other of buttons) other.disabled = true;
  try {
    await action();
  } catch (error) {
    const place = dialog.open ? dialog.querySelector("[role=alert]") : notices;
    place.replaceChildren(make("p", { className: "problem" }, error.message || NO_SERVER));
  }
  for (const other of buttons) other.disabled = false;
}

const button = (words, action, className = "") => make("button", { type: "button", className, onclick: ({ detail }) => detail < 2 && attempt(action) }, words);

function form(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(action);
  };
  return make("form", { onsubmit }, ...children);
}

function showDialog(title, ...children) {
  dialog.replaceChildren(make("h2", {}, title), make("div", { role: "alert" }), ...children);
  if (!dialog.open) dialog.showModal();
}

async function refresh() {
  const overview = await ask("overview", {});
  visits = overview.visits;
  notices.replaceChildren(...[lastWithdrawal, ...overview.notices].filter(Boolean).map((notice) => make("p", {}, notice)));
  log.replaceChildren(...overview.log.map(([time, id, change]) => make("li", {}, `${date(time)} ${id && `${id}: `}${change}`)));
  count.textContent = `People: ${new Set(visits.map(({ id }) => id)).size}. Visits: ${visits.length}.`;
  showList();
}

function showList() {
  const wanted = search.value.trim().toLowerCase();
  const shown = visits.filter(({ id }) => id.toLowerCase().includes(wanted));
  list.replaceChildren(
    ...shown.map((visit) => {
      const needs = [
        visit.skipped && `${visit.skipped} skipped`,
        visit.poor && `${visit.poor} poor`,
        visit.wanted ? `${visit.wanted} to record later` : visit.is_open && "not finished",
        !visit.label && "no label",
      ];
      const open = button("Open", () => showVisit(visit.visit));
      open.ariaLabel = `Open ${visit.id}, visit ${visit.number}`;
      const progress = `${visit.recorded} of ${visit.clips}`;
      return row(visit.id, visit.number, date(visit.consented), visit.label, progress, problem(needs.filter(Boolean).join(", ")), open);
    }),
  );
}

async function showVisit(key, done = "") {
  const { clips, can_record } = await ask("clips", { visit: key });
  await refresh();
  const visit = visits.find((other) => other.visit === key);
  const change = async (action, fields, words) => {
    await ask(action, { visit: key, ...fields });
    await showVisit(key, words);
  };

  const label = make("input", { value: visit.label, maxLength: 64 });
  const id = make("input", { required: true, maxLength: 64 });
  const onlyThis = make("input", { type: "checkbox" });
  const hasOthers = visits.some((other) => other.id === visit.id && other !== visit);
  const rows = clips.map((clip, place) => {
    const takes = clip.takes.map((take) => {
      const quality = take.faults.length ? problem(take.faults.map((fault) => FAULTS[fault]).join(", ")) : "no fault found";
      const use = button("Use this take", () => change("use", { clip: place, take: take.key }, "That take is used now."));
      return make("div", {}, take.is_used ? "" : "Set aside: ", `${take.seconds} s, `, quality, " ", take.is_used ? "" : use);
    });
    const missing = clip.takes.some((take) => take.is_used) ? "" : clip.is_to_come ? "still to come" : problem("skipped");
    const next = `It is recorded when ${visit.id} is next entered and goes on with this visit.`;
    const want = button(clip.is_wanted ? "Do not record later" : "Record later", () =>
      change("want", { clip: place, is_wanted: !clip.is_wanted }, clip.is_wanted ? "" : next),
    );
    return row(clip.name, [missing, ...takes], can_record && !clip.is_to_come ? want : "");
  });
  showDialog(
    `${visit.id}, visit ${visit.number}, of ${date(visit.consented)}`,
    make("p", { role: "status" }, done),
    form(() => change("label", { label: label.value }, "The label is saved."), make("label", {}, "Label ", label), make("button", {}, "Save the label")),
    form(
      () => changeId(visit, id.value, !onlyThis.checked, false),
      make("label", {}, "The right id ", id),
      hasOthers ? make("label", {}, onlyThis, " Only this visit was somebody else's") : "",
      make("button", {}, "Change the id"),
    ),
    make("table", {}, make("tbody", {}, ...rows)),
    make("p", {}, button("Close", () => dialog.close()), " ", button("Withdraw this person…", () => confirmWithdrawal(visit), "danger")),
  );
}

async function changeId(visit, id, all_visits, may_merge) {
  const { is_taken, dates } = await ask("id", { visit: visit.visit, id, all_visits, may_merge });
  if (!is_taken) return showVisit(visit.visit, "The id is changed.");
  const moved = all_visits ? `All visits of ${visit.id} would` : "This visit would";
  showDialog(
    `${is_taken} is in the study already`,
    make("p", {}, `${is_taken} came on ${dates.map(date).join(", ")}. ${moved} become theirs, and the visits be numbered by date.`),
    make("p", {}, button("Back", () => showVisit(visit.visit)), " ", button("They are the same person", () => changeId(visit, id, all_visits, true))),
  );
}

function confirmWithdrawal(visit) {
  const typed = make("input", { required: true, autocomplete: "off" });
  const dates = visits.filter(({ id }) => id === visit.id).map(({ consented }) => date(consented));
  const withdraw = async () => {
    ({ message: lastWithdrawal } = await ask("withdraw", { visit: visit.visit, id: typed.value }));
    search.value = "";
    dialog.close();
    dialog.replaceChildren();
    await refresh();
  };
  showDialog(
    `Withdraw ${visit.id}?`,
    make("p", {}, `This deletes the recordings and the rows of all their visits (${dates.join(", ")}), and cannot be undone.`),
    form(withdraw, make("label", {}, "Type their id to confirm ", typed), make("button", { className: "danger" }, "Delete for good")),
    make("p", {}, button("Back", () => showVisit(visit.visit))),
  );
}

search.oninput = showList;
document.getElementById("refresh").onclick = () => attempt(refresh);
addEventListener("focus", () => dialog.open || attempt(refresh));
attempt(refresh);
