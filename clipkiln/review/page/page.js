// The page's layout and its keys.

import { Card, drop, moreLike, open } from "./card.js";
import { JobPanel, OpenDialog } from "./dialogs.js";
import { Facets, LimitBar, setLimit, valueText } from "./facets.js";
import { amountOf, clamp, count, Field, html } from "./parts.js";
import { render } from "./preact.js";
import {
  begin, clipOf, discardDraft, editSelected, PAGE_CLIPS, reset, reverse, run, saveDraft, saveFilter, selectedCount, show, startTyping, state, toggle, update,
} from "./store.js";

const VIEWS = { kept: "In the dataset", edited: "Edited", rejected: "Left out", duplicates: "Duplicates" };
const $ = (selector) => document.querySelector(selector);
const cards = () => [...document.querySelectorAll("#clips article")];
const views = () => Object.keys(VIEWS).filter((view) => view !== "duplicates" || state.summary.has_duplicates);
const openDialog = (name, more) => update({ dialog: { name, ...more }, error: "" });
const selectAll = (allSelected) => update({ allSelected, selected: {} });
const dropSelected = (drop) => editSelected(drop ? "Dropped" : "Restored", { edits: { drop } });
const apply = async () => update({ error: (await run({})).error ?? "" });
const focusGrid = () => (cards().find((card) => card.dataset.key === state.focused) ?? cards()[0])?.focus();
const showView = async (view) => (await show({ view, like: "", group: "" })) && focusGrid();

async function turn(pages, position = 0) {
  const offset = state.query.offset + pages * PAGE_CLIPS;
  if (offset >= 0 && offset < state.page.total && (await show({ offset }))) cards().at(position)?.focus();
}

function Header() {
  const { summary, query, job } = state;
  const running = job?.state === "running";
  return html`<header>
    <div class="title"><p class="brand">clipkiln review</p><h1><bdi>${summary.name}</bdi> <small>version ${summary.version}</small></h1></div>
    <nav aria-label="Which clips">${views().map((view) => html`<button aria-pressed=${view === query.view} onClick=${() => showView(view)}>
      ${VIEWS[view]} ${view in summary.counts && html`<b>${summary.counts[view].toLocaleString()}</b>`}</button>`)}</nav>
    <div class="row">
      <span>${amountOf(summary.keeps)}</span>
      <button title=${summary.filter} onClick=${() => openDialog("filter", { where: summary.filter })}>Filter${summary.filter && " ●"}</button>
      <button class=${summary.is_pending ? "primary" : ""} disabled=${running} onClick=${apply}>${summary.is_pending ? "Apply edits" : "Refresh"}</button>
      <button disabled=${running} onClick=${() => openDialog("export")}>Export</button>
    </div>
  </header>`;
}

