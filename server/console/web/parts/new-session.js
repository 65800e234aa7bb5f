// The dialog that starts a session.
import { html, useLayoutEffect, useRef } from '../core/ui.js';
import { post, sessionPath } from '../core/api.js';
import { useAction, useLive, useRequestKey } from '../core/data.js';
import { Field, Form, Select } from './basics.js';

const modes = { interactive: 'Ask before writing or running', restricted: 'Read only', unrestricted: 'Allow everything' };
const isolations = { worktree: 'A new git worktree', copy: 'A copy', '': 'The folder itself' };

export function NewSession({ onClose }) {
  const { tenant } = useLive();
  const dialog = useRef(), action = useAction(), keyFor = useRequestKey();
  useLayoutEffect(() => dialog.current.showModal(), []);

  async function start(fields) {
    const { name, profile, workspace, isolation, mode, review, text } = fields, key = keyFor(fields);
    const { id } = await post('v1/sessions', {
      name, profile, workspace, isolation: workspace && isolation, policy: { mode }, review_changes: Boolean(review),
      hibernated: Boolean(text.trim()), idempotency_key: key,
    });
    if (text.trim()) await post(`${sessionPath(id)}/prompts`, { text, idempotency_key: key });
    location.hash = `#/sessions/${id}`;
  }

  const profiles = { '': 'Default', ...Object.fromEntries((tenant.profiles ?? []).filter(Boolean).map((name) => [name, name])) };
  return html`<dialog ref=${dialog} aria-labelledby="new-session" onClose=${onClose}>
    <${Form} class="stack" action=${action} onSend=${start}>
      <h2 id="new-session">New session</h2>
      <div class="pair">
        <${Field} label="Name"><input name="name" autocomplete="off" /><//>
        <${Field} label="Profile"><${Select} name="profile" options=${profiles} /><//>
        <${Field} label="Folder, under the tenant’s root"><input name="workspace" placeholder="None: a scratch folder" /><//>
        <${Field} label="With a folder, work in"><${Select} name="isolation" options=${isolations} /><//>
      </div>
      <${Field} label="Policy"><${Select} name="mode" options=${modes} /><//>
      <label class="check"><input type="checkbox" name="review" /> Hold file edits for review</label>
      <${Field} label="First prompt (optional)"><textarea name="text" rows="4" /><//>
      <div class="row end">
        <button type="button" onClick=${onClose}>Cancel</button>
        <button class="primary" disabled=${action.busy}>Start</button>
      </div>
    <//>
  </dialog>`;
}
