// Markdown, drawn from the lexer's tokens as elements. No string becomes markup:
// HTML is shown as it was written, and an image is a link, which loads nothing.
import { html, useMemo } from '../core/ui.js';
import { lexer } from '../lib/marked.js';
import { visible } from './basics.js';

const longest = 50_000; // beyond it, lexing could freeze the page
const entities = { amp: '&', lt: '<', gt: '>', quot: '"', '#39': "'", nbsp: '\u00a0' };

const inner = (token) => token.tokens?.map(draw) ?? token.text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name) => entities[name]);
const tag = (name) => (token) => html`<${name}>${inner(token)}<//>`;

function link(token) {
  if (!/^https?:\/\//i.test(token.href)) return token.raw;
  return html`<a href=${token.href} title=${token.href} target="_blank" rel="noopener noreferrer">${token.text ? inner(token) : token.href}</a>`;
}

const drawers = {
  paragraph: tag('p'), heading: tag('h4'), blockquote: tag('blockquote'), strong: tag('strong'), em: tag('em'), del: tag('del'), list_item: tag('li'),
  link, image: link, text: inner,
  escape: (token) => token.text,
  space: () => null,
  def: () => null,
  br: () => html`<br />`,
  hr: () => html`<hr />`,
  checkbox: (token) => (token.checked ? '☑ ' : '☐ '),
  code: (token) => html`<pre>${visible(token.text)}</pre>`,
  codespan: (token) => html`<code>${visible(token.text)}</code>`,
  list: (token) => html`<${token.ordered ? 'ol' : 'ul'} start=${token.start || undefined}>${token.items.map(draw)}<//>`,
  table: (token) => html`<div class="table"><table>
    <thead><tr>${token.header.map(tag('th'))}</tr></thead>
    <tbody>${token.rows.map((row) => html`<tr>${row.map(tag('td'))}</tr>`)}</tbody>
  </table></div>`,
};

const draw = (token) => (drawers[token.type] ? drawers[token.type](token) : token.raw);

function drawAll(text) {
  try {
    if (text.length <= longest) return lexer(text).map(draw);
  } catch { /* nested too deeply */ }
  return html`<p class="verbatim">${text}</p>`;
}

export function Markdown({ text }) {
  return useMemo(() => html`<div class="markdown">${drawAll(text)}</div>`, [text]);
}
