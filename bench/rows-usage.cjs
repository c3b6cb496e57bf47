// Loaded before a measured program, to print what the process has used when it exits.
process.on('exit', () => require('node:fs').writeSync(1, JSON.stringify(process.resourceUsage())));
