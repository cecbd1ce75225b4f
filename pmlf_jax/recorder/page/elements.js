// Builds the elements of both pages. Text only ever enters a page as text.

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A date and time in a language, or in the browser's if that is not a language's code. */
export function when(time, language) {
  const options = { dateStyle: "long", timeStyle: "short" };
  try {
    return new Date(time).toLocaleString(language, options);
  } catch {
    return new Date(time).toLocaleString(undefined, options);
  }
}
