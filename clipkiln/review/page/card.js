// One clip on the page. Text from the dataset is only ever set as `textContent`.

import { request } from "./api.js";

const players = new WeakMap();
const onScreen = new IntersectionObserver(
  (entries) => entries.forEach((entry) => players.get(entry.target)(entry.isIntersecting)),
  { rootMargin: "200px" },
);

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export class Card {
  /** `save(card, change)` stores a change, such as `{drop: true}`, and tells whether that worked. */
  constructor(clip, sortedBy, save) {
    this.clip = clip;
    this.save = save;
    this.leaving = new AbortController();
    this.element = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    this.element.classList.toggle("left-out", Boolean(clip.reason));
    this.video = this.part("video");
    this.part(".source bdi").textContent = this.part(".source").title = clip.source;
    if (clip.end > clip.start) this.part(".span").textContent = `${clock(clip.start)} – ${clock(clip.end)}`;
    for (const [name, value] of Object.entries(clip.numbers)) {
      const chip = this.part(".scores").appendChild(document.createElement("li"));
      const figure = document.createElement("b");
      figure.textContent = Number.isInteger(value) ? value : Number(value.toPrecision(3));
      chip.append(`${name} `, figure);
      chip.classList.toggle("sorted", name === sortedBy);
    }
    this.part(".toggle").onclick = () => this.drop(!this.edit.drop);
    this.part(".edit").onclick = this.part(".caption").onclick = () => this.startEditing();
    this.video.onclick = () => this.enlarge();
    this.part("textarea").onkeydown = (event) => this.onEditorKey(event);
    this.show(clip.edit);
    players.set(this.element, (visible) => this.play(visible));
    onScreen.observe(this.element);
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  /** Shows the clip as the edits file now has it. */
  show(edit) {
    this.edit = edit;
    const restored = this.clip.was_dropped && !edit.drop;
    const rejected = Boolean(this.clip.reason) && !this.clip.was_dropped;
    const states = { dropped: edit.drop, rejected, restored, recaptioned: edit.caption !== null };
    for (const [name, applies] of Object.entries(states)) this.element.classList.toggle(name, applies);
    const state = Object.keys(states).find((name) => states[name]) ?? "";
    this.part(".badge").textContent = state === "rejected" ? this.clip.reason : state;
    this.part(".reason").textContent = restored ? "" : this.clip.message;
    this.part(".caption").textContent = this.part(".caption").title = edit.caption ?? this.clip.caption;
    this.part(".toggle").textContent = edit.drop ? "Restore" : "Drop";
    this.part(".actions").hidden = !this.clip.editable;
  }

  async play(visible) {
    this.visible = visible;
    if (visible) await (this.loaded ??= this.load());
    if (this.visible && this.video.src) this.video.play().catch(() => {}); // a pause may overtake it
    else this.video.pause();
  }

  async load() {
    try {
      const response = await request(`clips/${this.clip.key}/video`, { signal: this.leaving.signal });
      this.video.src = URL.createObjectURL(await response.blob());
    } catch (error) {
      this.part(".absent").textContent = error.message;
    }
  }

  remove() {
    this.leaving.abort();
    onScreen.unobserve(this.element);
    URL.revokeObjectURL(this.video.src);
    this.video.removeAttribute("src");
    this.video.load(); // frees its decoder
    this.element.remove();
  }

  enlarge() {
    if (!this.video.src) return;
    const dialog = document.querySelector("#large");
    dialog.querySelector("video").src = this.video.src;
    dialog.querySelector("p").textContent = this.part(".caption").textContent;
    dialog.showModal();
  }

  drop(drop) {
    if (this.clip.editable) this.save(this, { drop });
  }

  startEditing() {
    if (!this.clip.editable) return;
    this.part("textarea").value = this.part(".caption").textContent;
    this.setEditing(true);
  }

  setEditing(editing) {
    this.part(".editor").hidden = !editing;
    this.part(".caption").hidden = editing;
    (editing ? this.part("textarea") : this.element).focus();
  }

  async onEditorKey(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") this.setEditing(false);
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    const caption = event.target.value;
    this.setEditing(false);
    if (caption === this.part(".caption").textContent) return;
    if (!(await this.save(this, { caption }))) this.setEditing(true); // so that the typing is not lost
  }
}
