"""The REPL through a real terminal. $TFP is the binary."""

import os
import pty
import re
import select
import signal

import pytest

TFP = os.path.abspath(os.environ.get("TFP", "target/debug/tfp"))
EXAMPLES = os.path.join(os.path.dirname(__file__), "../examples")
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, home, **variables):
        self.child, self.line = pty.fork()
        if self.child == 0:
            os.chdir(EXAMPLES)
            os.execve(TFP, [TFP], {"TERM": "xterm", "XDG_STATE_HOME": str(home), **variables})
        self.wait_for("tfp> ")

    def wait_for(self, *texts):
        """Everything up to the texts, which must come in order."""
        seen = b""
        while not re.search(".*".join(map(re.escape, texts)), ESCAPE.sub("", seen.decode(errors="replace")), re.S):
            assert select.select([self.line], [], [], 60)[0], f"no {texts} in {seen}"
            seen += os.read(self.line, 65536)
        return seen.decode()

    def type(self, keys, *expected):
        os.write(self.line, keys.encode())
        return self.wait_for(*expected)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    os.kill(terminal.child, signal.SIGKILL)
    os.waitpid(terminal.child, 0)


def test_completion_hints_and_colours(terminal):
    shown = terminal.type("read_cs\t(", "# read_csv(path")
    assert "\x1b[34mread_csv" in shown
    terminal.type('"data/clic\t")\r', "dataset({", "tfp> ")
    terminal.type("|> map(r => r.us\t) |> batch(7, drop_r\ttrue)\r", "dataset(", "[7])", "tfp> ")
    terminal.type(":sp\t\r", "[7]), size unknown", "tfp> ")


@pytest.mark.parametrize("paste", ["\x1b[200~{}\x1b[201~\r", "{}\r"])
def test_a_pasted_script(terminal, paste):
    script = "fn twice(x) {\n  x * 2\n}\nlet ds = from_range(4)\n  |> map(twice)\nds\n  |> collect"
    terminal.type(paste.format(script.replace("\n", "\r")), "int64[4] [0, 2, 4, 6]")


def test_an_open_entry_has_its_own_prompt_and_completes(terminal):
    terminal.type("fn twice(number) {\r", "...> ")
    terminal.type("numb\t * 2\r", "...> ")
    terminal.type("}; twice(21)\r", "42", "tfp> ")


def test_ctrl_c_stops_a_run_and_keeps_the_names(terminal):
    terminal.type("let n = 6 * 7\r", "\n", "tfp> ")
    terminal.type("print(n + 1); counter() |> filter(x => x < 0) |> first\r", "43")
    terminal.type("\x03", "interrupted", "tfp> ")
    terminal.type("n\r", "42")


def test_no_color_and_history(terminal, tmp_path):
    terminal.type("batch(1)\r", "error", "tfp> ")
    plain = Terminal(tmp_path, NO_COLOR="1")
    assert not re.search(r"\x1b\[[0-9;]*m", plain.type("\x1b[A\r", "batch(1)", "error", "tfp> "))
    os.write(plain.line, b"\x04")
    assert os.waitpid(plain.child, 0)[1] == 0
