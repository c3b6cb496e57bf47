"""About the least that passes for an MCP server: no library, no schemas, bare results and bare errors."""
import json
import sys


def greet(name="world"):
    """Greets someone by name."""
    return f"Hello, {name}!"


def divide(a, b):
    """Divides a by b."""
    return {"quotient": a / b}


TOOLS = {tool.__name__: tool for tool in (greet, divide)}


def handle(method, params):
    if method == "initialize":
        return {"name": "minimal", "version": "1.0"}
    if method == "tools/list":
        return {"tools": [{"name": name, "description": tool.__doc__} for name, tool in TOOLS.items()]}
    if method == "tools/call":
        return TOOLS[params["name"]](**params["arguments"])
    raise ValueError(f"unknown method {method}")


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = {"result": handle(request["method"], request.get("params"))}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply}), flush=True)
