// The screens, in the order in which they come. Text only ever enters the page as text.
import { Problem, Take, ask, isLive, openDevices } from "./take.js";

const paradigm = await ask("paradigm");
const { words, clips } = paradigm;
const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(tag));

let person = null; // The id, and the place of the next clip.
let stream = null;
let onLeaving = []; // What the present screen has to stop.
let screen = 0; // Counts the screens, so that a late answer cannot take over a newer one.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const text = (content, className = "") => (content ? make("p", { className, dir: "auto" }, content) : "");
const button = (word, action, className = "") => make("button", { className, onclick: () => attempt(action) }, words[word]);

/** Replaces the screen. The first choice has the focus, so Enter takes it. */
function show({ title, body = [], choices = {}, clip = null, exits = {} }) {
  for (const stop of onLeaving.splice(0)) stop();
  screen += 1;
  const buttons = Object.entries(choices).map(([word, action], place) => button(word, action, place ? "" : "main"));
  const heading = title ? make("h1", { tabIndex: -1 }, title) : "";
  main.replaceChildren(heading, ...body, make("div", { className: "choices" }, ...buttons));
  footer.replaceChildren(...Object.entries(exits).map(([word, action]) => button(word, action)));
  header.replaceChildren();
  if (clip !== null) {
    const count = words.progress.replace("{clip}", clip + 1).replace("{clips}", clips.length);
    header.append(count, make("progress", { max: clips.length, value: clip, ariaLabel: count }));
  }
  document.onkeydown = ({ key, repeat }) => (repeat && key === "Enter" ? false : void (key === "Escape" && exits.pause?.()));
  (main.querySelector("input, button") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
}

/** Runs a step. After a fault the person goes on from where the server says they are. */
async function attempt(step) {
  for (const choice of main.querySelectorAll("button")) choice.disabled = true;
  try {
    await step();
  } catch (error) {
    const message = error instanceof Problem && error.word ? words[error.word] : error.message;
    closeDevices();
    const again = person ? () => enter(person.id, person.label, true) : operator;
    const exits = person?.hasBegun ? { withdraw: () => withdraw(again), new: operator } : { new: operator };
    show({ title: words.problem, body: [text(message, "problem")], choices: { again }, exits });
  }
}

function closeDevices() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = null;
}

function forget() {
  closeDevices();
  sessionStorage.clear();
  person = null;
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
    enter(id.value.trim(), label.value.trim(), false).catch((error) => (problem.textContent = words[error.word] ?? error.message));
  };
  show({ title: words.operator, body: [form, problem] });
}

async function enter(id, label, isSamePerson) {
  const { begun, next } = await ask("find", { id });
  person = { id, label, next, hasBegun: begun };
  if (!begun) return consent();
  if (isSamePerson) return check();
  show({ title: words.resume_title, body: [text(words.resume)], choices: { back: operator, go_on: check } });
}

function consent() {
  const agree = async () => {
    await ask("consent", { id: person.id, label: person.label });
    person.hasBegun = true;
    await check();
  };
  show({ title: words.consent_title, body: [text(paradigm.consent, "long")], choices: { agree, decline: () => end("declined") } });
  main.querySelector("h1").focus(); // Consent is never given by an Enter that was meant for the screen before.
}

async function check() {
  sessionStorage.setItem("id", person.id);
  if (person.next === clips.length) return done();
  if (!isLive(stream)) stream = await openDevices();
  const mirror = make("video", { className: "mirror", srcObject: stream, muted: true, autoplay: true, playsInline: true });
  const meter = make("meter", { min: -60, max: 0, value: -60, ariaLabel: words.level });
  show({ title: words.check_title, body: [text(words.check), mirror, meter], choices: { checked: onward }, exits: exits() });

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

const onward = () => (person.next < clips.length ? ready(person.next) : done());

function ready(place) {
  const choices = { start: () => record(place) };
  if (place < person.next) choices.back = () => saved(place);
  else choices.skip = async () => {
    await ask("skip", { id: person.id, clip: place });
    person.next = place + 1;
    await onward();
  };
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
  const [clip, id, asked] = [clips[place], person.id, screen];
  const { take: name } = await ask("begin", { id, clip: place });
  const stimuli = await loaded(clip);
  if (screen !== asked) return;
  if (!isLive(stream)) throw new Problem({ word: "no_device" });

  const stage = make("div");
  const hint = clip.speech ? words.speak : clip.kind === "sound" || !(clip.kind || clip.text) ? clip.instructions : "";
  const choices = clip.seconds ? {} : { finished: () => take.stop() };
  show({ body: [text(clip.text, "stimulus"), stage, text(hint)], choices, clip: place, exits: exits() });
  header.append(make("span", { className: "recording", role: "status" }, words.recording));
  const take = new Take(stream, id, name, clip.seconds || paradigm.longest);
  onLeaving.push(() => take.cancel());
  const times = present(clip, stimuli, stage, take);

  await take.ended;
  if (take.isCancelled) return;
  show({ title: words.saving, clip: place });
  await ask("finish", { id, take: name, size: take.size, ...times });
  person.next = place + 1;
  saved(place);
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

function saved(place) {
  show({ title: words.saved, choices: { next: onward, repeat: () => ready(place) }, clip: place, exits: exits() });
}

function pause() {
  show({ title: words.paused_title, body: [text(words.paused)], choices: { go_on: check }, exits: { withdraw: () => withdraw(pause) } });
  closeDevices();
}

function withdraw(back) {
  const remove = async () => {
    await ask("withdraw", { id: person.id });
    end("withdrawn");
  };
  show({ title: words.withdraw_title, body: [text(words.withdraw_text)], choices: { back, delete: remove } });
}

async function done() {
  await ask("close", { id: person.id });
  closeDevices();
  sessionStorage.clear();
  const thanks = () => show({ title: words.done_title, body: [text(words.done)], exits: { withdraw: () => withdraw(thanks), new: operator } });
  thanks();
}

function end(word) {
  forget();
  show({ title: words.done_title, body: [text(words[word])], exits: { new: operator } });
}

document.title = paradigm.title;
document.documentElement.lang = paradigm.language;
const earlier = sessionStorage.getItem("id");
attempt(earlier ? () => enter(earlier, "", true) : operator);
