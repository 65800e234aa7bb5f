// Unified diffs, in colour.
import { html, useMemo, useState } from '../core/ui.js';
import { plural } from '../core/format.js';
import { visible } from './basics.js';

const firstLines = 400;

/** Numbers the lines of one file's diff. Before the first hunk, only notes such as a new mode are kept. */
function parse(diff) {
  const lines = [];
  let before, after;
  for (const text of diff.replace(/\n$/, '').split('\n')) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(text);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      lines.push({ kind: 'hunk', text });
    } else if (before === undefined) {
      if (!/^(diff |index |--- |\+\+\+ )/.test(text)) lines.push({ kind: 'hunk', text });
      if (text === 'GIT binary patch') break;
    } else if (text[0] === '+') lines.push({ kind: 'added', text, after: after++ });
    else if (text[0] === '-') lines.push({ kind: 'removed', text, before: before++ });
    else if (text[0] === '\\') lines.push({ kind: 'hunk', text });
    else lines.push({ kind: '', text, before: before++, after: after++ });
  }
  return lines;
}

/** Its children are its heading. */
export function FileDiff({ diff, children }) {
  const lines = useMemo(() => parse(diff), [diff]);
  const [limit, setLimit] = useState(firstLines);
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  return html`<section class="diff">
    <header>${children}<span class="tally"><span class="good">+${count('added')}</span> <span class="bad">−${count('removed')}</span></span></header>
    ${lines.slice(0, limit).map((line) => html`<div class="line ${line.kind}">
      <i aria-hidden="true">${line.before}</i><i aria-hidden="true">${line.after}</i><code>${visible(line.text)}</code>
    </div>`)}
    ${lines.length > limit && html`<button onClick=${() => setLimit(limit * 5)}>Show more of the ${plural(lines.length - limit, 'line')} left</button>`}
  </section>`;
}

/** A git patch of any number of files. */
export function Patch({ patch }) {
  return patch.split(/^(?=diff --git )/m).map((diff) => {
    const heading = diff.split('\n', 1)[0].replace('diff --git ', '');
    const name = /^a\/(.*) b\/\1$/.exec(heading)?.[1] ?? heading;
    return html`<${FileDiff} key=${heading} diff=${diff}><code>${visible(name)}</code><//>`;
  });
}
