// The command that the suite starts, for every scenario at once. It only hands its scenario to run.js, which plays a
// few at a time: fifty gateways starting together would miss the deadlines that some scenarios measure.
import { connect } from 'node:net';

const { MCP_CONFORMANCE_SCENARIO: name, MCP_CONFORMANCE_CONTEXT: context = '{}' } = process.env;
const [port, url] = process.argv.slice(2);

connect(Number(port), '127.0.0.1')
  .end(JSON.stringify({ name, url, context: JSON.parse(context) }))
  .resume();
