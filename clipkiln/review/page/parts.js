// What all views share. Preact writes every value as text, so a user's text never becomes markup.

import { ask, request } from "./api.js";
import htm from "./htm.js";
import { h } from "./preact.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./preact-hooks.js";

export const html = htm.bind(h);
export const WHOLE = [0, 0, 1, 1];
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const figure = (value) =>
  typeof value !== "number" || Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(3)));
export const percent = (share) => `${100 * share}%`;

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export function amountOf({ clips, seconds }) {
  const time = seconds < 600 ? `${seconds.toFixed(1)} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
  return seconds ? `${count(clips, "clip")}, ${time}` : count(clips, "clip");
}

/** Asks the server whenever `path` or `body` changes. `stale` is true until the new answer is there. */
export function useAnswer(path, body, delay = 0) {
  const asked = JSON.stringify([path, body]);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    if (!path) return;
    const leaving = new AbortController();
    const timer = setTimeout(() => ask(path, body, leaving).then(
      (value) => setAnswer({ asked, value }),
      (error) => leaving.signal.aborted || setAnswer({ asked, error: error.message }),
    ), delay);
    return () => (clearTimeout(timer), leaving.abort());
  }, [asked]);
  return { ...answer, stale: answer.asked !== asked };
}

/** Fetches a clip's video, and gives its `url` or an `error`. A video element could send no token. */
export function useVideo(clip, version, options = "") {
  const [video, setVideo] = useState({});
  useEffect(() => {
    setVideo({});
    if (!clip?.editable) return;
    const leaving = new AbortController();
    let url;
    request(`clips/${clip.key}/video?${options}`, undefined, leaving).then((response) => response.blob()).then(
      (blob) => setVideo({ url: (url = URL.createObjectURL(blob)) }),
      (error) => leaving.signal.aborted || setVideo({ error: error.message }),
    );
    return () => (leaving.abort(), URL.revokeObjectURL(url));
  }, [clip?.key, version]);
  return video;
}

/** Converts a box from shares of the source's picture to shares of the stored part of it. */
export function withinPart([left, top, right, bottom], { part, flipped }) {
  const x = (share) => Math.abs(Number(flipped) - clamp((share - part[0]) / (part[2] - part[0])));
  const y = (share) => clamp((share - part[1]) / (part[3] - part[1]));
  return [Math.min(x(left), x(right)), y(top), Math.max(x(left), x(right)), y(bottom)];
}

export const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

export function Box({ edges: [left, top, right, bottom] }) {
  return html`<i class="box" style=${{ inset: [top, 1 - right, 1 - bottom, left].map(percent).join(" ") }} />`;
}

/** An input that takes a new `value` when that changes, and else keeps what is being typed. */
export function Field({ value, ...attributes }) {
  const input = useRef();
  useLayoutEffect(() => void (input.current.value = value), [value]);
  return html`<input ref=${input} ...${attributes} />`;
}

export function Dialog({ title, close, children, ...attributes }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    return () => (dialog.current.close(), opener.focus({ preventScroll: true }));
  }, []);
  return html`<dialog ref=${dialog} aria-label=${title} onCancel=${(event) => (event.preventDefault(), close())} ...${attributes}>
    <h2><bdi>${title}</bdi></h2>
    ${children}
    <button class="close" aria-label="Close" onClick=${close}>×</button>
  </dialog>`;
}
