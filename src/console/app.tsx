// The frame of the console, and which screen it shows.
import { Contrast, KeyRound, LogOut } from 'lucide-preact';
import type { FunctionComponent } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { BrowseScreen } from './browse/browse-screen.js';
import { catalog } from './model/catalog.js';
import { credentials } from './model/credentials.js';
import { member } from './model/json.js';
import { STATUS_SCREEN, SWAGGER_SCREEN, screen, USAGE_SCREEN } from './model/location.js';
import { gatewayUrl } from './model/root.js';
import { caller, signOut } from './model/session.js';
import { StatusScreen } from './operate/status-screen.js';
import { UsageScreen } from './operate/usage-screen.js';
import { SignInPage } from './shared/sign-in.js';

const THEME_KEY = 'mcp-rest theme';
const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(THEME_KEY) ?? 'system';

/** Going back to the system's own theme forgets the choice, so that the console follows the system again. */
function switchTheme(): void {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  dataset.theme = dataset.theme === opposite ? 'system' : opposite;
  if (dataset.theme === 'system') localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, opposite);
}

function Header({ onSignIn }: { onSignIn?: () => void }) {
  const { key, vendors } = credentials.value;
  const section = [STATUS_SCREEN, USAGE_SCREEN].includes(screen.value) ? screen.value : '/';
  const link = (to: string, label: string) => (
    <a href={`#${to}`} aria-current={section === to && 'page'}>
      {label}
    </a>
  );
  return (
    <header class="top-bar">
      <button type="button" class="skip" onClick={() => document.getElementById('main')?.focus()}>
        Skip to content
      </button>
      <a class="brand" href="#/" aria-label="mcp-rest">
        <img src={gatewayUrl('/-/console/icon.svg')} alt="" width={24} height={24} />
        <span class="wide-only">mcp-rest</span>
      </a>
      <nav aria-label="Sections">
        {link('/', 'Tools')}
        {caller.value?.monitor !== false && link(STATUS_SCREEN, 'Status')}
        {link(USAGE_SCREEN, 'Usage')}
        <a class="wide-only" href={gatewayUrl('/-/docs')}>
          Gateway routes
        </a>
      </nav>
      {caller.value?.name && <span class="caller wide-only">{caller.value.name}</span>}
      {onSignIn && (
        <button type="button" class="quiet" onClick={onSignIn}>
          <KeyRound /> Sign in
        </button>
      )}
      {(key || Object.keys(vendors).length > 0) && (
        <button type="button" class="quiet" aria-label="Sign out" onClick={signOut}>
          <LogOut /> <span class="wide-only">Sign out</span>
        </button>
      )}
      <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={switchTheme}>
        <Contrast />
      </button>
    </header>
  );
}

function BackToSwagger() {
  useEffect(() => {
    if (caller.value) location.replace(gatewayUrl('/-/docs'));
  }, [caller.value]);
  return null;
}

const SCREENS_WITH_KEY: Record<string, FunctionComponent> = {
  [STATUS_SCREEN]: StatusScreen,
  [USAGE_SCREEN]: UsageScreen,
  [SWAGGER_SCREEN]: BackToSwagger,
};

export function App() {
  const [signingIn, setSigningIn] = useState(false);
  useEffect(() => setSigningIn(false), [screen.value]);
  const Screen = member(SCREENS_WITH_KEY, screen.value);
  // With `publicDocs`, the tools can be browsed before signing in.
  const isStranger = caller.value === null;
  const wantsKey = signingIn || (Screen ? isStranger : catalog.value?.problem?.code === 'unauthenticated');
  return (
    <>
      <Header onSignIn={isStranger && !wantsKey ? () => setSigningIn(true) : undefined} />
      {wantsKey ? <SignInPage onDone={() => setSigningIn(false)} /> : Screen ? <Screen /> : <BrowseScreen />}
    </>
  );
}
