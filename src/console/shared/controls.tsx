// Small controls that several screens use.
import { Check, CircleAlert, Copy, Info, TriangleAlert } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Problem } from '../model/gateway.js';
import { clipped, count } from './format.js';
import { useConfirmation } from './hooks.js';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'plain';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Notice({ tone, title, children }: { tone: Tone; title: string; children?: ComponentChildren }) {
  const Icon = tone === 'bad' ? CircleAlert : tone === 'warn' ? TriangleAlert : Info;
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : undefined}>
      <Icon />
      <div>
        <strong>{title}</strong>
        {children}
      </div>
    </div>
  );
}

/** Why the button beside it did not do its work. */
export function ActionError({ problem }: { problem: Problem | undefined }) {
  return problem ? (
    <span class="field-error" role="alert">
      {problem.detail}
    </span>
  ) : null;
}

interface SwitchProps<Option> {
  label: string;
  options: readonly Option[];
  value: Option;
  onChange(option: Option): void;
}

/** A row of buttons, one of which is pressed. */
export function Switch<Option extends string>({ label, options, value, onChange }: SwitchProps<Option>) {
  return (
    <fieldset class="switch" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}

function copy(text: string): Promise<void> {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // A page served over plain HTTP has no `navigator.clipboard`.
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill, { once: true });
  return document.execCommand('copy') ? Promise.resolve() : Promise.reject(new Error('The browser did not copy.'));
}

export function CopyButton({ label = 'Copy', text }: { label?: string; text: () => string }) {
  const [copied, confirm] = useConfirmation();
  return (
    <button
      type="button"
      class="quiet"
      aria-label={copied ? 'Copied' : label}
      onClick={() => copy(text()).then(confirm)}
    >
      {copied ? <Check /> : <Copy />}
      <span class="wide-only" aria-live="polite">
        {copied ? 'Copied' : label}
      </span>
    </button>
  );
}

/** A region that scrolls, which a keyboard must be able to reach. */
export function Scroller(props: { label: string; class?: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll only what has the focus.
    <section class={`scroller ${props.class ?? ''}`} tabIndex={0} aria-label={props.label}>
      {props.children}
    </section>
  );
}

/** Text of any length. It shows `limit` characters at first, and twenty times as many after each press of More. */
export function LongText({ text, limit }: { text: string; limit: number }) {
  const [shown, setShown] = useState(limit);
  return (
    <>
      {clipped(text, shown)}
      {text.length > shown && (
        <button type="button" class="link" onClick={() => setShown(shown * 20)}>
          More
        </button>
      )}
    </>
  );
}

/** The first `step` items of a list that may be very long, and the button that shows further ones. */
export function useFirst<Item>(items: Item[], step: number): [Item[], ComponentChildren] {
  const [shown, setShown] = useState(step);
  const hidden = items.length - shown;
  const button = hidden > 0 && (
    <button type="button" class="link show-more" onClick={() => setShown(shown + step)}>
      Show {hidden > step ? `${count(step)} more of ${count(hidden)}` : `${count(hidden)} more`}
    </button>
  );
  return [items.slice(0, shown), button];
}
