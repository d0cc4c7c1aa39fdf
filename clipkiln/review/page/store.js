// The page's state, and everything that changes it.

import { ask } from "./api.js";
import { count } from "./parts.js";

export const PAGE_CLIPS = 48;
const START = { view: "kept", search: "", meaning: false, like: "", where: "", limits: [], group: "", sort: "source", descending: false, offset: 0 };
const REMEMBERED = { focused: "", editing: "", drafts: {}, selected: {}, undos: [], redos: [] };

function placeInAddress() {
  try {
    return { ...START, ...JSON.parse(decodeURIComponent(location.hash.slice(1))) };
  } catch {
    return START;
  }
}

/** The address holds the query, and the tab's storage what is REMEMBERED, so a reload loses neither. */
export const state = {
  ...REMEMBERED, ...JSON.parse(sessionStorage.getItem("review")),
  query: placeInAddress(), page: null, summary: null, job: null,
  allSelected: false, dialog: null, busy: false, error: "", status: "", sending: {},
};
let redraw, loading;
let saving = Promise.resolve();

export function update(changes) {
  Object.assign(state, changes);
  redraw();
  sessionStorage.setItem("review", JSON.stringify(Object.fromEntries(Object.keys(REMEMBERED).map((name) => [name, state[name]]))));
}

export function begin(draw) {
  redraw = draw;
  addEventListener("hashchange", () => show(placeInAddress()));
  addEventListener("focus", () => state.page && inTurn(refreshCards));
  addEventListener("beforeunload", (event) => Object.keys(state.drafts).length && event.preventDefault());
  return load();
}

/** Shows the clips of a changed query, and tells whether that worked. */
export function show(changes) {
  saveDraft(state.editing);
  return load({ offset: 0, ...changes });
}

/** Without `changes`, it shows the same place anew, and any typing goes on. */
async function load(changes = {}) {
  const query = { ...state.query, ...changes };
  const narrows = ["view", "search", "meaning", "where", "limits"].some((name) => query[name] !== state.query[name]);
  loading?.abort();
  const { signal } = (loading = new AbortController());
  update({ query, busy: true, ...(narrows && { allSelected: false, selected: {} }) });
  try {
    await saving;
    const page = await ask("clips", { ...query, limit: PAGE_CLIPS }, { signal });
    const changed = Object.entries({ ...query, offset: page.offset }).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(START[name]));
    history.replaceState(null, "", `#${changed.length ? encodeURIComponent(JSON.stringify(Object.fromEntries(changed))) : ""}`);
    update({ page, summary: page.summary, query: { ...query, offset: page.offset }, busy: false, error: "" });
    if ("offset" in changes) scrollTo(0, 0);
    if (page.summary.job?.state === "running" && !state.job) follow(page.summary.job);
    return true;
  } catch (error) {
    if (!signal.aborted) update({ error: error.message, busy: false });
    return false;
  }
}

export const reset = () => show(START);
export const shownClips = () => [...state.page.clips, ...state.page.borders.flatMap(({ below, above }) => [...below, ...above])];
export const clipOf = (key) => shownClips().find((clip) => clip.key === key);
export const asSeen = (clip) => ({ key: clip.key, span: [clip.start, clip.end], seen: clip.edit });

/** Brings the cards up to date where they are, so that an edited clip does not jump away. */
async function refreshCards() {
  try {
    const { page } = state;
    const { clips, summary, would_keep } = await ask("cards", { keys: shownClips().map((clip) => clip.key), condition: page.condition });
    page.would_keep = would_keep;
    if (summary.version !== state.summary.version) return void load();
    const fresh = new Map(clips.map((clip) => [clip.key, clip]));
    for (const clip of shownClips()) Object.assign(clip, fresh.get(clip.key));
    for (const clip of clips) if (state.selected[clip.key]) state.selected[clip.key] = asSeen(clip);
    update({ summary });
  } catch (error) {
    update({ error: state.error || error.message });
  }
}

/** Edits are sent one after another, so that they reach the file in the order of the keys. */
function inTurn(work) {
  const done = saving.then(work);
  saving = done.catch(() => {});
  return done;
}

/** Sends an edit, and gives the server's answer, or else an `error`. */
async function send(path, body) {
  try {
    const answer = await ask(path, body);
    update({ error: "" });
    return answer;
  } catch (error) {
    return { refused: Boolean(error.status), error: `${error.status ? "Not saved." : "It may not be saved."} ${error.message}` };
  } finally {
    await refreshCards();
  }
}

function noteDone(verb, { changed, undo, error }) {
  if (error || !changed) return update(error ? { error } : { status: "Nothing changed." });
  const label = `${verb} ${count(changed, "clip")}`;
  update({ status: `${label}.`, undos: [...state.undos.slice(-199), { label, undo }], redos: [] });
}

export function edit(clip, verb, edits) {
  if (!clip?.editable) return;
  return inTurn(async () => noteDone(verb, await send(`clips/${clip.key}/edit`, { ...asSeen(clip), ...edits })));
}

