// Usage by day.
import { html, useState } from '../core/ui.js';
import { download } from '../core/api.js';
import { useLive, useResource } from '../core/data.js';
import { tokens, whole } from '../core/format.js';
import { Empty, Loaded, Switch, Table } from '../parts/basics.js';
import { Charts, daily, usageSince } from '../parts/chart.js';

const columns = [
  ['Day (UTC)', (u) => u.day],
  ['Turns', (u) => whole(u.turns), 'number'],
  ['Failed', (u) => whole(u.failed), 'number'],
  ['Tool calls', (u) => whole(u.tool_calls), 'number wide'],
  ['Interruptions', (u) => whole(u.interruptions), 'number wide'],
  ['Tokens in', (u) => whole(u.tokens.input), 'number wide'],
  ['Tokens out', (u) => whole(u.tokens.output), 'number wide'],
  ['Tokens', (u) => tokens(u.tokens), 'number'],
];

function saveCSV(items) {
  const rows = items.map((u) => [u.day, u.turns, u.failed, u.tool_calls, u.interruptions, u.tokens.input, u.tokens.output, u.tokens.total, Boolean(u.tokens.incomplete)]);
  const heading = 'day,turns,failed,tool_calls,interruptions,input_tokens,output_tokens,tokens,tokens_incomplete';
  download('usage.csv', new Blob([[heading, ...rows, ''].join('\r\n')], { type: 'text/csv' }));
}

export function Page() {
  const { tenant: { quota }, tick } = useLive();
  const [period, setPeriod] = useState('30 days'), days = parseInt(period, 10);
  const usage = useResource(() => usageSince(days), [days], tick);
  return html`
    <header class="row spread">
      <h1>Usage ${quota.tokens_per_day && html`<span class="muted">limit: ${whole(quota.tokens_per_day)} tokens a day</span>`}</h1>
      <div class="row">
        <${Switch} label="Period" options=${['7 days', '30 days', '90 days']} value=${period} onPick=${setPeriod} />
        <button disabled=${!usage.data?.items.length} onClick=${() => saveCSV(usage.data.items)}>Export CSV</button>
      </div>
    </header>
    <${Loaded} from=${usage}>${(data) => html`
      <${Charts} points=${daily(data, days)} />
      <section class="card flush">${data.items.length ? html`<${Table} label="Usage by day" columns=${columns} rows=${data.items.toReversed()} />`
        : html`<${Empty} title="No usage in this period">A turn is counted when it ends.<//>`}
      </section>`}<//>`;
}
