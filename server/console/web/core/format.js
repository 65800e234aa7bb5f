// Numbers, times and names as people read them.

const formats = {
  whole: new Intl.NumberFormat(),
  short: new Intl.NumberFormat(undefined, { notation: 'compact', maximumFractionDigits: 1 }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' }),
  day: new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' }),
};

export const whole = (n) => formats.whole.format(n);
export const short = (n) => formats.short.format(n);
export const clock = (time) => formats.clock.format(new Date(time));
export const moment = (time) => `${formats.day.format(new Date(time))}, ${clock(time)}`;
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? '' : 's'}`;
export const words = (name) => name.replaceAll('_', ' ');
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const shortID = (id) => `…${id.slice(-8)}`;
export const nameOf = (session) => session.spec.name || shortID(session.id);

/** An incomplete count is a lower bound, and an incomplete zero is unknown. */
export function tokens({ total, incomplete }) {
  if (!incomplete) return whole(total);
  return total ? `≥ ${whole(total)}` : 'unknown';
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([least]) => seconds >= least) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : 'just now';
}

/** What a tool's arguments come to, in a line. */
export function gist(args) {
  const main = args?.command ?? args?.path;
  if (typeof main === 'string') return [main, ...(Array.isArray(args.args) ? args.args : [])].join(' ');
  return args ? JSON.stringify(args) : '';
}

/** What an approval asks for, in a line. */
export function subject({ changes, call, description }) {
  return changes?.map((change) => change.path).join(', ') || call.command || call.writes?.join(', ') || description;
}
