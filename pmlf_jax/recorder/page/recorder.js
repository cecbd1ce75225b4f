// The participant's screens, in the order in which they come. The server holds the state of the visit.
import { Problem, ask } from "./api.js";
import { make, when } from "./elements.js";
import { Take, isLive, openDevices } from "./take.js";

const DEAF_MS = 450; // A new screen takes no choice for this long, since a click then was meant for the one before.
const SHORTEST_ANSWER_MS = 1200;

const paradigm = await ask("paradigm");
const { words, clips } = paradigm;
const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(tag));

let visit = null; // What the server last said of the visit.
let take = null; // The take that is being recorded or is paused.
let stream = null;
let onLeaving = []; // What the present screen has to stop.
let screen = 0; // Counts the screens, so that a late answer cannot take over a newer one.

const text = (content, className = "") => (content ? make("p", { className, dir: "auto" }, content) : "");
const filled = (word, values) => words[word].replace(/\{(\w+)\}/g, (field, name) => values[name] ?? field);

function button(word, action, className = "") {
  const onclick = ({ detail }) => detail < 2 && attempt(action);
  return make("button", { className, onclick, disabled: true }, words[word]);
}

/** Replaces the screen. The first choice gets the focus, so that Enter takes it, unless the screen `needsAClick`. */
function show({ title, body = [], choices = {}, clip = null, exits = {}, needsAClick = false, deafFor = DEAF_MS }) {
  for (const stop of onLeaving.splice(0)) stop();
  screen += 1;
  const buttons = Object.entries(choices).map(([word, action], place) => button(word, action, place ? "" : "main"));
  const ways = Object.entries(exits).map(([word, action]) => button(word, action));
  const heading = title ? make("h1", { tabIndex: -1 }, title) : "";
  main.replaceChildren(heading, ...body, make("div", { className: "choices" }, ...buttons));
  footer.replaceChildren(...ways);
  header.replaceChildren();
  if (clip !== null) {
    const count = filled("progress", { clip: clip + 1, clips: clips.length });
    header.append(count, make("progress", { max: clips.length, value: clip, ariaLabel: count }));
  }
  document.onkeydown = ({ key, repeat }) => {
    if (repeat && ["Enter", "Escape"].includes(key)) return false;
    if (key === "Escape" && exits.pause) attempt(exits.pause);
  };
  (main.querySelector("input") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  const timer = setTimeout(() => {
    for (const choice of [...buttons, ...ways]) choice.disabled = false;
    if (!needsAClick) buttons[0]?.focus({ preventScroll: true });
  }, deafFor);
  onLeaving.push(() => clearTimeout(timer));
}

/** Runs a step. After a fault the person goes on from where the server says they are. */
async function attempt(step) {
  for (const choice of document.querySelectorAll(".choices button, footer button")) choice.disabled = true;
  try {
    await step();
  } catch (error) {
    await abandon();
    closeDevices();
    const again = visit ? () => resume(visit.visit) : operator;
    const exits = visit ? { withdraw: () => withdraw(again), new: operator } : { new: operator };
    show({ title: words.problem, body: [text(words[error.word] ?? words.not_written, "problem")], choices: { again }, exits });
  }
}

/** Takes an action at the step that this window knows of. */
async function act(action, fields = {}) {
  visit = await ask(action, { visit: visit.visit, step: visit.step, ...fields });
}

/** Ends any take without making it the clip. The server keeps it aside. */
async function abandon() {
  const ended = take;
  take = null;
  if (!ended) return;
  ended.cancel();
  await ended.sent;
  await act("abandon", { take: ended.name }).catch(() => {});
}

function closeDevices() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = null;
}

function forget() {
  closeDevices();
  sessionStorage.clear();
  visit = null;
}

const exits = () => ({ pause, withdraw: () => withdraw(check) });

function operator() {
  forget();
  const [id, label] = [true, false].map((required) => make("input", { required, maxLength: 64, autocomplete: "off" }));
  const problem = make("p", { className: "problem", role: "alert" });
  const fields = [make("label", {}, words.id, id), make("label", {}, words.label, label)];
  const form = make("form", {}, ...fields, make("button", { className: "main" }, words.open));
  form.onsubmit = (event) => {
    event.preventDefault();
    enter(id.value.trim(), label.value.trim()).catch((error) => (problem.textContent = words[error.word] ?? words.not_written));
  };
  show({ title: words.operator, body: [form, problem] });
}

