// The charts beside the grid, which set limits, and the clips on both sides of a limit.

import { Card } from "./card.js";
import { amountOf, clamp, count, Field, figure, html, percent } from "./parts.js";
import { useState } from "./preact-hooks.js";
import { show, state, update } from "./store.js";

const FEW_VALUES = 6;
const limitOf = (column) => state.query.limits.find((limit) => limit.column === column) ?? { column };
export const valueText = (value) => (value === null || value === "" ? "(none)" : String(value));

/** The newest limit comes last, and is the one whose neighbours are shown. */
export function setLimit(limit, more = {}) {
  const isSet = limit.values?.length || (limit.low ?? limit.high ?? null) !== null;
  const others = state.query.limits.filter(({ column }) => column !== limit.column);
  return show({ limits: isSet ? [...others, limit] : others, ...more });
}

function Histogram({ facet: { column, edges, counts, whole } }) {
  const [drag, setDrag] = useState(null);
  const barAt = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    return clamp(Math.floor(((event.clientX - left) / width) * counts.length), 0, counts.length - 1);
  };
  const between = (bars) => {
    const [first, last] = [Math.min(...bars), Math.max(...bars) + 1];
    const high = last < counts.length ? edges[last] - Number(whole) : null;
    return { column, low: first ? edges[first] : null, high, below: !whole };
  };
  const limit = drag ? between(drag) : limitOf(column);
  const high = limit.high ?? Infinity;
  const isKept = (bar) => edges[bar + 1] > (limit.low ?? -Infinity) && (limit.below ? edges[bar] < high : edges[bar] <= high);
  const most = Math.max(1, ...counts);
  const bound = (side, label, placeholder) => html`<${Field} type="number" step="any" aria-label="${label} ${column}" placeholder=${placeholder} value=${limit[side] ?? ""}
    onChange=${({ target }) => setLimit({ ...limit, [side]: target.value === "" ? null : target.valueAsNumber, ...(side === "high" && { below: false }) })} />`;
  return html`<div class="bars"
      onPointerDown=${(event) => (event.currentTarget.setPointerCapture(event.pointerId), setDrag([barAt(event), barAt(event)]))}
      onPointerMove=${(event) => drag && setDrag([drag[0], barAt(event)])}
      onPointerUp=${(event) => drag && (setLimit(between([drag[0], barAt(event)])), setDrag(null))}>
      ${counts.map((clips, bar) => html`<div title="${count(clips, "clip")} from ${edges[bar]}" class=${isKept(bar) ? "" : "out"}>${clips > 0 && html`<i style=${{ height: percent(clips / most) }} />`}</div>`)}
    </div>
    <div class="bounds">${bound("low", "Lowest", edges[0])}<span>clips, up to ${most.toLocaleString()} a bar</span>${bound("high", "Highest", edges.at(-1))}</div>`;
}

function Values({ facet: { column, values, distinct } }) {
  const [all, setAll] = useState(false);
  const limit = limitOf(column);
  const most = Math.max(1, ...values.map(([, clips]) => clips));
  const toggle = (value, exclude) => {
    const chosen = Boolean(limit.exclude) === exclude ? (limit.values ?? []) : [];
    setLimit({ column, exclude, values: chosen.includes(value) ? chosen.filter((other) => other !== value) : [...chosen, value] });
  };
  return html`<ul class="values">${values.slice(0, all ? undefined : FEW_VALUES).map(([value, clips]) => {
    const chosen = limit.values?.includes(value) ?? false;
    return html`<li key=${String(value)} class=${limit.values && chosen === limit.exclude ? "out" : ""}>
      <button aria-pressed=${chosen && !limit.exclude} title=${valueText(value)} style=${{ "--share": percent(clips / most) }} onClick=${() => toggle(value, false)}>
        <bdi>${valueText(value)}</bdi> <b>${clips.toLocaleString()}</b></button>
      <button aria-pressed=${chosen && limit.exclude} aria-label="Leave out ${valueText(value)}" title="Leave out" onClick=${() => toggle(value, true)}>−</button>
    </li>`;
  })}</ul>
  ${values.length > FEW_VALUES && html`<button class="link" onClick=${() => setAll(!all)}>${all ? "Fewer" : `More of ${distinct.toLocaleString()}`}</button>`}`;
}

export function Facets() {
  const { query, page } = state;
  return html`<aside aria-label="Limits">${page.facets.map((facet) => html`<section key=${facet.column} aria-label=${facet.column}>
    <h3><bdi>${facet.column}</bdi>
      ${query.limits.includes(limitOf(facet.column)) && html`<button class="link" onClick=${() => setLimit({ column: facet.column })}>Clear</button>`}
      ${facet.values && query.view !== "duplicates" && html`<button class="link" aria-pressed=${query.group === facet.column}
        onClick=${() => show({ group: query.group === facet.column ? "" : facet.column })}>Examples</button>`}
    </h3>
    <${facet.edges ? Histogram : Values} facet=${facet} />
  </section>`)}</aside>`;
}

export function LimitBar() {
  const { page, query, summary } = state;
  if (page.filter === null) return;
  const column = query.limits.at(-1)?.column;
  const side = (clips, kept) => html`<div class="side ${kept ? "kept" : "cut"}"><h4>${kept ? "Kept" : "Left out"}</h4>
    <div class="grid">${clips.map((clip) => html`<${Card} key=${clip.key} clip=${clip} marked=${column} />`)}</div>
    ${!clips.length && html`<p class="quiet">No clip lies on this side.</p>`}</div>`;
  return html`<section class="limit" aria-label="This limit">
    <div class="row">
      <code>${page.condition}</code>
      <p>keeps <b>${amountOf(page.would_keep)}</b> of ${amountOf(summary.keeps)}</p>
      <button onClick=${() => show({ limits: [], where: "" })}>Clear</button>
      <button class="primary" onClick=${() => update({ dialog: { name: "filter", where: page.filter } })}>Save as the dataset's filter</button>
    </div>
    ${page.borders.map((border) => html`<div class="border">
      ${side(border.below, border.side === "high")}<b>${figure(border.bound)}</b>${side(border.above, border.side === "low")}
    </div>`)}
  </section>`;
}