function Toolbar() {
  const { summary, query, page } = state;
  const onSubmit = async (event) => {
    event.preventDefault();
    const { search, where } = event.currentTarget.elements;
    if (await show({ search: search.value, where: where.value })) cards()[0]?.focus();
  };
  const box = (name, label, more) => html`<label class="wide">${label} <${Field} name=${name} type="search" value=${query[name]} ...${more}
    onInput=${({ target }) => target.value || show({ [name]: "" })} /></label>`;
  const range = [Math.min(page.offset + 1, page.total), page.offset + page.clips.length, page.total].map((number) => number.toLocaleString());
  return html`<form id="query" class="row" autocomplete="off" onSubmit=${onSubmit}>
    ${box("search", "Search", { placeholder: query.meaning ? "what a clip shows" : "words in a caption or file name" })}
    ${summary.has_embeddings && html`<label><input type="checkbox" checked=${query.meaning} onChange=${({ target }) => show({ meaning: target.checked, like: "" })} /> by meaning</label>`}
    ${box("where", "Where", { class: "code", placeholder: "frames >= 49 and source like 'beach%'", spellcheck: false })}
    ${query.like && html`<button type="button" class="primary" onClick=${() => show({ like: "" })}>Like the first clip ×</button>`}
    <label>Sort <select value=${query.sort} onChange=${({ target }) => show({ sort: target.value, like: "" })}>${summary.sorts.map((name) => html`<option>${name}</option>`)}</select></label>
    <select aria-label="Order" value=${query.descending} onChange=${({ target }) => show({ descending: target.value === "true" })}>
      <option value="false">low to high</option><option value="true">high to low</option></select>
    <button hidden />
    <div class="pager">
      <button type="button" aria-label="Previous page" disabled=${!page.offset} onClick=${() => turn(-1)}>‹</button>
      <span>${range[0]}–${range[1]} of ${range[2]}</span>
      <button type="button" aria-label="Next page" disabled=${page.offset + PAGE_CLIPS >= page.total} onClick=${() => turn(1)}>›</button>
    </div>
    ${state.error && html`<p class="error" role="alert">${state.error}</p>`}
    ${Object.values(state.drafts).filter(({ key }) => !state.sending[key] && ![state.editing, state.dialog?.key].includes(key)).map(Draft)}
  </form>`;
}

function Draft({ key, source, text, error, now }) {
  return html`<div class="draft row" role="alert">
    <p>${error ?? html`A caption for <bdi>${source}</bdi> is not saved yet.`} Yours: <q dir="auto">${text}</q>${now && html` Now: <q dir="auto">${now}</q>`}</p>
    <button type="button" onClick=${() => saveDraft(key, Boolean(error))}>Save mine</button>
    <button type="button" onClick=${() => discardDraft(key)}>Discard</button>
  </div>`;
}

function Grid() {
  const { clips } = state.page;
  const heading = ({ id, column, value, count: size }) => html`<h3 key=${id} class="group">${column
    ? html`<bdi>${column} ${valueText(value)}</bdi> <button class="link" onClick=${() => setLimit({ column, values: [value], exclude: false }, { group: "" })}>Show ${count(size, "clip")}</button>`
    : `${count(size, "clip")} alike`}</h3>`;
  return html`<div id="clips" class="grid">${clips.flatMap((clip, position) => [
    ...(clip.group && clip.group.id !== clips[position - 1]?.group.id ? [heading(clip.group)] : []),
    html`<${Card} key=${clip.key} clip=${clip} />`,
  ])}</div>${!clips.length && html`<p class="empty">No clips here.</p>`}`;
}

function DuplicatesBar() {
  const { duplicates, has_embeddings } = state.summary;
  const kinds = { "": "all clips", exact: "one of identical files", similar: "one of those that look the same", semantic: "one of those that mean the same" };
  const onSubmit = async (event) => {
    event.preventDefault();
    const { error = "" } = await saveFilter({ duplicates: event.currentTarget.elements.keep.value || null }, { duplicates });
    update({ error });
  };
  return html`<form class="limit row" onSubmit=${onSubmit}>
    <label>The dataset keeps <select name="keep">${Object.entries(kinds).map(([kind, label]) => html`<option value=${kind}
      defaultSelected=${kind === duplicates} disabled=${kind === "semantic" && !has_embeddings}>${label}</option>`)}</select></label>
    <button class="primary">Save and apply</button>
  </form>`;
}

function Footer() {
  const selected = selectedCount();
  const button = (label, action, more) => html`<button onClick=${action} ...${more}>${label}</button>`;
  return html`<footer><${JobPanel} /><div class="row">
    ${selected > 0 && html`<b>${count(selected, "clip")} selected</b>`}
    ${!state.allSelected && button(`Select all ${state.page.matches.toLocaleString()}`, () => selectAll(true))}
    ${selected > 0 && [button("Select none", () => selectAll(false)), button("Drop", () => dropSelected(true)), button("Restore", () => dropSelected(false)),
      button("Take back edits", () => editSelected("Took back the edits of", { edits: { drop: false, trim: null, caption: null, crop: null } }))]}
    ${button("Captions…", () => openDialog("captions"))}
    <span class="status" role="status" title="Edits are saved to ${state.summary.file}">${state.status}</span>
    ${button("Undo", () => reverse("undos", "redos"), { disabled: !state.undos.length, title: state.undos.at(-1)?.label })}
    ${button("Redo", () => reverse("redos", "undos"), { disabled: !state.redos.length, title: state.redos.at(-1)?.label })}
    ${button(html`Keys <kbd>?</kbd>`, () => openDialog("keys"))}
  </div></footer>`;
}

