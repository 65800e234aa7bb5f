// A session's auto-mode run: its controls and its log.
import { html } from '../core/ui.js';
import { get, post, sessionPath } from '../core/api.js';
import { useAction, useLive, useMay, usePages, useResource } from '../core/data.js';
import { moment, sentence, tokens, whole } from '../core/format.js';
import { Badge, Empty, Facts, Failure, Field, Form, Loaded, PagedTable, visible } from './basics.js';
import { Prompt } from './entry.js';

const verbs = { running: ['pause', 'cancel'], paused: ['resume', 'cancel'] };

const columns = [
  ['Iteration', (it) => it.number],
  ['Status', (it) => html`<${Badge} word=${it.status} />`],
  ['Tools', (it) => visible(it.actions?.join(', ')), 'grow'],
  ['Tokens', (it) => tokens(it.tokens), 'number wide'],
  ['Ended', (it) => moment(it.ended_at), 'number wide'],
];

function Start({ path }) {
  const action = useAction();
  const start = ({ prompt, most }) => post(`${path}/automode`, { prompt, max_iterations: Number(most) });
  return html`<${Form} class="card stack" action=${action} onSend=${start}>
    <${Field} label="Goal, which the agent is given again until it says that it is done"><textarea name="prompt" rows="3" required /><//>
    <div class="row spread bottom">
      <${Field} label="Most iterations"><input name="most" type="number" min="1" defaultValue="10" required /><//>
      <button class="primary" disabled=${action.busy}>Start auto-mode</button>
    </div>
  <//>`;
}

function Run({ path, id }) {
  const { tick } = useLive(), may = useMay('operator'), action = useAction();
  const run = useResource(() => get(`${path}/runs/${id}`), [id], tick);
  const log = usePages(`${path}/runs/${id}/iterations`, { limit: 50 }, run.data?.iterations);
  return html`<${Loaded} from=${run}>${({ status, automode, iterations, fault, ...totals }) => html`
    <section class="card stack">
      <header class="row spread">
        <div class="row"><h2>Latest run</h2><${Badge} word=${status} /></div>
        <div class="row">${may && verbs[status]?.map((verb) => html`
          <button disabled=${action.busy} onClick=${() => action.run(() => post(`${path}/automode/${verb}`))}>${sentence(verb)}</button>`)}
        </div>
      </header>
      <${Failure} error=${action.error} />
      <${Prompt} text=${automode.prompt} />
      <${Facts} of=${[['Iterations', `${whole(iterations)} of ${whole(automode.max_iterations)}`], ['Tokens', tokens(totals.tokens)], ['Ended because', fault?.message]]} />
    </section>
    <section class="card flush"><${PagedTable} label="Iterations" columns=${columns} pages=${log}><${Empty} title="No iteration has ended yet" /><//></section>
    ${may && !verbs[status] && html`<${Start} path=${path} />`}`}<//>`;
}

export function Automode({ session }) {
  const path = sessionPath(session.id), may = useMay('operator');
  if (session.run) return html`<${Run} path=${path} id=${session.run} />`;
  return may ? html`<${Start} path=${path} />` : html`<${Empty} title="This session has had no auto-mode run" />`;
}
