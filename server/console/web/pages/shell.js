// What surrounds every page: navigation, banners, and the data that all share.
import { html, useEffect, useState } from '../core/ui.js';
import { get, signOut } from '../core/api.js';
import { Live, useChanges, useResource } from '../core/data.js';
import { Empty, Loaded, visible } from '../parts/basics.js';
import * as fleet from './fleet.js';

const tabs = { '': 'Fleet', approvals: 'Approvals', audit: 'Audit', usage: 'Usage' };

// Only the fleet is loaded before the first paint.
const modules = new Map([
  ['', () => fleet],
  ['approvals', () => import('./inbox.js')],
  ['sessions', () => import('./session.js')],
  ['audit', () => import('./audit.js')],
  ['usage', () => import('./usage.js')],
]);
const missing = { Page: () => html`<${Empty} title="There is no such page"><a href="#/">Go to the fleet</a><//>` };

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem('drover theme'));
  const other = (theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches) ? 'light' : 'dark';
  document.documentElement.style.colorScheme = theme ?? '';
  return html`<button class="plain" aria-label="Use the ${other} theme" title="Use the ${other} theme"
    onClick=${() => { localStorage.setItem('drover theme', other); setTheme(other); }}><span class="half-moon" /></button>`;
}

function MissingNodes({ names }) {
  const one = names.length === 1;
  return html`<p class="banner warn" role="alert">
    <strong>${one ? 'Node' : 'Nodes'} ${visible(names.join(', '))} ${one ? 'is' : 'are'} missing.</strong> Lists and counts lack ${one ? 'its' : 'their'} sessions and approvals for now.
  </p>`;
}

export function Shell({ me, page, id }) {
  const changes = useChanges(), { status, resolved } = changes;
  const tenant = useResource(() => get('v1/tenant'), [], changes.tick);
  const inbox = useResource(() => get('v1/approvals'), [], changes.asked);
  const module = useResource(() => modules.get(page)?.() ?? missing, [page]);
  const pending = inbox.data?.items.filter((approval) => !resolved.has(approval.id));
  const lostNodes = [...new Set([tenant, inbox].flatMap(({ data }) => data?.missing_nodes ?? []))];
  const count = pending?.length ? `${pending.length}${inbox.data.next ? '+' : ''}` : '';
  useEffect(() => { // so that every page still opens during an outage
    const timer = setTimeout(() => modules.forEach((load) => load()), 2000);
    return () => clearTimeout(timer);
  }, []);
  useEffect(() => { document.title = `${count && `(${count}) `}${tabs[page] ?? 'Session'} · Drover`; }, [count, page]);

  return html`
    <header class="top">
      <a class="brand" href="#/"><img src="console/icon.svg" alt="" />Drover</a>
      <nav aria-label="Pages">${Object.entries(tabs).map(([path, name]) => html`
        <a href="#/${path}" aria-current=${path === (page === 'sessions' ? '' : page) ? 'page' : undefined}>
          ${name}${path === 'approvals' && count && html`<span class="count">${count}</span>`}
        </a>`)}
      </nav>
      <div class="row who">
        <span class="muted" title=${me.name}>${me.tenant} · ${me.role}</span>
        <${ThemeButton} /><button class="plain" onClick=${signOut}>Sign out</button>
      </div>
    </header>
    ${tenant.data?.simulated && html`<p class="banner calm"><strong>Simulated.</strong> No real CLI or model is at work.</p>`}
    ${lostNodes.length > 0 && html`<${MissingNodes} names=${lostNodes} />`}
    ${status === 'lost' && html`<p class="banner warn" role="alert"><strong>Disconnected.</strong> This may be out of date. Reconnecting…</p>`}
    ${status instanceof Error && html`<p class="banner bad" role="alert"><strong>Disconnected:</strong> ${status.message}</p>`}
    <main class="page-${page || 'fleet'}" key=${page}>
      <${Loaded} from=${tenant}>${(data) => html`
        <${Live.Provider} value=${{ ...changes, me, tenant: data, inbox: { data: pending, error: inbox.error } }}>
          <${Loaded} from=${module}>${({ Page }) => html`<${Page} key=${id} id=${id} />`}<//>
        <//>`}
      <//>
    </main>`;
}
