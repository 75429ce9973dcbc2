"""A real terminal: one pane of a private tmux server, running a shell."""

import os
import shlex
import subprocess
import time

import psutil

from support.cli import LOOPPROF, wait_for

_MODES = "#{alternate_on} #{cursor_flag} #{wrap_flag} #{mouse_any_flag}"


class Terminal:
    def __init__(self, folder, socket, columns=80, lines=24):
        self.folder = folder
        self._socket = socket
        size = ["-x", columns, "-y", lines]
        self._tmux("new-session", "-d", *size, "-c", folder, "env PS1='$ ' sh -i")
        self._tty = self._ask("#{pane_tty}")
        self._shell = psutil.Process(int(self._ask("#{pane_pid}")))
        self.wait_for("$")
        self._at_first = self._state()

    def run(self, *arguments, program=LOOPPROF):
        command = shlex.join(map(str, [program, *arguments]))
        self.press(f"{command}; echo status=$?", "Enter")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self._tmux("resize-window", "-x", columns, "-y", lines)

    def text(self):
        return self._tmux("capture-pane", "-p", "-J")

    def title(self):
        return self._ask("#{pane_title}")

    def wait_for(self, *words, without=None):
        """Returns the screen once it has them all."""
        deadline_s = time.monotonic() + 30
        while True:
            text = self.text()
            if all(word in text for word in words) and not (without and without in text):
                return text
            assert time.monotonic() < deadline_s, f"waited for {words} in\n{text}"
            time.sleep(0.03)

    def process(self):
        (child,) = wait_for(self._shell.children)
        return child

    def wait_until_restored(self, status=0):
        """The command has ended, and the screen, cursor and tty modes are as they were."""
        text = self.wait_for(f"status={status}")
        assert self._state() == self._at_first
        return text

    def close(self):
        """Hangs up, as a lost connection does."""
        subprocess.run(["tmux", "-S", self._socket, "kill-server"], capture_output=True)

    def _state(self):
        settings = subprocess.check_output(["stty", "-g", "-F", self._tty])
        return self._ask(_MODES), settings

    def _ask(self, question):
        return self._tmux("display-message", "-p", question).strip()

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *map(str, arguments)]
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        for name in "COLUMNS", "LINES", "TMUX":
            environment.pop(name, None)
        return subprocess.check_output(command, env=environment, text=True)
