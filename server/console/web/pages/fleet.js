// The fleet: what needs a person, then counts, charts and every session.
import { html, useState } from '../core/ui.js';
import { get } from '../core/api.js';
import { useLive, useMay, usePages, useResource, useSettled } from '../core/data.js';
import { ago, nameOf, plural, subject, tokens, whole } from '../core/format.js';
import { Badge, Empty, Loaded, PagedTable, Switch, toneOf, visible } from '../parts/basics.js';
import { Charts, daily, recent, usageSince } from '../parts/chart.js';
import { NewSession } from '../parts/new-session.js';

const usual = ['waiting', 'parked', 'running', 'idle', 'hibernated', 'stopped'];
const passing = ['restarting', 'throttled', 'starting', 'stopping'];
const mostNeeds = 4;

const spans = {
  '10 min': () => recent(10),
  '1 hour': () => recent(60),
  '30 days': async () => daily(await usageSince(30), 30),
};

const columns = [
  ['Session', (s) => html`<a href="#/sessions/${s.id}">${visible(nameOf(s))}</a>`, 'grow'],
  ['State', (s) => html`<${Badge} word=${s.state} />`],
  ['Profile', (s) => s.spec.profile || html`<span class="muted">default</span>`, 'wide'],
  ['Tool calls', (s) => whole(s.tool_calls), 'number wide'],
  ['Tokens', (s) => tokens(s.tokens), 'number'],
  ['Restarts', (s) => whole(s.restarts), 'number wide'],
  ['Updated', (s) => ago(s.updated_at), 'number wide muted'],
];
const clusterColumns = columns.toSpliced(2, 0, ['Node', (s) => visible(s.node), 'wide']);

function Needs() {
  const { tenant: { sessions: counts }, inbox, asked } = useLive();
  const inState = async (state) => (counts[state] ? (await get('v1/sessions', { state, limit: mostNeeds })).items : []);
  const { data = [] } = useResource(() => Promise.all(['waiting', 'parked'].map(inState)), [], `${asked} ${counts.waiting} ${counts.parked}`);
  const sessions = data.flat(), more = counts.waiting + counts.parked - sessions.length;
  return sessions.length > 0 && html`<section class="card flush needs" aria-labelledby="needs">
    <header><h2 id="needs">Needs you</h2>${more > 0 && html`<span class="muted">and ${plural(more, 'more session')}</span>`}</header>
    ${sessions.map((session) => {
      const approval = inbox.data?.find((one) => one.session === session.id);
      return html`<a key=${session.id} href=${approval ? `#/approvals/${approval.id}` : `#/sessions/${session.id}`}>
        <${Badge} word=${session.state} /><strong>${visible(nameOf(session))}</strong>
        ${approval ? html`<code>${visible(subject(approval))}</code>` : html`<span class="muted">${visible(session.fault?.message)}</span>`}
        <span class="go">${approval ? 'Review' : 'Open'}</span>
      </a>`;
    })}
  </section>`;
}

function Activity() {
  const [span, setSpan] = useState('10 min');
  const points = useResource(spans[span], [span], useLive().tick);
  return html`<section class="stack activity">
    <header class="row spread"><h2>Activity</h2><${Switch} label="Period" options=${Object.keys(spans)} value=${span} onPick=${setSpan} /></header>
    <${Loaded} from=${points}>${(data) => html`<${Charts} points=${data} />`}<//>
  </section>`;
}

function Sessions() {
  const { tenant: { sessions: counts }, tick } = useLive();
  const [state, setState] = useState(''), [typed, setTyped] = useState('');
  const search = useSettled(typed.trim());
  const pages = usePages('v1/sessions', { state, search, newest: true, limit: 50 }, tick);
  const shown = [...usual, ...passing.filter((name) => counts[name] || name === state)];
  return html`<section class="card flush">
    <header class="filters">
      <div class="states" role="group" aria-label="Filter by state">${shown.map((name) => html`
        <button key=${name} class=${counts[name] ? toneOf(name) : 'quiet'} aria-pressed=${name === state} onClick=${() => setState(name === state ? '' : name)}>
          <strong>${whole(counts[name])}</strong> ${name}
        </button>`)}
      </div>
      <input type="search" aria-label="Search sessions" placeholder="Search by name or ID" maxlength="64" value=${typed} onInput=${(event) => setTyped(event.target.value)} />
    </header>
    <${PagedTable} label="Sessions" columns=${pages.data?.items.some((s) => s.node) ? clusterColumns : columns} pages=${pages}>
      ${state || search ? html`<${Empty} title="No session matches">Try another search or state.<//>`
        : html`<${Empty} title="No sessions yet">Those that you start here, by the API or with <code>orchestrator start</code> appear at once.<//>`}
    <//>
  </section>`;
}

export function Page() {
  const [starting, setStarting] = useState(false);
  const total = Object.values(useLive().tenant.sessions).reduce((sum, n) => sum + n, 0);
  return html`
    <header class="row spread">
      <h1>Fleet <span class="muted">${plural(total, 'session')}</span></h1>
      ${useMay('operator') && html`<button class="primary" onClick=${() => setStarting(true)}>New session</button>`}
    </header>
    <${Needs} /><${Activity} /><${Sessions} />
    ${starting && html`<${NewSession} onClose=${() => setStarting(false)} />`}`;
}