async function enter(id, label) {
  const asked = screen;
  const { visits, last_came, open, opened } = await ask("find", { id });
  if (screen !== asked) return;
  if (!visits) return consent({ id, label, visits });
  const body = [
    text(filled("last_came", { id, visits, date: when(last_came, paradigm.language) })),
    text(open && filled("still_open", { date: when(opened, paradigm.language) })),
    text(words.resume),
  ];
  const choices = { back: operator, ...(open && { go_on_visit: () => resume(open) }), new_visit: () => consent({ id, label, visits }) };
  show({ title: words.resume_title, body, choices });
}

function consent(person) {
  const agree = async () => {
    visit = await ask("consent", person);
    await check();
  };
  const choices = { agree, decline: () => end([words.declined]) };
  show({ title: words.consent_title, body: [text(paradigm.consent, "long")], choices, needsAClick: true });
}

async function resume(key) {
  try {
    visit = await ask("state", { visit: key });
  } catch (error) {
    if (error.word === "stale") return operator(); // The visit has been withdrawn.
    throw error;
  }
  await check();
}

async function check() {
  sessionStorage.setItem("visit", visit.visit);
  if (visit.next === null && visit.last === null) return done();
  if (!isLive(stream)) stream = await openDevices();
  const mirror = make("video", { className: "mirror", srcObject: stream, muted: true, autoplay: true, playsInline: true });
  const meter = make("meter", { min: -60, max: 0, value: -60, ariaLabel: words.level });
  show({ title: words.check_title, body: [text(words.check), mirror, meter], choices: { checked: goOn }, exits: exits() });

  const sound = new AudioContext();
  const analyser = sound.createAnalyser();
  const samples = new Float32Array(analyser.fftSize);
  sound.createMediaStreamSource(stream).connect(analyser);
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const decibels = 10 * Math.log10(samples.reduce((sum, x) => sum + x * x, 1e-9) / samples.length);
    meter.value = Math.max(decibels, meter.value - 2);
  }, 40);
  onLeaving.push(() => clearInterval(timer), () => sound.close());
}

/** A recording with a fault is offered again, even if the page was reloaded or paused since. */
const goOn = () => (visit.faults?.length || (visit.next === null && !visit.was_skipped) ? saved() : onward());

function onward() {
  if (visit.next !== null) return ready(visit.next);
  if (visit.last === null || !visit.was_skipped) return done();
  show({ title: words.last_skipped, choices: { end: done, unskip: () => ready(visit.last) }, exits: exits() });
}

function ready(place) {
  const choices = { start: () => record(place) };
  if (place !== visit.next) choices.back = visit.was_skipped ? onward : saved;
  else {
    choices.skip = async () => {
      await act("skip", { clip: place });
      await onward();
    };
    if (visit.last !== null && visit.last !== place && visit.was_skipped) choices.unskip = () => ready(visit.last);
  }
  show({ title: words.ready_title, body: [text(clips[place].instructions)], choices, clip: place, exits: exits() });
}

/** A clip's pictures, or its film or sound, ready to show at once. */
function loaded({ kind, files }) {
  const tag = { pictures: "img", video: "video", sound: "audio" }[kind];
  const load = (src) =>
    new Promise((resolve, reject) => {
      const element = make(tag, { alt: "", preload: "auto", playsInline: true });
      element.onload = element.oncanplaythrough = () => resolve(element);
      element.onerror = () => reject(new Problem({ word: "no_stimulus" }));
      element.src = src;
    });
  return Promise.all(files.map(load));
}

