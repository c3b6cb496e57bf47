// A vendor whose tools give each kind of result that the console shows.
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';

const NAMES = ['Alder Freight', 'Birch & Co', 'Cedar Labs', 'Dogwood Press', 'Elm Street Bakery', 'Fir Logistics'];

export const CUSTOMERS = Array.from({ length: 12 }, (_, index) => ({
  id: 1001 + index,
  name: NAMES[index % NAMES.length],
  plan: ['free', 'team', 'enterprise'][index % 3],
  seats: 3 + ((index * 37) % 90),
  active: index % 5 !== 3,
}));

const PAGE_SIZE = 5;
const object = (properties, ...required) => ({ type: 'object', properties, required });
const plan = { type: 'string', enum: ['free', 'team', 'enterprise'] };
const customerId = { type: 'integer', description: "The customer's id." };

/** A hundredth of a second of silence. */
function silence() {
  const header = '524946467400000057415645666d74201000000001000100401f0000401f0000010008006461746150000000';
  return Buffer.concat([Buffer.from(header, 'hex'), Buffer.alloc(80, 128)]).toString('base64');
}

const tools = {
  list_customers: {
    ...READ_ONLY,
    description: 'Lists the customers of the account, oldest first.',
    inputSchema: object({
      plan: { ...plan, description: 'Only customers on this plan.' },
      limit: { type: 'integer', minimum: 1, maximum: 100, default: PAGE_SIZE, description: 'Customers on a page.' },
      cursor: { type: 'string', description: 'The next_cursor of the page before.' },
    }),
    run({ cursor = '0', limit = PAGE_SIZE }) {
      const end = Number(cursor) + limit;
      const customers = CUSTOMERS.slice(Number(cursor), end);
      return textResult({ customers, next_cursor: end < CUSTOMERS.length ? String(end) : null });
    },
  },
  get_customer: {
    ...READ_ONLY,
    description: 'Gives one customer, with its plan and billing address.',
    inputSchema: object({ id: customerId }, 'id'),
    outputSchema: object({ id: customerId, plan, address: object({ city: { type: 'string' } }) }, 'id'),
    run(_, { raw }) {
      const customer = `{"id":${/"arguments":\s*\{\s*"id":\s*(\d+)/.exec(raw)[1]},"plan":"team","balance":1.10,"address":{"city":"Leeds"}}`;
      return `{"content":[],"structuredContent":${customer}}`;
    },
  },
  create_order: {
    description: 'Places an order for a customer, and reserves the stock.',
    inputSchema: object(
      {
        customer: customerId,
        note: { type: ['string', 'null'], maxLength: 200 },
        lines: {
          type: 'array',
          items: object({ sku: { type: 'string' }, count: { type: 'integer', minimum: 1 } }, 'sku'),
        },
        notify: { type: 'array', items: { enum: ['email', 'sms'] } },
        payment: {
          oneOf: [
            object({ kind: { const: 'invoice' }, days: { type: 'integer' } }, 'kind'),
            object({ kind: { const: 'card' }, pin: { type: 'string', format: 'password' } }, 'kind'),
          ],
        },
        labels: { type: 'object', description: 'Any labels of your own.' },
      },
      'customer',
    ),
  },
  delete_customer: {
    annotations: { destructiveHint: true },
    description: 'Deletes a customer and all of its orders, for good.',
    inputSchema: object({ id: customerId }, 'id'),
    run: () => ({ ...textResult('The customer has unpaid invoices.'), isError: true }),
  },
  get_voicemail: {
    ...READ_ONLY,
    description: "Plays a customer's latest message.",
    inputSchema: object({}),
    run: () => ({ content: [{ type: 'audio', mimeType: 'audio/wav', data: silence() }] }),
  },
  read_archive: {
    ...READ_ONLY,
    description: 'Gives closed tickets as one document.',
    inputSchema: object({ tickets: { type: 'integer' } }, 'tickets'),
    run: ({ tickets }) => textResult(Array.from({ length: tickets }, (_, id) => ({ id, subject: 'x'.repeat(90) }))),
  },
};

export const startCrm = (more = {}) => startHttpUpstream({ tools: { ...tools, ...more } });
