"""A "lines" server: one JSON line in, one JSON line out, in order. Its tools are declared in lines.jsonc."""
import json
import sys

TOOLS = {
    "say_hello": lambda name="world": f"Hello, {name}!",
    "count_words": lambda text: {"words": len(text.split())},
}

for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = {"result": TOOLS[request["tool"]](**request["arguments"])}
    except Exception as error:
        reply = {"error": str(error)}
    # Without the flush, the reply waits in Python's buffer and the call times out.
    print(json.dumps(reply), flush=True)
