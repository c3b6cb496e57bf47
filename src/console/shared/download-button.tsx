import { Download } from 'lucide-preact';
import type { GatewayRequest } from '../model/gateway.js';
import { ActionError } from './controls.js';
import { saveResponse } from './download.js';
import { useAction } from './hooks.js';

export function DownloadButton({ label, request, name }: { label: string; request: GatewayRequest; name: string }) {
  const { problem, perform } = useAction();
  return (
    <span class="action">
      <button type="button" onClick={() => perform(() => saveResponse(request, name))}>
        <Download /> {label}
      </button>
      <ActionError problem={problem} />
    </span>
  );
}
