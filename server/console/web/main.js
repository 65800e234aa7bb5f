// Chooses between the sign-in page and the console.
import { html, render, useEffect, useState } from './core/ui.js';
import { get, redeem, whenSignedOut } from './core/api.js';
import { useResource } from './core/data.js';
import { Loaded } from './parts/basics.js';
import { Shell } from './pages/shell.js';
import { SignIn } from './pages/sign-in.js';

const readRoute = () => location.hash.split('/').slice(1);

function App() {
  const [[page = '', id = ''], setRoute] = useState(readRoute);
  const [notice, setNotice] = useState('');
  const [attempt, setAttempt] = useState(0);
  const retry = (why = '') => { setNotice(why); setAttempt((n) => n + 1); };

  useEffect(() => {
    addEventListener('hashchange', () => setRoute(readRoute()));
    whenSignedOut(retry);
  }, []);
  useEffect(() => {
    if (page !== 'link') return;
    history.replaceState(null, '', '#/'); // keeps the code out of the history
    redeem(id).then(() => '', (error) => error.message).then((why) => { retry(why); setRoute([]); });
  }, [page, id]);

  return page !== 'link' && html`<${Gate} key=${attempt} ...${{ page, id, notice, retry }} />`;
}

function Gate({ page, id, notice, retry }) {
  // Asked even with no token, since a host may sign its users in by a cookie.
  const me = useResource(() => get('v1/me'), []);
  if ([401, 403].includes(me.error?.status)) return html`<${SignIn} notice=${notice} onSignedIn=${() => retry()} />`;
  return html`<${Loaded} from=${me}>${(who) => html`<${Shell} me=${who} page=${page} id=${id} />`}<//>`;
}

render(html`<${App} />`, document.body);
