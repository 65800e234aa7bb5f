// Folds a session's events into the entries of its timeline. Entries are kept in
// blocks, each with a version, so that only what changed is drawn again.
import { clock, gist, plural, sentence, tokens, words } from './format.js';

const blockSize = 25;
const mostOutput = 100_000;

/** For events that are one line: its tone, its text and any detail. */
const notes = {
  'process.ready': (d) => (d.attached ? ['good', `Reattached to the saved conversation, with ${plural(d.messages, 'message')}`] : ['quiet', 'Agent started']),
  'process.adopted': () => ['good', 'The agent outlived a restart of the host, and was adopted'],
  'process.exited': (d) => d.fault && ['bad', `Crashed (${d.status})`, [d.fault.message, d.stderr].filter(Boolean).join('\n')],
  'process.restart_scheduled': (d) => ['warn', sentence(d.reason)],
  'process.noise': (d) => ['quiet', 'Stray output', d.text],
  'session.state': (d) => ({ parked: ['bad', `Parked: ${d.fault?.message}`], stopped: ['quiet', 'Stopped'], hibernated: ['quiet', 'Hibernated'] })[d.state],
  'session.repaired': (d) => ['warn', `Dropped ${plural(d.dropped_bytes, 'byte')} that were cut off in the saved conversation`],
  'session.conversation': () => ['quiet', 'Went on in another conversation'],
  'session.policy': (d) => ['quiet', `Policy changed: ${d.mode} ${d.yolo ?? ''}`],
  'tool.decided': (d) => d.action === 'deny' && ['bad', `Policy denied ${d.tool}: ${d.reason}`],
  'approval.delivered': (d) => d.conflicts && ['warn', `Not applied, because of conflicts: ${d.conflicts.join(', ')}`],
  'turn.interrupted': (d) => ['warn', `Turn interrupted${d.unknown_tools ? ', with calls of unknown outcome' : ''}`, d.unknown_tools?.map((t) => `${t.tool} ${t.summary}`).join('\n')],
  'turn.continued': (d) => ['good', 'Turn continued', d.text],
  'turn.throttled': (d) => ['warn', `Rate limited until ${clock(d.resume_at)}`, d.reason],
  'turn.finished': (d) => [d.fault ? 'bad' : 'quiet', `Turn ${d.id} ${d.status}${d.fault ? `: ${d.fault.message}` : ''} · ${tokens(d.tokens)} tokens`],
  'automode.status': (d) => ['calm', `Auto-mode: ${words(d.status)}`, d.fault?.message],
};

export const kinds = 'process,session,tool,approval,turn,automode,message';

export class History {
  blocks = [];
  #open = new Map(); // entries that later events add to

  add(event) {
    const { kind } = event, d = event.data ?? {};
    const message = `message ${d.message_id}`, tool = `tool ${d.tool_id}`;
    if (kind === 'process.exited' || kind === 'turn.finished') this.#cutOff();
    switch (kind) {
      case 'turn.queued': return this.#push(event, { type: 'prompt', text: d.text });
      case 'message.delta': return this.#say(event, message, (this.#open.get(message)?.text ?? '') + (d.delta ?? ''));
      case 'message.ended':
        this.#say(event, message, d.content);
        return this.#open.delete(message);
      case 'tool.started': return this.#open.set(tool, this.#push(event, { type: 'tool', name: d.tool_name, gist: gist(d.args), outcome: 'running', output: '' }));
      case 'tool.output': return this.#change(tool, (entry) => ({ output: (entry.output + d.output).slice(-mostOutput) }));
      case 'tool.ended': return this.#close(tool, (entry) => ({
        outcome: d.success ? 'ok' : 'error', output: ([d.output, d.error].filter(Boolean).join('\n') || entry.output).slice(-mostOutput),
      }));
      case 'approval.requested': return this.#open.set(d.approval.id, this.#push(event, { type: 'approval', approval: d.approval }));
      case 'approval.resolved': return this.#close(d.id, () => ({ resolution: d }));
    }
    const [tone, text, detail] = (event.seq === 1 && kind === 'session.state' ? ['quiet', 'Created'] : notes[kind]?.(d)) || [];
    return text && this.#push(event, { type: 'note', tone, text, detail });
  }

  #push({ seq, time }, fields) {
    if (!(this.blocks.at(-1)?.entries.length < blockSize)) this.blocks.push({ entries: [], version: 0 });
    const block = this.blocks.at(-1), entry = { seq, time, block, ...fields };
    block.entries.push(entry);
    block.version++;
    return entry;
  }

  #say(event, key, text) {
    if (!text) return;
    if (!this.#open.has(key)) this.#open.set(key, this.#push(event, { type: 'message' }));
    this.#change(key, () => ({ text }));
  }

  #change(key, change) {
    const entry = this.#open.get(key);
    if (!entry) return;
    Object.assign(entry, change(entry));
    entry.block.version++;
  }

  #close(key, change) {
    this.#change(key, change);
    this.#open.delete(key);
  }

  /** An approval outlives its process; a message or a tool call does not. */
  #cutOff() {
    for (const [key, entry] of this.#open) {
      if (entry.type !== 'approval') this.#close(key, () => ({ outcome: 'unknown' }));
    }
  }
}
