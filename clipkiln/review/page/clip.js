// One clip beside its source, with its sound, its trim and its crop. All times are the source's.

import { CaptionBox, drop } from "./card.js";
import { Box, clamp, clock, count, Dialog, Field, figure, html, percent, useVideo, WHOLE, withinPart } from "./parts.js";
import { useEffect, useRef, useState } from "./preact-hooks.js";
import { clipOf, edit, editSelected, reverse, saveDraft, selectedCount, state, update } from "./store.js";

const EDGES = ["Left", "Top", "Right", "Bottom"];
const SOURCE = { part: WHOLE, flipped: false };
const LEAST_SECONDS = 0.2;
const DRIFT_SECONDS = 0.12;

/** A video on which a crop is drawn. `shown` is the part of the source's picture that it shows. */
function Pane({ title, video, player, shown, crop, muted, draw, finish }) {
  const [aspect, setAspect] = useState(16 / 9);
  const corner = useRef(null);
  const pointAt = (event) => {
    const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
    const [x, y] = [Math.abs(shown.flipped - clamp((event.clientX - left) / width)), clamp((event.clientY - top) / height)];
    const { part } = shown;
    return [part[0] + x * (part[2] - part[0]), part[1] + y * (part[3] - part[1])];
  };
  const boxTo = (event) => {
    const [[x1, y1], [x2, y2]] = [corner.current, pointAt(event)];
    const box = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
    return Math.min(box[2] - box[0], box[3] - box[1]) > 0.02 ? box : null; // a click draws nothing
  };
  return html`<figure aria-label=${title}><figcaption>${title}</figcaption><div class="screen">
    ${video.url && html`<div class="picture" style=${{ "--own": aspect }}
        onPointerDown=${(event) => (event.currentTarget.setPointerCapture(event.pointerId), (corner.current = pointAt(event)))}
        onPointerMove=${(event) => corner.current && draw(boxTo(event))}
        onPointerUp=${(event) => corner.current && (finish(boxTo(event)), (corner.current = null))}>
      <video ref=${player} src=${video.url} muted=${muted} playsinline onLoadedMetadata=${({ target }) => setAspect(target.videoWidth / target.videoHeight)} />
      ${crop && html`<${Box} edges=${withinPart(crop, shown)} />`}
    </div>`}
    <p class="absent">${video.error}</p>
  </div></figure>`;
}

/** Plays the videos in step, and loops over `span`. Each is given with the seconds that it covers. */
function usePlayback(videos, span) {
  const [time, setTime] = useState(span[0]);
  const [playing, setPlaying] = useState(true);
  const latest = useRef();
  const ready = () => latest.current.videos.filter(([player]) => player.current?.duration).map(([{ current }, [start, end]]) => (
    { player: current, start, end: end > start ? end : start + current.duration }));
  const position = ({ player, start, end }, seconds) => clamp((seconds - start) / (end - start)) * player.duration;
  const seek = (seconds) => {
    for (const video of ready()) video.player.currentTime = position(video, seconds);
    setTime(seconds);
  };
  latest.current = { videos, span, playing };
  useEffect(() => {
    const timer = setInterval(() => {
      const [leader] = ready();
      const { span, playing } = latest.current;
      if (!playing || !leader) return ready().forEach(({ player }) => player.pause());
      const now = leader.start + (leader.player.currentTime / leader.player.duration) * (leader.end - leader.start);
      const [first, last] = [Math.max(span[0], leader.start), span[1] > span[0] ? Math.min(span[1], leader.end) : leader.end];
      if (leader.player.ended || now >= last || now < first - DRIFT_SECONDS) return seek(first);
      for (const video of ready()) {
        const { player } = video;
        player.playbackRate = clamp(player.duration / (video.end - video.start), 0.1, 16);
        if (!player.seeking && Math.abs(player.currentTime - position(video, now)) > DRIFT_SECONDS) player.currentTime = position(video, now);
        if (now < video.start || player.ended) player.pause();
        else if (player.paused) player.play().catch(() => {});
      }
      setTime(now);
    }, 40);
    return () => clearInterval(timer);
  }, []);
  return { time, playing, setPlaying, seek };
}

