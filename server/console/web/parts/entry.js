// One entry of a timeline.
import { html } from '../core/ui.js';
import { useLive } from '../core/data.js';
import { clock, subject } from '../core/format.js';
import { Badge, Folded, visible } from './basics.js';
import { Markdown } from './markdown.js';
import { Request } from './request.js';

export function Prompt({ text }) {
  const { tenant } = useLive();
  const script = tenant.simulated ? text.indexOf('\n>> ') : -1;
  return html`<div class="bubble">
    <p class="verbatim">${script < 0 ? text : text.slice(0, script)}</p>
    ${script >= 0 && html`<${Folded} detail=${text.slice(script + 1)}><span class="muted">The simulator’s script</span><//>`}
  </div>`;
}

function Decided({ approval, resolution: { status, decision } }) {
  const said = decision ? [
    decision.by && `by ${decision.by}`,
    decision.selected && `${decision.selected.length} of ${approval.changes.length} files`,
    decision.remember && decision.remember !== 'once' && `remembered for the ${decision.remember}`,
    decision.advice && `advice: ${decision.advice}`,
    decision.run_instead && `ran instead: ${decision.run_instead}`,
    decision.reason,
  ] : [];
  return html`<div class="summary">
    <${Badge} word=${decision?.decision ?? status} /><code>${visible(subject(approval))}</code>
    <span class="muted">${visible(said.filter(Boolean).join(' · '))}</span>
  </div>`;
}

const drawers = {
  prompt: ({ text }) => html`<${Prompt} text=${text} />`,
  message: ({ text }) => html`<${Markdown} text=${text} />`,
  note: ({ text, detail }) => html`<${Folded} detail=${detail}><span>${visible(text)}</span><//>`,
  tool: ({ name, gist, outcome, output }) => html`<${Folded} detail=${output}>
    <${Badge} word=${outcome} /><strong>${visible(name)}</strong><code>${visible(gist)}</code>
  <//>`,
  approval: ({ approval, resolution }) => (resolution
    ? html`<${Decided} approval=${approval} resolution=${resolution} />` : html`<${Request} approval=${approval} />`),
};

export function Entry({ entry }) {
  return html`<div class="entry ${entry.type} ${entry.tone ?? ''}" data-seq=${entry.seq}>
    <time datetime=${entry.time}>${clock(entry.time)}</time><div class="body">${drawers[entry.type](entry)}</div>
  </div>`;
}