async function record(place) {
  const [clip, asked] = [clips[place], screen];
  const stimuli = await loaded(clip);
  if (screen !== asked) return;
  if (!isLive(stream)) throw new Problem({ word: "no_device" });
  await act("begin", { clip: place });
  const current = new Take(stream, visit.visit, visit.take, clip.seconds || paradigm.longest);
  take = current;
  if (screen !== asked) return abandon();

  const stage = make("div");
  const isAnAnswer = !clip.seconds && !["video", "sound"].includes(clip.kind);
  const hint = clip.speech ? words.speak : clip.kind === "sound" || !(clip.kind || clip.text) ? clip.instructions : "";
  function running(deafFor) {
    const choices = clip.seconds ? {} : { finished: () => current.stop() };
    const ways = isAnAnswer ? { pause: () => hold(held), withdraw: () => hold(() => withdraw(held)) } : exits();
    show({ body: [text(clip.text, "stimulus"), stage, text(hint)], choices, clip: place, exits: ways, deafFor });
    header.append(make("span", { className: "recording", role: "status" }, words.recording));
  }
  function hold(then) {
    current.pause();
    then();
  }
  function held() {
    const choices = { go_on: () => (current.resume(), running(DEAF_MS)) };
    const body = [text(words.paused), text(words.answer_waits)];
    show({ title: words.paused_title, body, choices, clip: place, exits: { withdraw: () => withdraw(held) } });
  }
  running(clip.seconds ? DEAF_MS : SHORTEST_ANSWER_MS);
  const times = present(clip, stimuli, stage, current);

  await current.ended;
  if (current.isCancelled) return;
  show({ title: words.saving, clip: place });
  await act("finish", { take: current.name, size: current.size, ...times });
  take = null;
  saved();
}

/** Starts the stimuli. What it returns is filled in as they come on and end. */
function present(clip, stimuli, stage, take) {
  const times = { starts: stimuli.length ? [] : [0], end: 0 };
  stimuli.forEach((element, place) => {
    if (clip.kind === "pictures") {
      const appear = () => (stage.replaceChildren(element), times.starts.push(take.now));
      const timer = setTimeout(appear, (1000 * clip.seconds * place) / stimuli.length);
      onLeaving.push(() => clearTimeout(timer));
    } else {
      stage.append(element);
      element.onplaying = () => times.starts.push(take.now);
      element.onended = () => (times.end = take.now);
      element.play().catch(() => take.fail(new Problem({ word: "no_stimulus" })));
      onLeaving.push(() => element.pause());
    }
  });
  return times;
}

function saved() {
  const repeat = () => ready(visit.last);
  const remarks = [...(visit.kept_earlier ? ["kept_earlier"] : []), ...(visit.faults ?? [])];
  const choices = visit.faults?.length ? { repeat, next: onward } : { next: onward, repeat };
  show({ title: words.saved, body: remarks.map((word) => text(words[word], "problem")), choices, clip: visit.last, exits: exits() });
}

async function pause() {
  show({ title: words.paused_title, body: [text(words.paused)] });
  await abandon();
  closeDevices();
  show({ title: words.paused_title, body: [text(words.paused)], choices: { go_on: check }, exits: { withdraw: () => withdraw(pause) } });
}

async function withdraw(back) {
  if (!take?.isPaused) await abandon();
  const remove = async () => {
    const others = visit.has_other_visits ? [words.other_visits] : [];
    await abandon();
    await act("withdraw");
    end([words.withdrawn, ...others]);
  };
  const body = [text(words.withdraw_text), text(visit.has_other_visits && words.other_visits)];
  show({ title: words.withdraw_title, body, choices: { back, delete: remove } });
}

async function done() {
  await act("close");
  closeDevices();
  sessionStorage.clear();
  const thanks = () => show({ title: words.done_title, body: [text(words.done)], exits: { withdraw: () => withdraw(thanks), new: operator } });
  thanks();
}

function end(sentences) {
  forget();
  show({ title: words.done_title, body: sentences.map((sentence) => text(sentence)), exits: { new: operator } });
}

document.title = paradigm.title;
document.documentElement.lang = paradigm.language;
// The browser's Back stays on the page, and leaving in the middle of a take has to be confirmed.
addEventListener("click", () => history.state || history.pushState("stay", ""));
addEventListener("keydown", () => history.state || history.pushState("stay", ""));
addEventListener("popstate", () => history.pushState("stay", ""));
addEventListener("beforeunload", (event) => take && event.preventDefault());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("pagehide", () => {
  if (take) navigator.sendBeacon("api/abandon", new Blob([JSON.stringify({ visit: visit.visit, take: take.name })], { type: "application/json" }));
});
const earlier = sessionStorage.getItem("visit");
attempt(earlier ? () => resume(earlier) : operator);
