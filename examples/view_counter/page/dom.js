// @ts-check
// Small helpers for the page's elements, numbers and requests.

const TIMEOUT_MS = 10_000;

export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {string} selector @param {ParentNode} root */
export function find(selector, root = document) {
  return /** @type {HTMLElement} */ (root.querySelector(selector));
}

/** Leaves equal text alone, which keeps a selection and spares screen readers a repeat.
 * @param {HTMLElement} element @param {string} text */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Spells out characters that would hide or reorder the rest of a name.
 * @param {string} page */
export function visible(page) {
  return page.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\ufeff]/gu, encodeURIComponent);
}

/** Gives the parent this many children, and keeps those that it has.
 * @param {Element} parent @param {number} count @param {string} template */
export function resize(parent, count, template) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(template));
  while (parent.children.length > count) parent.lastElementChild?.remove();
  while (parent.children.length < count) parent.append(find("*", content).cloneNode(true));
  return /** @type {HTMLElement[]} */ ([...parent.children]);
}

/** The route's JSON, or `undefined` if it fails.
 * @template T @param {string} route @returns {Promise<T | undefined>} */
export async function load(route) {
  try {
    const response = await fetch(route, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}
