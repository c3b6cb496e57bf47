// Keeps the status page current. A key that is typed in stays in this page's memory.
const REFRESH_MS = 2000;
let key;

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: 'text/html', ...(key && { 'X-API-Key': key }) } });
  const fresh = new DOMParser().parseFromString(await response.text(), 'text/html');
  document.querySelector('main').replaceWith(fresh.querySelector('main'));
  if (!response.ok) document.querySelector('main p').textContent = 'That key is not an admin key.';
}

function markStale() {
  document.querySelector('main').classList.add('stale');
}

document.addEventListener('submit', (event) => {
  event.preventDefault();
  key = event.target.elements.key.value;
  refresh().catch(markStale);
});

setInterval(() => document.hidden || document.querySelector('form') || refresh().catch(markStale), REFRESH_MS);