function Workbench({ clip, step }) {
  const { summary } = state;
  const source = useVideo(clip, summary.version, "source=true&sound=true");
  const stored = useVideo(clip.stored ? clip : null, summary.version, "sound=true");
  const players = [useRef(), useRef()];
  const root = useRef();
  const [sound, setSound] = useState(summary.has_sound && clip.stored ? "stored" : "source");
  const [dragged, setDragged] = useState({});
  const whole = [clip.start, clip.end];
  const { trim = clip.edit.trim ?? whole, crop = clip.edit.crop } = dragged;
  const { time, playing, setPlaying, seek } = usePlayback([[players[0], whole], [players[1], clip.stored ?? whole]], trim);
  useEffect(() => root.current.focus(), []);

  const save = async (verb, edits) => (await edit(clip, verb, edits), setDragged({}));
  const canTrim = clip.end - clip.start > LEAST_SECONDS && !summary.has_fixed_length;
  const moved = (side, seconds) => trim.with(side, side ? clamp(seconds, trim[0] + LEAST_SECONDS + 0.01, clip.end) : clamp(seconds, clip.start, trim[1] - LEAST_SECONDS - 0.01));
  const trimTo = (side, seconds) => canTrim && save("Trimmed", { trim: moved(side, seconds) });
  const scrub = (seconds) => (setPlaying(false), seek(clamp(seconds, ...whole)));
  const frame = 1 / (clip.columns.source_fps ?? 25);
  const keys = {
    " ": () => setPlaying(!playing), ",": () => scrub(time - frame), ".": () => scrub(time + frame),
    i: () => trimTo(0, time), o: () => trimTo(1, time), d: () => drop(clip, true), r: () => drop(clip, false),
    e: () => root.current.querySelector("textarea").focus(), u: () => reverse("undos", "redos"), U: () => reverse("redos", "undos"),
    j: () => step(1), k: () => step(-1), ArrowRight: () => step(1), ArrowLeft: () => step(-1),
  };
  const onKeyDown = (event) => {
    const isOwn = event.target.matches("textarea, select, [type=number]") || (event.target !== root.current && /^(Arrow| $)/.test(event.key));
    if (isOwn || !keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  const pane = { crop, draw: (box) => setDragged(box ? { crop: box } : {}), finish: (box) => box && save("Cropped", { crop: box }) };
  const share = (seconds) => percent((seconds - clip.start) / (clip.end - clip.start));
  const slider = (label, value, more) => html`<input type="range" aria-label=${label} min=${clip.start} max=${clip.end} step="any" value=${value} ...${more} />`;
  return html`<div class="bench" ref=${root} tabindex="-1" autofocus onKeyDown=${onKeyDown}>
    <div class="panes">
      ${clip.stored && html`<${Pane} title="As stored" video=${stored} player=${players[1]} shown=${clip} muted=${sound !== "stored"} ...${pane} />`}
      <${Pane} title="Source" video=${source} player=${players[0]} shown=${SOURCE} muted=${sound !== "source"} ...${pane} />
    </div>
    <div class="row">
      <button onClick=${() => setPlaying(!playing)}>${playing ? "Pause" : "Play"}</button>
      <div class="timeline">
        <i style=${{ left: share(trim[0]), right: `calc(100% - ${share(trim[1])})` }} />
        ${slider("Position", time, { class: "position", onInput: ({ target }) => scrub(target.valueAsNumber) })}
        ${canTrim && ["Start", "End"].map((label, side) => slider(label, trim[side], {
          class: "handle",
          onInput: ({ target }) => (setDragged({ trim: moved(side, target.valueAsNumber) }), scrub(target.valueAsNumber)),
          onChange: ({ target }) => trimTo(side, target.valueAsNumber),
        }))}
      </div>
      <span class="time">${clock(time)}</span>
      <label>Sound <select value=${sound} onChange=${({ target }) => setSound(target.value)}>
        ${summary.has_sound && clip.stored && html`<option>stored</option>`}<option>source</option><option>off</option></select></label>
    </div>
    <div class="row">
      <b>Trim</b><span>${clock(trim[0])} – ${clock(trim[1])}</span>
      ${summary.has_fixed_length && html`<span class="quiet">These clips have one length, so a trimmed one would be dropped. Build with sampling.short=keep to trim.</span>`}
      ${clip.edit.trim && html`<button onClick=${() => save("Took back the trim of", { trim: null })}>Whole clip</button>`}
    </div>
    <div class="row">
      <b>Crop</b>
      ${EDGES.map((edge, side) => html`<label>${edge} <${Field} type="number" min="0" max="100" step="any" value=${Math.round((crop ?? WHOLE)[side] * 1000) / 10}
        onChange=${({ target }) => save("Cropped", { crop: (crop ?? WHOLE).with(side, clamp(target.valueAsNumber / 100 || 0)) })} /></label>`)}
      <span class="quiet">% of the source, or drag on a picture</span>
      ${clip.edit.crop && html`<button onClick=${() => save("Took back the crop of", { crop: null })}>Whole picture</button>`}
      ${clip.edit.crop && selectedCount() > 0 && html`<button onClick=${() => editSelected("Cropped", { edits: { crop } })}>Give it to ${count(selectedCount(), "selected clip")}</button>`}
    </div>
    <${CaptionBox} clip=${clip} leave=${() => root.current.focus()} />
    <dl class="columns">${Object.entries(clip.columns).map(([name, value]) => html`<div><dt>${name}</dt><dd dir="auto">${figure(value)}</dd></div>`)}</dl>
    <div class="row">
      <button onClick=${() => step(-1)}>‹ Previous</button><button onClick=${() => step(1)}>Next ›</button>
      <button onClick=${() => drop(clip, !clip.dropped)}>${clip.dropped ? "Restore" : "Drop"}</button>
      <span class="error" role="alert">${state.error || state.drafts[clip.key]?.error}</span><span class="quiet">${state.status}</span>
    </div>
  </div>`;
}

export function ClipDialog({ dialog, close }) {
  const clip = clipOf(dialog.key);
  const step = (by) => {
    const clips = state.page.clips.filter(({ editable }) => editable);
    const { key } = clips[clips.indexOf(clip) + by] ?? clip;
    if (!state.drafts[clip.key]?.error) saveDraft(clip.key);
    update({ dialog: { name: "clip", key }, focused: key });
  };
  const leave = () => {
    if (!state.drafts[dialog.key]?.error) saveDraft(dialog.key);
    close();
    if (document.activeElement.dataset.key !== dialog.key) document.querySelector(`#clips [data-key="${dialog.key}"]`)?.focus();
  };
  return html`<${Dialog} class="wide" title=${clip?.source ?? "This clip is no longer here"} close=${leave}>
    ${clip && html`<${Workbench} key=${clip.key} clip=${clip} step=${step} />`}
  <//>`;
}
