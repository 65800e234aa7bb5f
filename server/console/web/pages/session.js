// One session: its controls, its timeline, its work and its auto-mode run.
import { html, useState } from '../core/ui.js';
import { download, get, post, sessionPath } from '../core/api.js';
import { useAction, useLive, useMay, useRequestKey, useResource } from '../core/data.js';
import { nameOf, plural, sentence, tokens, whole } from '../core/format.js';
import { Automode } from '../parts/automode.js';
import { Badge, Empty, Facts, Failure, Form, Loaded, Switch, visible } from '../parts/basics.js';
import { Patch } from '../parts/diff.js';
import { Timeline } from '../parts/timeline.js';

const needsReviving = ({ state }) => state === 'stopped' || state === 'parked';

function Controls({ session, action }) {
  const verbs = needsReviving(session) ? { revive: true } : { abort: Boolean(session.turn), hibernate: session.state === 'idle', stop: true };
  return html`<div class="row">${Object.entries(verbs).map(([verb, possible]) => html`
    <button key=${verb} class=${{ stop: 'danger', revive: 'primary' }[verb]} disabled=${!possible || action.busy}
      onClick=${() => action.run(() => post(`${sessionPath(session.id)}/${verb}`))}>${sentence(verb)}</button>`)}
  </div>`;
}

function Composer({ session }) {
  const action = useAction(), keyFor = useRequestKey(), closed = needsReviving(session);
  async function send({ text }, form) {
    await post(`${sessionPath(session.id)}/prompts`, { text, idempotency_key: keyFor(text) });
    keyFor(null); // from now on, the same words are a new prompt
    form.reset();
  }
  function press(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  return html`<${Form} class="composer" action=${action} onSend=${send}>
    <textarea name="text" rows="2" required aria-label="Prompt" disabled=${closed} readonly=${action.busy} onKeyDown=${press}
      placeholder=${closed ? 'Revive the session to prompt it' : 'Prompt the agent'} />
    <button class="primary" disabled=${closed || action.busy}>${session.turn ? 'Queue' : 'Send'}</button>
  <//>`;
}

function Changes({ session }) {
  const diff = useResource(() => get(`${sessionPath(session.id)}/diff`), [], `${session.state} ${session.tool_calls}`);
  return html`<${Loaded} from=${diff}>${({ patch, repositories }) => html`
    ${repositories && html`<p class="muted">New repositories, which no patch can hold: ${visible(repositories.join(', '))}</p>`}
    ${patch ? html`
      <${Patch} patch=${patch} />
      <div class="row end"><button onClick=${() => download(`${session.id}.patch`, new Blob([patch]))}>Download patch</button></div>`
    : html`<div class="card"><${Empty} title="No changes">The workspace is as it was made.<//></div>`}`}<//>`;
}

export function Page({ id }) {
  const may = useMay('operator'), action = useAction();
  const [tab, setTab] = useState('Timeline');
  const info = useResource(() => get(sessionPath(id)), [id], useLive().tick);
  return html`<${Loaded} from=${info}>${(session) => html`
    <header class="row spread">
      <div class="row"><h1>${visible(nameOf(session))}</h1><${Badge} word=${session.state} /></div>
      ${may && html`<${Controls} session=${session} action=${action} />`}
    </header>
    <${Failure} error=${action.error ?? session.fault} />
    <div class="row spread">
      <${Switch} label="View" options=${['Timeline', 'Changes', 'Auto-mode', 'Details']} value=${tab} onPick=${setTab} />
      <span class="muted wide">${plural(session.tool_calls, 'tool call')} · ${plural(session.restarts, 'restart')} · ${tokens(session.tokens)} tokens</span>
    </div>
    <div class="talk" hidden=${tab !== 'Timeline'}><${Timeline} id=${id} />${may && html`<${Composer} session=${session} />`}</div>
    ${tab === 'Changes' && html`<div class="pane"><${Changes} session=${session} /></div>`}
    ${tab === 'Auto-mode' && html`<div class="pane"><${Automode} session=${session} /></div>`}
    ${tab === 'Details' && html`<div class="pane"><div class="card"><${Details} session=${session} /></div></div>`}`}<//>`;
}

function Details({ session }) {
  const code = (text) => text && html`<code>${visible(text)}</code>`;
  return html`<${Facts} of=${[
    ['Tokens', tokens(session.tokens)], ['Tool calls', whole(session.tool_calls)], ['Restarts', whole(session.restarts)], ['Queued prompts', whole(session.queued)],
    ['Node', session.node && visible(session.node)], ['Profile', session.spec.profile || 'default'], ['Model', session.spec.model], ['Policy', session.spec.policy?.mode || 'interactive'],
    ['ID', code(session.id)], ['Workspace', code(session.workspace)], ['Branch', code(session.branch)], ['Saved conversation', code(session.saved_session)],
    ['Audit', html`<a href="#/audit/${session.id}">This session’s records</a>`],
  ]} />`;
}
