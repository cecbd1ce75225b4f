// Talks to the server.

/** A fault that the page shows: the interface's `word` for it, or else the server's own `message`. */
export class Problem extends Error {
  constructor({ word, message }) {
    super(message);
    this.word = word;
  }
}

export async function ask(path, body) {
  const isPiece = body instanceof Blob;
  const type = isPiece ? "application/octet-stream" : "application/json";
  const options = body && { method: "POST", headers: { "Content-Type": type }, body: isPiece ? body : JSON.stringify(body) };
  const reply = await fetch(`api/${path}`, options).catch(() => null);
  const content = await reply?.json().catch(() => null);
  if (reply?.ok && content) return content;
  throw new Problem(content?.message ? content : { word: "no_server" });
}