export const selectedCount = () => (state.allSelected ? state.page.matches : Object.keys(state.selected).length);

/** Names the selected clips for a request. Without any, it names all that match. */
export function scope() {
  const clips = !state.allSelected && selectedCount() ? Object.values(state.selected) : null;
  return { clips, query: state.query, revision: state.summary.revision };
}

export function editSelected(verb, change) {
  const chosen = scope();
  return inTurn(async () => {
    const clips = chosen.clips?.map((clip) => state.selected[clip.key] ?? clip);
    const answer = await send("edits", { ...chosen, clips, revision: state.summary.revision, ...change });
    if (clips) await refreshSelected();
    noteDone(verb, answer);
    return !answer.error;
  });
}

async function refreshSelected() {
  const { clips = [] } = await ask("cards", { keys: Object.keys(state.selected) }).catch(() => ({}));
  for (const clip of clips) if (state.selected[clip.key]) state.selected[clip.key] = asSeen(clip);
}

/** Selects a clip or lets it go. With `extend`, so it does with all since the last one. */
export function toggle(clip, extend) {
  const clips = state.page.clips;
  const selected = state.allSelected ? Object.fromEntries(clips.filter((c) => c.editable).map((c) => [c.key, asSeen(c)])) : { ...state.selected };
  const [from, to] = [clips.findIndex(({ key }) => key === state.lastToggled), clips.indexOf(clip)].sort((a, b) => a - b);
  const adds = !selected[clip.key];
  for (const each of extend && from >= 0 ? clips.slice(from, to + 1) : [clip]) {
    if (adds && each.editable) selected[each.key] = asSeen(each);
    else delete selected[each.key];
  }
  update({ selected, allSelected: false, lastToggled: clip.key });
}

/** Takes the newest action from the stack `from`, reverses it, and puts that on the stack `to`. */
export function reverse(from, to) {
  return inTurn(async () => {
    const action = state[from].at(-1);
    if (!action) return;
    const { error, undo, refused } = action.undo ? await send(`undo/${action.undo}`, {}) : await startJob(action.jobs[0]);
    const jobs = action.jobs?.toReversed();
    if (error) return update({ error, ...(refused && { [from]: state[from].slice(0, -1) }) });
    const reversed = undo || jobs ? [{ label: action.label, undo, jobs }] : [];
    await refreshSelected();
    update({ [from]: state[from].slice(0, -1), [to]: [...state[to], ...reversed], status: `${from === "undos" ? "Undone" : "Done again"}: ${action.label}.` });
  });
}

export function startTyping(clip) {
  if (clip.editable) update({ editing: clip.key });
}

/** A draft is a typed caption. It is kept until the server has saved it, or it is discarded. */
export function type(clip, text) {
  const draft = state.drafts[clip.key] ?? { ...asSeen(clip), source: clip.source, before: clip.caption };
  update({ drafts: { ...state.drafts, [clip.key]: { ...draft, text } } });
}

export function discardDraft(key) {
  const { [key]: _, ...drafts } = state.drafts;
  update({ drafts, editing: state.editing === key ? "" : state.editing });
}

/** With `overwrite`, the draft replaces a caption that someone else has changed meanwhile. */
export function saveDraft(key, overwrite = false) {
  const draft = state.drafts[key];
  if (!key || state.sending[key]) return;
  if (!draft || (draft.text === draft.before && !overwrite)) return discardDraft(key);
  update({ editing: state.editing === key ? "" : state.editing, sending: { ...state.sending, [key]: true } });
  inTurn(async () => {
    const answer = await send(`clips/${key}/edit`, { span: draft.span, seen: overwrite ? null : draft.seen, caption: draft.text });
    const now = answer.error && (await ask("cards", { keys: [key] }).catch(() => null))?.clips[0]?.caption;
    delete state.sending[key];
    if (answer.error) return update({ drafts: { ...state.drafts, [key]: { ...draft, error: answer.error, now } } });
    if (state.drafts[key]?.text === draft.text) discardDraft(key);
    noteDone("Changed the caption of", answer);
  });
}

/** Starts a refresh or an export, and gives an `error` if it is refused. */
export async function startJob(body) {
  try {
    follow(await ask("job", body));
    return {};
  } catch (error) {
    return { error: error.message };
  }
}

/** Starts a job once the edits that are on their way are saved. */
export function run(body) {
  saveDraft(state.editing);
  return inTurn(() => startJob(body));
}

/** Stores new filter settings with the dataset. The job `back` would undo that. */
export async function saveFilter(job, back) {
  const answer = await run(job);
  if (!answer.error) update({ undos: [...state.undos, { label: "Changed the filter", jobs: [back, job] }], redos: [] });
  return answer;
}

async function follow(job) {
  for (update({ job }); job.state === "running"; update({ job })) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    job = await ask("job").catch((error) => ({ ...job, state: "failed", log: error.message }));
  }
  await load();
}
