// The forms that take the gateway's key and a vendor's token. Each has the gateway try a credential before it is kept.
import { KeyRound } from 'lucide-preact';
import { useEffect, useId, useRef, useState } from 'preact/hooks';
import { connectVendor } from '../model/catalog.js';
import { type CredentialHeader, hasVendorToken } from '../model/credentials.js';
import { ProblemError } from '../model/gateway.js';
import { signIn } from '../model/session.js';
import { Notice } from './controls.js';
import { useAction, useTitle } from './hooks.js';

function cleaned(typed: FormDataEntryValue | null | undefined): string {
  const credential = String(typed).trim();
  if (/^[ -~]+$/.test(credential)) return credential;
  throw new ProblemError({ title: 'Not a credential', detail: 'It holds a character that a header cannot carry.' });
}

const withoutScheme = (credential: string): string => credential.replace(/^Bearer\s+/i, '');

interface CredentialFormProps {
  labels: string[];
  action: string;
  /** What to say when the response is a 401. */
  refusal: string;
  onSubmit(credentials: string[]): Promise<void>;
}

function CredentialForm({ labels, action, refusal, onSubmit }: CredentialFormProps) {
  const id = useId();
  const { problem, perform } = useAction();
  function submit(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const typed = new FormData(event.currentTarget).getAll('credential');
    perform(() => onSubmit(typed.map(cleaned)));
  }
  return (
    <form class="credential-form" onSubmit={submit}>
      {labels.map((label) => (
        <label key={label}>
          {label}
          <input
            type="password"
            name="credential"
            required
            autocomplete="off"
            aria-invalid={problem !== undefined}
            aria-describedby={id}
          />
        </label>
      ))}
      <button type="submit" class="primary">
        {action}
      </button>
      <p id={id} class="field-error" role="alert">
        {problem?.status === 401 ? refusal : problem?.detail}
      </p>
    </form>
  );
}

export function SignInPage({ onDone }: { onDone?: () => void }) {
  useTitle('Sign in');
  const main = useRef<HTMLElement>(null);
  useEffect(() => main.current?.querySelector('input')?.focus(), []);
  return (
    <main ref={main} class="sign-in" id="main" tabIndex={-1}>
      <div class="card">
        <KeyRound class="emblem" />
        <h1>Sign in</h1>
        <p class="muted">This gateway needs a key or a JWT. It is kept in this tab only, until you sign out.</p>
        <CredentialForm
          labels={['Key or JWT']}
          action="Sign in"
          refusal="The gateway does not accept this key."
          onSubmit={([key = '']) => signIn(withoutScheme(key)).then(onDone)}
        />
      </div>
    </main>
  );
}

export function VendorToken({ server, headers }: { server: string; headers: CredentialHeader[] }) {
  const [replacing, setReplacing] = useState(false);
  const name = server || 'this server';
  if (headers.length === 0) return null;
  if (hasVendorToken(server) && !replacing) {
    return (
      <p class="token-kept muted">
        <KeyRound /> Your token goes with calls to {name}.
        <button type="button" class="link" onClick={() => setReplacing(true)}>
          Change it
        </button>
      </p>
    );
  }
  async function connect(tokens: string[]) {
    const values = headers.map(({ name: header, prefix }, index) => {
      const token = tokens[index] ?? '';
      return [header, prefix ? prefix + withoutScheme(token) : token];
    });
    await connectVendor(server, Object.fromEntries(values));
    setReplacing(false);
  }
  return (
    <Notice tone="info" title={`Calls to ${name} take your own token`}>
      <p>It is kept in this tab, and sent to no other server.</p>
      <CredentialForm
        labels={headers.map((header) => (header.prefix ? 'Vendor token' : header.name))}
        action="Use token"
        refusal="The server denied this token."
        onSubmit={connect}
      />
    </Notice>
  );
}
