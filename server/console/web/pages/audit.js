// The audit log, with its filters and its export.
import { html, useMemo, useState } from '../core/ui.js';
import { download, request } from '../core/api.js';
import { useAction, useLive, usePages, useSettled } from '../core/data.js';
import { gist, moment } from '../core/format.js';
import { Badge, Empty, Failure, Field, Folded, PagedTable, visible } from '../parts/basics.js';
import { SessionLink } from '../parts/session-name.js';

const kinds = { tool_start: 'started', policy: 'policy set' };

const columns = [
  ['Time', (r) => moment(r.time), 'muted wide'],
  ['Session', (r) => r.session && html`<${SessionLink} id=${r.session} />`, 'wide'],
  ['What', (r) => html`<${Badge} word=${r.action ?? r.outcome ?? kinds[r.kind] ?? r.kind} />`],
  ['Record', (r) => html`
    <div class="muted narrow">${moment(r.time)} ${r.session && html`· <${SessionLink} id=${r.session} />`}</div>
    <${Folded} detail=${r.args && JSON.stringify(r.args, null, 2)}>
      ${r.tool && html`<strong>${visible(r.tool)}</strong><code>${visible(gist(r.args))}</code>`}
      <span class="muted">${visible([r.by ? `by ${r.by}` : r.rule, r.reason].filter(Boolean).join(' · '))}</span>
    <//>`, 'grow'],
];

const instant = (local) => (local && !Number.isNaN(Date.parse(local)) ? new Date(local).toISOString() : '');

/** An hour ago, as a datetime-local field spells it. */
function lastHour() {
  const then = new Date(Date.now() - 3_600_000);
  return new Date(then - then.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function Page({ id }) {
  const [typed, setTyped] = useState(() => ({ session: id, tool: '', since: id ? '' : lastHour(), until: '' }));
  const action = useAction();
  const query = useMemo(() => ({ session: typed.session.trim(), tool: typed.tool.trim(), since: instant(typed.since), until: instant(typed.until) }), [typed]);
  const pages = usePages('v1/audit', { ...useSettled(query), limit: 50 }, useLive().asked);
  const save = () => action.run(async () => download('audit.jsonl', await (await request('GET', 'v1/audit/export', { query })).blob()));
  const field = (name, label, more) => html`<${Field} label=${label}>
    <input name=${name} ...${more} value=${typed[name]} onInput=${(event) => setTyped({ ...typed, [name]: event.target.value })} />
  <//>`;

  return html`
    <header class="row spread">
      <h1>Audit <span class="muted">oldest first</span></h1>
      <button disabled=${action.busy} onClick=${save}>Export JSON Lines</button>
    </header>
    <${Failure} error=${action.error} />
    <section class="card flush">
      <header class="fields">
        ${field('session', 'Session ID', { placeholder: 'Any' })}${field('tool', 'Tool', { placeholder: 'Any' })}
        ${field('since', 'From', { type: 'datetime-local' })}${field('until', 'Until', { type: 'datetime-local' })}
      </header>
      <${PagedTable} label="Audit records" columns=${columns} pages=${pages}>
        <${Empty} title="No records match">Every decision and tool call is recorded. Try an earlier start.<//>
      <//>
    </section>`;
}
