"""The language server, message by message."""

import json
import re
import subprocess

from conftest import TFP


def converse(*messages):
    texts = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
    opening = [{"id": 0, "method": "initialize", "params": {"capabilities": {}}}, {"method": "initialized"}]
    texts[:0] = [json.dumps({"jsonrpc": "2.0"} | message) for message in opening]
    sent = "".join(f"Content-Length: {len(text)}\r\n\r\n{text}" for text in texts)
    done = subprocess.run([TFP, "lsp"], input=sent.encode(), capture_output=True, timeout=60, check=False)
    return done.returncode, [json.loads(text) for text in re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[2:]]


def test_after_shutdown_requests_are_invalid_until_exit():
    late = [{"method": "$/cancelRequest", "params": {"id": 9}}, {"id": 2, "method": "textDocument/hover"}]
    status, answers = converse({"id": 1, "method": "shutdown"}, *late, {"method": "exit"})
    assert (status, answers[0]["result"], answers[1]["error"]["code"]) == (0, None, -32600)
    assert converse({"method": "exit"})[0] == 1


def test_uris_are_percent_encoded(tfp):
    tfp.put("a b/50% é#.tfp", "let x = 1")
    document = {"uri": (tfp.folder / "a b/c d/main.tfp").as_uri().replace("file://", "file://localhost")}
    (tfp.folder / "a b/c d").mkdir()
    opened = {"textDocument": document | {"text": 'import "../50% é#.tfp" as other\nother.x'}}
    place = {"textDocument": document, "position": {"line": 0, "character": 12}}
    _, (published, found) = converse(
        {"method": "textDocument/didOpen", "params": opened},
        {"id": 1, "method": "textDocument/definition", "params": place},
        {"method": "exit"},
    )
    assert published["params"] == document | {"diagnostics": []}
    assert found["result"]["uri"] == (tfp.folder / "a b/50% é#.tfp").as_uri()
