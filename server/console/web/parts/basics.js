// The small parts that every page is made of.
import { html, useState } from '../core/ui.js';
import { sentence, words } from '../core/format.js';

// Controls, characters that reorder text or take no room, and blanks that pass for a space.
const hidden = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** Text with its hidden characters spelled out, so that what is read is what is run. */
export function visible(text = '') {
  return text.split(hidden).map((part, i) => (i % 2 === 0 ? part
    : html`<mark class="hidden-character" title="A hidden character">U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}</mark>`));
}

const tones = {
  good: 'running completed allow ok live',
  warn: 'waiting throttled restarting paused limit_reached unknown pending',
  bad: 'parked failed deny error',
  calm: 'idle starting stopping',
};
export const toneOf = (word) => Object.keys(tones).find((tone) => tones[tone].split(' ').includes(word)) ?? 'quiet';

export const Badge = ({ word }) => html`<span class="badge ${toneOf(word)}">${words(word)}</span>`;

export const Failure = ({ error }) => error && html`<p class="failure" role="alert">${visible(sentence(error.message))}</p>`;

export const Empty = ({ title, children }) => html`<div class="empty"><strong>${title}</strong><p>${children}</p></div>`;

/** Draws a resource by its child, a function, or says why it cannot yet. Old data outlasts an outage. */
export function Loaded({ from: { data, error }, children }) {
  if (error && !(data && error.passing)) return html`<${Failure} error=${error} />`;
  return data ? children(data) : html`<p class="loading" role="status">Loading…</p>`;
}

/** A line whose detail is drawn only when it is opened. */
export function Folded({ detail, children }) {
  const [open, setOpen] = useState(false);
  if (!detail) return html`<div class="summary">${children}</div>`;
  return html`<details onToggle=${(event) => setOpen(event.target.open)}>
    <summary class="summary">${children}</summary>${open && html`<pre>${visible(detail)}</pre>`}
  </details>`;
}

export const Field = ({ label, children }) => html`<label class="field"><span>${label}</span>${children}</label>`;

/** Options map a value to its label. */
export function Select({ options, onPick, ...rest }) {
  return html`<select ...${rest} onChange=${(event) => onPick?.(event.target.value)}>
    ${Object.entries(options).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
  </select>`;
}

export function Switch({ label, options, value, onPick }) {
  return html`<div class="switch" role="group" aria-label=${label}>
    ${options.map((option) => html`<button type="button" aria-pressed=${option === value} onClick=${() => onPick(option)}>${option}</button>`)}
  </div>`;
}

/** Each column is a heading, a function that draws a cell, and its classes. */
export function Table({ label, columns, rows }) {
  return html`<div class="table"><table aria-label=${label}>
    <thead><tr>${columns.map(([heading, , kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}</tr></thead>
    <tbody>${rows.map((row, i) => html`<tr key=${row.id ?? i}>${columns.map(([, cell, kind]) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}</tbody>
  </table></div>`;
}

/** A table of what usePages returns. Its children stand in for an empty one. */
export function PagedTable({ pages, children, ...table }) {
  return html`
    <${Loaded} from=${pages}>${({ items }) => (items.length ? html`<${Table} ...${table} rows=${items} />` : children)}<//>
    ${(pages.back || pages.on) && html`<div class="pager">
      <button disabled=${!pages.back} onClick=${pages.back}>Previous</button>
      <span>Page ${pages.number}</span>
      <button disabled=${!pages.on} onClick=${pages.on}>Next</button>
    </div>`}`;
}

/** Pairs of a term and its value. Those with no value are left out. */
export function Facts({ of }) {
  return html`<dl class="facts">${of.map(([term, value]) => value && html`<div><dt>${term}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** A form that hands its named fields to an action from useAction. */
export function Form({ action, onSend, children, ...rest }) {
  function submit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    if (!action.busy) action.run(() => onSend(Object.fromEntries(new FormData(form)), form));
  }
  return html`<form ...${rest} onSubmit=${submit}>${children}<${Failure} error=${action.error} /></form>`;
}
