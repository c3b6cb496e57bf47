import { render } from 'preact';
import { App } from './app.js';
import { loadCatalog } from './model/catalog.js';
import { browserKeepsDigits } from './model/json.js';
import { identify } from './model/session.js';

if (browserKeepsDigits) {
  loadCatalog();
  identify();
  render(<App />, document.body);
} else {
  document.body.textContent =
    'This browser would round long numbers. The console needs Chrome 117, Firefox 135, Safari 18.4 or later.';
}
