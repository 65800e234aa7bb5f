// Bar charts of the tenant's work over time.
import { html } from '../core/ui.js';
import { get } from '../core/api.js';
import { clock, short, whole } from '../core/format.js';

const bars = 60;
const day = 86_400_000;

/** The last 60 steps of so many seconds. */
export async function recent(seconds) {
  const { items } = await get('v1/activity', { step: `${seconds}s` });
  return items.slice(-bars).map((step) => ({ ...step, label: clock(step.start) }));
}

export const usageSince = (days) => get('v1/usage', { since: new Date(Date.now() - (days - 1) * day).toISOString() });

/** One point a day, with the days that usage leaves out as zero. */
export function daily({ items }, days) {
  return Array.from({ length: days }, (_, i) => {
    const label = new Date(Date.now() - (days - 1 - i) * day).toISOString().slice(0, 10);
    const used = items.find((item) => item.day === label);
    return { label, turns: used?.turns ?? 0, tokens: used?.tokens.total ?? 0, interruptions: used?.interruptions ?? 0 };
  });
}

function Chart({ title, points, field, tone }) {
  const values = points.map((point) => point[field]);
  const total = values.reduce((sum, value) => sum + value, 0), peak = Math.max(...values);
  return html`<figure class="card chart ${tone}">
    <figcaption><span>${title}</span><strong>${short(total)}</strong></figcaption>
    <svg viewBox="0 0 ${values.length} 100" preserveAspectRatio="none" role="img" aria-label="${title}: ${whole(total)} in all, at most ${whole(peak)} in one step">
      ${values.map((value, i) => {
        const height = value ? Math.max(6, 100 * value / peak) : 3;
        return html`<rect class=${value ? '' : 'none'} x=${i + 0.12} y=${100 - height} width="0.76" height=${height}><title>${points[i].label}: ${whole(value)}</title></rect>`;
      })}
    </svg>
    <footer><span>${points[0].label}</span><span>peak ${short(peak)}</span></footer>
  </figure>`;
}

export function Charts({ points }) {
  const [title, field] = 'restarts' in points[0] ? ['Restarts', 'restarts'] : ['Interruptions', 'interruptions'];
  return html`<div class="charts">
    <${Chart} title="Turns" field="turns" tone="good" points=${points} />
    <${Chart} title="Tokens" field="tokens" tone="calm" points=${points} />
    <${Chart} title=${title} field=${field} tone="bad" points=${points} />
  </div>`;
}
