// The approval inbox. A request that someone else decides is never replaced by
// another under the person's hands: they choose the next one themselves.
import { html, useLayoutEffect, useRef, useState } from '../core/ui.js';
import { useLive } from '../core/data.js';
import { ago, subject } from '../core/format.js';
import { Empty, Loaded, visible } from '../parts/basics.js';
import { Request, titleOf, useKeys } from '../parts/request.js';
import { SessionLink, SessionName } from '../parts/session-name.js';

function Gone({ resolution }) {
  const { decision, by = 'someone else' } = resolution?.decision ?? {};
  const title = decision ? `${decision === 'allow' ? 'Allowed' : 'Denied'} by ${by}` : 'That request is no longer pending';
  return html`<div class="card" role="status"><${Empty} title=${visible(title)}>Choose the next one from the list.<//></div>`;
}

function Inbox({ listed, first }) {
  const { resolved } = useLive();
  const pending = listed.filter(({ id }) => !resolved.has(id));
  const [chosen, choose] = useState(first || pending[0]?.id);
  const list = useRef(), latest = useRef();
  const at = pending.findIndex(({ id }) => id === chosen), current = pending[at];
  latest.current = pending;

  const move = (step) => pending.length && choose(pending[at < 0 ? 0 : Math.max(0, Math.min(pending.length - 1, at + step))].id);
  useKeys({ j: () => move(1), k: () => move(-1) });
  useLayoutEffect(() => { list.current?.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest' }); }, [chosen]);
  useLayoutEffect(() => { if (!chosen) choose(pending[0]?.id); }, [chosen, pending[0]?.id]);

  function advance({ id, status, decision }) {
    resolved.set(id, { status, decision }); // its event may be yet to come
    const others = latest.current.filter((other) => other.id !== id);
    choose((now) => (now === id ? (others[at] ?? others.at(-1))?.id : now));
  }

  if (!pending.length) return html`<div class="card"><${Empty} title="Nothing to decide">When an agent needs permission, its request appears here.<//></div>`;
  return html`<div class="inbox">
    <ul class="card flush" ref=${list} aria-label="Pending requests">${pending.map((approval) => html`<li key=${approval.id}>
      <button aria-current=${approval === current || undefined} onClick=${() => choose(approval.id)}>
        <span class="row spread"><strong>${titleOf(approval)}</strong><span class="muted">${ago(approval.created_at)}</span></span>
        <code>${visible(subject(approval))}</code>
        <span class="muted"><${SessionName} id=${approval.session} /></span>
      </button>
    </li>`)}</ul>
    ${current ? html`<${Request} key=${chosen} approval=${current} shortcuts onDecided=${advance} from=${html`<${SessionLink} id=${current.session} />`} />`
      : html`<${Gone} resolution=${resolved.get(chosen)} />`}
  </div>`;
}

export function Page({ id }) {
  return html`
    <header class="row spread">
      <h1>Approvals</h1>
      <p class="muted keys"><kbd>J</kbd><kbd>K</kbd> move <kbd>A</kbd> allow <kbd>D</kbd> deny <kbd>E</kbd> explain a denial</p>
    </header>
    <${Loaded} from=${useLive().inbox}>${(listed) => html`<${Inbox} listed=${listed} first=${id} />`}<//>`;
}
