// An empty Fastify app, for the time that any such server takes to start.
import Fastify from 'fastify';

await Fastify()
  .post('/:server/:tool', async () => ({}))
  .listen({ port: Number(process.argv[2]), host: '127.0.0.1' });
