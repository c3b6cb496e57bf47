import { afterAll, beforeEach } from 'vitest';
import { cleanUp, cleanupMark } from './cleanup.js';

beforeEach(() => {
  const mark = cleanupMark();
  return () => cleanUp(mark);
});

afterAll(() => cleanUp());
