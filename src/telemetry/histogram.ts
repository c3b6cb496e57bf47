// prom-client's histogram checks and hashes the labels of each value that it is given, which costs a cache hit 2%, and it
// cannot be given many values at once. So each tool counts its own durations, and they are reported as one histogram.
import type { Histogram } from 'prom-client';

const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, Infinity];

type Labels = Record<string, string | number>;

export class Durations {
  #counts = BUCKETS_SECONDS.map(() => 0);
  #seconds = 0;

  add(seconds: number): void {
    (this.#counts[BUCKETS_SECONDS.findIndex((bound) => seconds <= bound)] as number)++;
    this.#seconds += seconds;
  }

  /** The series of a Prometheus histogram, in which each bucket includes the ones below it. */
  series(name: string, labels: Labels): { metricName: string; labels: Labels; value: number }[] {
    let count = 0;
    const buckets = BUCKETS_SECONDS.map((bound, index) => {
      count += this.#counts[index] as number;
      const le = bound === Infinity ? '+Inf' : bound;
      return { metricName: `${name}_bucket`, labels: { le, ...labels }, value: count };
    });
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels, value: this.#seconds },
      { metricName: `${name}_count`, labels, value: count },
    ];
  }
}

/** Makes a metric that a registry reads as it does one of its own histograms. */
export function histogramOf(name: string, help: string, all: () => { labels: Labels; durations: Durations }[]) {
  const get = async () => {
    const values = all().flatMap(({ labels, durations }) => durations.series(name, labels));
    return { name, help, type: 'histogram', values };
  };
  return { name, get } as unknown as Histogram;
}
