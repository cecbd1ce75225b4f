// Records one clip while sending it in pieces.
import { Problem, ask } from "./api.js";

const PIECE_MS = 1000;
const MOST_PIECE_BYTES = 4 * 2 ** 20;
const OVERRUN_MS = 400; // The server cuts a clip to its length, so the browser records a little more.
const TYPES = ["video/webm;codecs=vp8,opus", "video/webm", "video/mp4"];

export async function openDevices() {
  // Processing would change the voice that is to be studied.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  try {
    return await navigator.mediaDevices.getUserMedia({ audio, video: { width: 1280, height: 720, frameRate: 30 } });
  } catch (error) {
    throw new Problem({ word: error.name === "NotAllowedError" ? "denied" : "no_device" });
  }
}

export const isLive = (stream) => Boolean(stream?.getTracks().every((track) => track.readyState === "live"));

/** One try at a clip. `ended` settles once its last piece is on the server's disk, or at the first fault. */
export class Take {
  #recorder;
  #sending = Promise.resolve();
  #timer;
  #zero;
  size = 0;
  isCancelled = false;

  constructor(stream, visit, name, seconds) {
    this.name = name;
    const mimeType = TYPES.find((type) => MediaRecorder.isTypeSupported(type));
    this.#recorder = new MediaRecorder(stream, { mimeType, videoBitsPerSecond: 2_500_000, audioBitsPerSecond: 128_000 });
    this.ended = new Promise((resolve, reject) => {
      this.fail = (problem) => {
        if (!this.isCancelled) reject(problem);
        this.cancel();
      };
      const unplugged = () => this.fail(new Problem({ word: "no_device" }));
      for (const track of stream.getTracks()) track.onended = unplugged;
      this.#recorder.onerror = unplugged;
      this.#recorder.onstart = () => (this.#timer = setTimeout(() => this.stop(), 1000 * seconds + OVERRUN_MS));
      this.#recorder.ondataavailable = ({ data }) => this.#send(visit, name, data);
      this.#recorder.onstop = () => (isLive(stream) || this.isCancelled ? this.#sending.then(resolve) : unplugged());
    });
    this.sent = new Promise((resolve) => this.#recorder.addEventListener("stop", () => this.#sending.then(resolve)));
    this.#recorder.start(PIECE_MS);
    this.#zero = performance.now();
  }

  /** Seconds since the recording began. */
  get now() {
    return (performance.now() - this.#zero) / 1000;
  }

  stop() {
    clearTimeout(this.#timer);
    if (this.#recorder.state !== "inactive") this.#recorder.stop();
  }

  /** Holds an answer, which `resume` then continues in the same recording. */
  pause() {
    this.#recorder.requestData();
    this.#recorder.pause();
  }

  get isPaused() {
    return this.#recorder.state === "paused";
  }

  resume() {
    this.#recorder.resume();
  }

  /** Ends the take without making it the clip. What has been recorded is still sent, and `sent` settles after that. */
  cancel() {
    this.isCancelled = true;
    this.stop();
  }

  #send(visit, take, data) {
    for (let start = 0; start < data.size; start += MOST_PIECE_BYTES) {
      const piece = data.slice(start, start + MOST_PIECE_BYTES);
      const path = `piece?${new URLSearchParams({ visit, take, offset: this.size })}`;
      this.size += piece.size;
      this.#sending = this.#sending.then(() => ask(path, piece)).catch(this.fail);
    }
  }
}
