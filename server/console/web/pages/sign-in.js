// Signing in by a token.
import { html } from '../core/ui.js';
import { signIn } from '../core/api.js';
import { useAction } from '../core/data.js';
import { Failure, Field, Form } from '../parts/basics.js';

export function SignIn({ notice, onSignedIn }) {
  const action = useAction();
  return html`<main class="sign-in">
    <${Form} class="card stack" action=${action} onSend=${({ token }) => signIn(token.trim()).then(onSignedIn)}>
      <h1 class="brand"><img src="console/icon.svg" alt="" />Sign in to Drover</h1>
      <p class="muted">Open the link that the server printed when it started, or make a token:</p>
      <pre>orchestrator token create --data DIR</pre>
      <${Field} label="Token"><input name="token" type="password" autocomplete="off" required autofocus /><//>
      <button class="primary" disabled=${action.busy}>Sign in</button>
      <${Failure} error=${notice && !action.error && { message: notice }} />
    <//>
  </main>`;
}
