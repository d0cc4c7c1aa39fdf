// The page: asks for a screenful of clips, sends edits, and listens to the keyboard.

import { request } from "./api.js";
import { Card } from "./card.js";

const PAGE_CLIPS = 48;
const $ = (selector) => document.querySelector(selector);
const form = $("#query");
const tabs = document.querySelectorAll("nav button");
let view = "kept";
let offset = 0;
let total = 0;
let cards = [];
let loading;
let saving = Promise.resolve();

function report(error) {
  $("#error").hidden = !error;
  $("#error").textContent = error?.message ?? "";
}

function showSummary(summary) {
  document.title = `${summary.name} · clipkiln review`;
  $("#name").textContent = summary.name;
  $("#version").textContent = `version ${summary.version}`;
  $("#command").textContent = summary.command;
  $("#meaning").hidden = !summary.has_embeddings;
  form.search.placeholder = summary.has_embeddings && form.meaning.checked ? "what a clip shows" : "words in a caption or file name";
  $("#saved").textContent = summary.counts.edited ? "Edits are saved. Apply them with" : "Apply edits with";
  for (const tab of tabs) {
    tab.querySelector("b").textContent = summary.counts[tab.dataset.view].toLocaleString();
    tab.setAttribute("aria-pressed", tab.dataset.view === view);
  }
  const listed = [...form.sort.options].map((option) => option.value);
  for (const name of summary.sorts) if (!listed.includes(name)) form.sort.add(new Option(name));
  form.where.title = `Columns: ${summary.columns.join(", ")}`;
}

/** Shows the clips from number `first` on, and tells whether that worked. */
async function load(first) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  $("main").ariaBusy = true;
  const query = new URLSearchParams({ ...Object.fromEntries(new FormData(form)), view, offset: first, limit: PAGE_CLIPS });
  try {
    await saving;
    const page = await (await request(`clips?${query}`, { signal })).json();
    [offset, total] = [page.offset, page.total];
    showSummary(page.summary);
    cards.forEach((card) => card.remove());
    cards = page.clips.map((clip) => new Card(clip, form.sort.value, save));
    const aspects = page.clips.map((clip) => clip.aspect).sort((a, b) => a - b);
    $("#clips").style.setProperty("--aspect", Math.min(Math.max(aspects[aspects.length >> 1], 0.75), 2));
    $("#clips").append(...cards.map((card) => card.element));
    $("#empty").hidden = total > 0;
    const range = [Math.min(offset + 1, total), offset + cards.length, total].map((n) => n.toLocaleString());
    $("#range").textContent = `${range[0]}–${range[1]} of ${range[2]}`;
    $("#previous").disabled = offset === 0;
    $("#next").disabled = offset + PAGE_CLIPS >= total;
    scrollTo(0, 0);
    report(null);
    return true;
  } catch (error) {
    if (!signal.aborted) report(error);
    return false;
  } finally {
    if (!signal.aborted) $("main").ariaBusy = false;
  }
}

/** Edits are sent one after another, so that they reach the file in the order of the keys. */
function save(card, change) {
  return (saving = saving.then(async () => {
    try {
      const body = { ...change, span: [card.clip.start, card.clip.end], shown: cards.map(({ clip }) => clip.key) };
      const { edits, summary } = await (await request(`clips/${card.clip.key}/edit`, { body })).json();
      // An edit is anchored on time, so it may apply to other clips on the page too.
      for (const one of cards) one.show(edits[one.clip.key] ?? one.edit);
      showSummary(summary);
      report(null);
      return true;
    } catch (error) {
      report(new Error(`Not saved. ${error.message}`));
      return false;
    }
  }));
}

async function turnTo(first, position = 0) {
  if (first >= 0 && first < Math.max(total, 1) && (await load(first))) cards.at(position)?.element.focus();
}

function moveTo(position) {
  if (position < 0) turnTo(offset - PAGE_CLIPS, -1);
  else if (position >= cards.length) turnTo(offset + PAGE_CLIPS);
  else {
    cards[position].element.focus({ preventScroll: true });
    cards[position].element.scrollIntoView({ block: "nearest" });
  }
}

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if ($("#large").open) {
    if (event.key !== " ") return;
    event.preventDefault();
    return $("#large").close();
  }
  if (event.target.matches("input, select, textarea")) return;
  const position = cards.findIndex((card) => card.element.contains(event.target));
  const card = cards[position];
  const across = getComputedStyle($("#clips")).gridTemplateColumns.split(" ").length;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, k: -1, j: 1 };
  const onCard = card && {
    d: () => card.drop(true),
    r: () => card.drop(false),
    e: () => card.startEditing(),
    Enter: () => card.startEditing(),
    " ": () => card.enlarge(),
  };
  const actions = { "/": () => form.search.focus(), "[": $("#previous").onclick, "]": $("#next").onclick, ...onCard };
  const action = event.key in steps ? () => moveTo(card ? position + steps[event.key] : 0) : actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};

for (const tab of tabs) {
  tab.onclick = () => {
    view = tab.dataset.view;
    turnTo(0);
  };
}
form.onsubmit = (event) => {
  event.preventDefault();
  turnTo(0);
};
for (const choice of [form.meaning, form.sort, form.descending]) choice.onchange = () => turnTo(0);
for (const box of [form.search, form.where]) box.oninput = () => box.value || load(0);
$("#previous").onclick = () => turnTo(offset - PAGE_CLIPS);
$("#next").onclick = () => turnTo(offset + PAGE_CLIPS);
$("#copy").onclick = () => navigator.clipboard.writeText($("#command").textContent);
$("#large").onclick = (event) => event.target === $("#large") && $("#large").close();
$("#large").onclose = () => $("#large video").pause();
turnTo(0);
