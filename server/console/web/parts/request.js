// One pending approval, with all that is needed to decide it.
import { html, useLayoutEffect, useRef, useState } from '../core/ui.js';
import { post } from '../core/api.js';
import { useAction, useMay } from '../core/data.js';
import { moment, plural } from '../core/format.js';
import { Facts, Failure, Field, Select, visible } from './basics.js';
import { FileDiff } from './diff.js';

const scopes = { once: 'Just this once', session: 'For this session', project: 'For this project', tenant: 'For the whole tenant' };

export function titleOf({ kind, changes, call }) {
  if (kind === 'changes') return `Review ${plural(changes.length, 'file')}`;
  return kind === 'directory' ? 'Use another folder' : visible(call.tool);
}

/** Calls a handler for its key, unless the person is typing or holding the key down. */
export function useKeys(handlers) {
  useLayoutEffect(() => {
    function press(event) {
      const typing = event.target.matches('textarea, select, input:not([type=checkbox])');
      if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey || !handlers[event.key]) return;
      event.preventDefault();
      handlers[event.key]();
    }
    document.addEventListener('keydown', press);
    return () => document.removeEventListener('keydown', press);
  });
}

/** The second half of a double click would decide the next request, unread. */
const firstClick = (decide) => (event) => event.detail <= 1 && decide();

/** The command, and every other argument, since any of them may change what it does. */
function Call({ call }) {
  const rest = Object.entries(call.args ?? {}).filter(([name, value]) => name !== 'command' || value !== call.command);
  const lines = call.command?.split('\n').length; // blank ones could push the rest out of sight
  return html`
    ${lines > 1 && html`<p class="muted">The command has ${plural(lines, 'line')}.</p>`}
    ${call.command && html`<pre class="command">${visible(call.command)}</pre>`}
    ${rest.map(([name, value]) => html`<div class="field">
      <span>${visible(name)}</span><pre>${visible(typeof value === 'string' ? value : JSON.stringify(value, null, 2))}</pre>
    </div>`)}`;
}

export function Request({ approval, from, shortcuts, onDecided }) {
  const { call, changes } = approval;
  const may = useMay('operator'), action = useAction(), adviceBox = useRef();
  const [refused, setRefused] = useState([]);
  const [remember, setRemember] = useState('once');
  const [advice, setAdvice] = useState('');
  const selected = changes?.map(({ id }) => id).filter((id) => !refused.includes(id));
  const mayAllow = may && !action.busy && selected?.length !== 0 && !advice.trim();

  const decide = (answer) => action.run(async () => {
    const decided = await post(`v1/approvals/${approval.id}/decision`, { remember, ...answer });
    onDecided?.(decided);
  });
  const allow = () => mayAllow && decide({ decision: 'allow', selected });
  const deny = () => may && !action.busy && decide({ decision: 'deny', advice: advice.trim() });
  const toggle = (id) => setRefused(refused.includes(id) ? refused.filter((other) => other !== id) : [...refused, id]);
  useKeys(shortcuts ? { a: allow, d: deny, e: () => adviceBox.current?.focus() } : {});
  const hint = (key) => shortcuts && html`<kbd aria-hidden="true">${key}</kbd>`;

  return html`<article class="request card stack" aria-label="Approval request">
    <header class="row spread"><h2>${titleOf(approval)}</h2>${from}</header>
    ${!changes && html`<${Call} call=${call} />`}
    <${Facts} of=${[
      ['Why it asks', visible(approval.reason)],
      ['Working directory', call.dir && html`<code>${visible(call.dir)}</code>`],
      ['Denied unless decided by', approval.expires_at && moment(approval.expires_at)],
    ]} />
    ${changes?.map(({ id, path, type, diff }) => html`<${FileDiff} key=${id} diff=${diff}>
      <label class="check">
        <input type="checkbox" disabled=${!may} checked=${!refused.includes(id)} onChange=${() => toggle(id)} />
        <code>${visible(path)}</code><span class="muted">${type}</span>
      </label>
    <//>`)}
    ${may && !changes && html`<div class="pair">
      <${Field} label="Remember the decision"><${Select} options=${scopes} value=${remember} onPick=${setRemember} /><//>
      <${Field} label="Deny with advice">
        <input ref=${adviceBox} name="advice" placeholder="What to do instead" autocomplete="off" value=${advice} onInput=${(event) => setAdvice(event.target.value)}
          onKeyDown=${(event) => event.key === 'Enter' && !event.isComposing && advice.trim() && deny()} />
      <//>
    </div>`}
    <${Failure} error=${action.error} />
    ${may ? html`<div class="row decide">
      <button class="primary" disabled=${!mayAllow} onClick=${firstClick(allow)}>${changes ? `Accept ${selected.length} of ${changes.length}` : 'Allow'}${hint('A')}</button>
      <button class="danger" disabled=${action.busy} onClick=${firstClick(deny)}>${changes ? 'Reject all' : 'Deny'}${hint('D')}</button>
    </div>` : html`<p class="muted">Deciding needs the operator role.</p>`}
  </article>`;
}