function Page() {
  if (!state.page) return html`<p class="empty">${state.error ? html`${state.error} <button onClick=${reset}>Start over</button>` : "Loading…"}</p>`;
  document.title = `${state.summary.name} · clipkiln review`;
  const aspects = state.page.clips.map((clip) => clip.aspect).sort((a, b) => a - b);
  return html`<${Header} /><${Toolbar} />
    <div class="body" aria-busy=${state.busy} style=${{ "--aspect": clamp(aspects[aspects.length >> 1] ?? 2, 0.75, 2) }}>
      <${Facets} /><main>${state.query.view === "duplicates" && html`<${DuplicatesBar} />`}<${LimitBar} /><${Grid} /></main>
    </div>
    <${Footer} /><${OpenDialog} />`;
}

function move(card, step, rows) {
  const all = cards();
  const position = all.indexOf(card);
  if (position < 0) return focusGrid();
  const beyond = step > 0 ? all.slice(position + 1) : all.slice(0, position).reverse();
  const row = beyond.filter((other) => other.offsetTop === beyond.find(({ offsetTop }) => offsetTop !== card.offsetTop)?.offsetTop);
  const distance = (other) => Math.abs(other.offsetLeft - card.offsetLeft);
  const next = rows ? row.sort((a, b) => distance(a) - distance(b))[0] : beyond[0];
  if (!next) return turn(step, step > 0 ? 0 : -1);
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

addEventListener("keydown", (event) => {
  if (!state.page || state.dialog || event.defaultPrevented || event.altKey) return;
  if (event.target.matches("input, select, textarea")) return event.key === "Escape" && (event.preventDefault(), focusGrid());
  const card = event.target.closest("article");
  const clip = card && (state.page.clips.find(({ key }) => key === card.dataset.key) ?? clipOf(card.dataset.key));
  const actions = {
    ArrowLeft: () => move(card, -1), ArrowRight: () => move(card, 1), k: () => move(card, -1), j: () => move(card, 1),
    ArrowUp: () => move(card, -1, true), ArrowDown: () => move(card, 1, true), "[": () => turn(-1), "]": () => turn(1),
    "/": () => $("[name=search]").focus(), w: () => $("[name=where]").focus(), l: () => $("aside :is(input, button)")?.focus(), g: focusGrid,
    a: () => selectAll(true), Escape: () => selectAll(false), f: () => openDialog("captions"), "?": () => openDialog("keys"),
    u: () => reverse("undos", "redos"), U: () => reverse("redos", "undos"), A: apply, E: () => openDialog("export"),
    ...Object.fromEntries(views().map((view, position) => [position + 1, () => showView(view)])),
    ...(clip && {
      d: () => drop(clip, true), r: () => drop(clip, false), e: () => startTyping(clip), Enter: () => startTyping(clip),
      " ": () => open(clip), x: () => toggle(clip), X: () => toggle(clip, true), m: () => moreLike(clip),
    }),
    ...(selectedCount() && { d: () => dropSelected(true), r: () => dropSelected(false) }),
  };
  const action = event.ctrlKey || event.metaKey ? event.key.toLowerCase() === "z" && actions[event.shiftKey ? "U" : "u"] : actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

if ((await begin(() => render(html`<${Page} />`, document.body))) && !state.editing) focusGrid();
