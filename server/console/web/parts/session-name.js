// The name of a session of which only the ID is at hand.
import { html } from '../core/ui.js';
import { get, sessionPath } from '../core/api.js';
import { useResource } from '../core/data.js';
import { nameOf, shortID } from '../core/format.js';
import { visible } from './basics.js';

const names = new Map(); // a session's name never changes

function lookUp(id) {
  if (!names.has(id)) {
    names.set(id, get(sessionPath(id)).then(nameOf, (error) => {
      if (error.passing) names.delete(id);
      return shortID(id);
    }));
  }
  return names.get(id);
}

export const SessionName = ({ id }) => visible(useResource(() => lookUp(id), [id]).data ?? shortID(id));

export const SessionLink = ({ id }) => html`<a href="#/sessions/${id}"><${SessionName} id=${id} /></a>`;
