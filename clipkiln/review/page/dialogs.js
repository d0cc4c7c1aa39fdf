// The dialogs for captions, the dataset's filter, exports and the keys, and a job's progress.

import { ask } from "./api.js";
import { ClipDialog } from "./clip.js";
import { amountOf, count, Dialog, html, useAnswer } from "./parts.js";
import { useState } from "./preact-hooks.js";
import { editSelected, run, saveFilter, scope, selectedCount, show, state, update } from "./store.js";

const MODES = { replace: "Find and replace", prepend: "Add before", append: "Add after", set: "Replace whole captions" };
const KEYS = {
  "In the grid": [
    ["← → ↑ ↓ j k", "move"], ["[ ]", "turn the page"], ["d r", "drop, restore"], ["e enter", "edit the caption"],
    ["space", "open the clip"], ["x X", "select, select up to here"], ["a esc", "select all that match, or none"],
    ["f", "change many captions"], ["m", "more like this"], ["u U", "undo, redo"], ["/ w l g", "search, where, limits, grid"],
    ["1 2 3 4", "the tabs"], ["A E", "apply, export"],
  ],
  "In an open clip": [
    ["space", "play, pause"], [", .", "one frame back, on"], ["i o", "trim to start here, to end here"],
    ["← → j k", "previous, next clip"], ["d r e u U", "as in the grid"], ["tab", "the crop's edges, and all else"],
  ],
};

/** Marks what differs between two texts, from the first to the last difference. */
function difference(before, after) {
  const [old, now] = [[...before], [...after]];
  let [start, end] = [0, 0];
  const shorter = Math.min(old.length, now.length);
  while (start < shorter && old[start] === now[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === now.at(-1 - end)) end++;
  const middle = (letters) => letters.slice(start, letters.length - end).join("");
  return html`${old.slice(0, start).join("")}<del>${middle(old)}</del><ins>${middle(now)}</ins>${old.slice(old.length - end).join("")}`;
}

function Captions({ close }) {
  const [rewording, set] = useState({ mode: "replace", find: "", text: "", match_case: false, whole_words: false });
  const { value, error, stale } = useAnswer("edits/preview", { ...scope(), rewording }, 150);
  const input = (name, label) => html`<label class="wide">${label} <input type="text" dir="auto" autofocus=${name === "find"} value=${rewording[name]}
    onInput=${({ target }) => set((old) => ({ ...old, [name]: target.value }))} /></label>`;
  const check = (name, label) => html`<label><input type="checkbox" checked=${rewording[name]} onChange=${({ target }) => set({ ...rewording, [name]: target.checked })} /> ${label}</label>`;
  const onSubmit = async (event) => {
    event.preventDefault();
    if (await editSelected("Changed the caption of", { rewording, revision: value.revision })) close();
  };
  const finds = rewording.mode === "replace";
  return html`<${Dialog} title="Captions of ${count(selectedCount() || state.page.matches, selectedCount() ? "selected clip" : "matching clip")}" close=${close}>
    <form onSubmit=${onSubmit}>
      <div class="row">
        <select aria-label="Change" value=${rewording.mode} onChange=${({ target }) => set({ ...rewording, mode: target.value })}>
          ${Object.entries(MODES).map(([mode, label]) => html`<option value=${mode}>${label}</option>`)}</select>
        ${finds && [check("match_case", "Match case"), check("whole_words", "Whole words")]}
      </div>
      <div class="row">${finds && input("find", "Find")}${input("text", finds ? "Replace with" : "Text")}</div>
      <ul class="preview">${value?.captions.map((row) => html`<li><bdi class="quiet">${row.source}</bdi><p dir="auto">${difference(row.old, row.new)}</p></li>`)}</ul>
      <div class="row"><button class="primary" disabled=${stale || !value?.changed}>Change ${count(value?.changed ?? 0, "caption")}</button>
        <span class="error" role="alert">${error || state.error}</span></div>
    </form>
  <//>`;
}

function Filter({ dialog, close }) {
  const [where, setWhere] = useState(dialog.where);
  const [stored] = useState(state.summary.filter);
  const [refusal, setRefusal] = useState("");
  const { value, error, stale } = useAnswer("filter/preview", { where }, 150);
  const onSubmit = async (event) => {
    event.preventDefault();
    const { error } = await saveFilter({ where, seen_where: stored }, { where: stored, seen_where: where });
    if (error) return setRefusal(error);
    close();
    show({ limits: [], where: "" });
  };
  return html`<${Dialog} title="The dataset's filter" close=${close}><form onSubmit=${onSubmit}>
    <p class="quiet">Every build keeps only the clips that meet this condition, new ones too. Empty it to keep all.</p>
    <textarea class="code" aria-label="Condition" spellcheck=${false} value=${where} onInput=${({ target }) => setWhere(target.value)}
      onKeyDown=${(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onSubmit(event)} />
    <div class="row"><button class="primary" disabled=${stale || !value?.clips}>Save and apply</button>
      ${value && html`<span>It keeps <b>${amountOf(value)}</b>.</span>`}<span class="error" role="alert">${error || refusal}</span></div>
  </form><//>`;
}

function Export({ close }) {
  const { name, formats, home } = state.summary;
  const [target, setTarget] = useState(JSON.parse(sessionStorage.getItem("export")) ?? { format: "folder" });
  const [refusal, setRefusal] = useState("");
  const { format, folder = `${name}-${format}` } = target;
  const onSubmit = async (event) => {
    event.preventDefault();
    sessionStorage.setItem("export", JSON.stringify(target));
    const { error } = await run({ export: { format, folder } });
    error ? setRefusal(error) : close();
  };
  return html`<${Dialog} title="Export" close=${close}><form onSubmit=${onSubmit}>
    <p class="quiet">Edits are applied first. The folder goes into <bdi>${home}</bdi>. It must be new, or an export that this page made before.</p>
    <div class="row">
      <label>Format <select value=${format} onChange=${(event) => setTarget({ ...target, format: event.target.value })}>${formats.map((each) => html`<option>${each}</option>`)}</select></label>
      <label class="wide">Folder <input type="text" value=${folder} onInput=${(event) => setTarget({ ...target, folder: event.target.value })} /></label>
    </div>
    <div class="row"><button class="primary">Export</button><span class="error" role="alert">${refusal}</span></div>
  </form><//>`;
}

function Keys({ close }) {
  return html`<${Dialog} title="Keys" close=${close}><div class="help">${Object.entries(KEYS).map(([title, rows]) => html`<div><h3>${title}</h3>
    ${rows.map(([keys, action]) => html`<p><span>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</span>${action}</p>`)}</div>`)}</div><//>`;
}

export function OpenDialog() {
  const { dialog } = state;
  const View = { clip: ClipDialog, captions: Captions, filter: Filter, export: Export, keys: Keys }[dialog?.name];
  return View && html`<${View} dialog=${dialog} close=${() => update({ dialog: null })} />`;
}

export function JobPanel() {
  const { job } = state;
  if (!job) return;
  const running = job.state === "running";
  return html`<section class="job ${job.state}" aria-label="Job">
    <div class="row"><b>${job.title}: ${job.state}</b>
      ${running && html`${job.share === null ? html`<progress key="open" />` : html`<progress value=${job.share} />`}<span class="quiet">${job.step}</span>`}
      <button onClick=${() => (running ? ask("job", undefined, { method: "DELETE" }) : update({ job: null }))}>${running ? "Stop" : "Dismiss"}</button>
    </div>
    ${job.log && html`<pre tabindex="0">${job.log}</pre>`}
  </section>`;
}
