// One clip in the grid.

import { Box, clamp, clock, figure, html, percent, useAnswer, useVideo, withinPart } from "./parts.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./preact-hooks.js";
import { discardDraft, edit, saveDraft, show, startTyping, state, toggle, type, update } from "./store.js";

export const drop = (clip, drop) => edit(clip, drop ? "Dropped" : "Restored", { drop });
export const open = (clip) => clip.editable && update({ dialog: { name: "clip", key: clip.key } });
export const moreLike = (clip) => state.summary.has_embeddings && show({ like: clip.key, group: "", view: "kept" });

function badges(clip) {
  const { trim, caption, crop } = clip.edit;
  const byEdit = clip.reason === "edit";
  const listed = [
    clip.dropped ? ["dropped", "bad"] : byEdit && ["restored"],
    clip.reason && !byEdit && [clip.reason, "bad"],
    trim && !clip.dropped && ["trimmed"], crop && ["cropped"], caption !== null && ["recaptioned"],
  ];
  return listed.filter(Boolean).map(([text, kind = ""]) => html`<span class="badge ${kind}">${text}</span>`);
}

/** The caption's text box. Leaving it saves, and only Escape throws the text away. */
export function CaptionBox({ clip, leave }) {
  const onKeyDown = (event) => {
    if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
    event.preventDefault();
    (event.key === "Escape" ? discardDraft : saveDraft)(clip.key);
    leave();
  };
  const onBlur = () => document.hasFocus() && !state.drafts[clip.key]?.error && queueMicrotask(() => saveDraft(clip.key));
  return html`<div class="editor">
    <textarea rows="3" dir="auto" aria-label="Caption" value=${state.drafts[clip.key]?.text ?? clip.caption}
      onInput=${(event) => type(clip, event.target.value)} onKeyDown=${onKeyDown} onBlur=${onBlur} />
    <p><kbd>enter</kbd> saves, <kbd>esc</kbd> cancels. Empty takes your edit back.</p>
  </div>`;
}

function Segments({ segments, clip }) {
  const end = Math.max(clip.columns.source_duration ?? 0, ...segments.map((segment) => segment.end));
  return html`<ol class="segments">${segments.map((segment) => html`<li>
    <i style=${{ left: percent(segment.start / end), width: percent((segment.end - segment.start) / end) }} />
    <bdi>${segment.label}</bdi><span>${clock(segment.start)} – ${clock(segment.end)}</span>
  </li>`)}</ol>`;
}

export function Card({ clip, marked = state.query.sort }) {
  const article = useRef();
  const player = useRef();
  const [visible, setVisible] = useState(false);
  const wasSeen = (useRef(false).current ||= visible);
  const video = useVideo(wasSeen ? clip : null, state.summary.version);
  const lacksSpan = clip.end === clip.start;
  const hasDetails = wasSeen && clip.editable && (state.summary.has_segments || (lacksSpan && clip.reason));
  const details = useAnswer(hasDetails && `clips/${clip.key}/details`).value ?? {};
  const typing = state.editing === clip.key && !state.dialog && state.page.clips.includes(clip);
  useEffect(() => {
    const watcher = new IntersectionObserver((entries) => setVisible(entries.at(-1).isIntersecting), { rootMargin: "200px" });
    watcher.observe(article.current);
    return () => watcher.disconnect();
  }, []);
  const plays = visible && video.url && !state.dialog;
  useEffect(() => {
    if (plays) player.current.play().catch(() => {}); // a pause may overtake it
    else player.current.pause();
  }, [plays]);
  useLayoutEffect(() => {
    const box = typing && article.current.querySelector("textarea");
    if (box) box.focus(), box.setSelectionRange(box.value.length, box.value.length);
  }, [typing]);

  const [start, end] = lacksSpan ? [details.start, details.end] : (clip.edit.trim ?? [clip.start, clip.end]);
  const selected = clip.editable && (state.allSelected || clip.key in state.selected);
  const numbers = [...new Set([...clip.scores, marked])].filter((name) => name in clip.columns);
  const showsVideo = clip.editable && !(video.error && details.segments?.length);
  return html`<article ref=${article} tabindex="0" data-key=${clip.key} class="${clip.dropped ? "dropped" : ""} ${selected ? "selected" : ""}"
      onFocus=${() => state.focused === clip.key || queueMicrotask(() => update({ focused: clip.key }))}>
    <div class="screen ${showsVideo ? "" : "blank"}" onClick=${(event) => (event.shiftKey || event.ctrlKey || event.metaKey ? toggle(clip, event.shiftKey) : open(clip))}>
      <div class="picture" style=${{ "--own": clamp(clip.aspect, 0.1, 10) }}>
        <video ref=${player} src=${video.url} muted loop playsinline />
        ${clip.edit.crop && html`<${Box} edges=${withinPart(clip.edit.crop, clip)} />`}
      </div>
      <p class="absent">${showsVideo && video.error}</p>
      <div class="badges">${badges(clip)}</div>
      ${clip.editable && html`<div class="controls" onClick=${(event) => event.stopPropagation()}>
        <input type="checkbox" tabindex="-1" aria-label="Select" checked=${selected} onClick=${(event) => (toggle(clip, event.shiftKey), article.current.focus())} />
        <div class="actions">
          ${state.summary.has_embeddings && html`<button tabindex="-1" onClick=${() => moreLike(clip)}>More like this</button>`}
          <button tabindex="-1" onClick=${() => drop(clip, !clip.dropped)}>${clip.dropped ? "Restore" : "Drop"}</button>
        </div>
      </div>`}
    </div>
    ${typing
      ? html`<${CaptionBox} clip=${clip} leave=${() => article.current.focus()} />`
      : clip.editable && html`<p class="caption ${clip.edit.caption === null ? "" : "own"}" dir="auto" title=${clip.caption} onClick=${() => startTyping(clip)}
          data-empty=${clip.awaits_captioner ? "The captioner's, once edits are applied" : "No caption"}>${clip.caption}</p>`}
    ${clip.labels.length > 0 && html`<p class="labels">${clip.labels.map((label) => html`<bdi>${label}</bdi>`)}</p>`}
    ${details.segments?.length > 0 && html`<${Segments} segments=${details.segments} clip=${clip} />`}
    ${clip.reason && clip.reason !== "edit" && html`<p class="reason">${clip.message}</p>`}
    <p class="origin"><span class="source" title=${clip.source}><bdi>${clip.source}</bdi></span>
      ${(start ?? end ?? null) !== null && html`<span class="span">${clock(start ?? 0)} – ${end ? clock(end) : "end"}</span>`}</p>
    <ul class="scores">${numbers.map((name) => html`<li class=${name === marked ? "marked" : ""}><span>${name}</span> <b>${figure(clip.columns[name])}</b></li>`)}</ul>
  </article>`;
}
