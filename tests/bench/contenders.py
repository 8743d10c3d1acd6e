"""SagaFlow and its peer behind one interface. Each gets its own throw-away HOME with the same SKILL.md in it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from sagaflow.testing import call
from tests.support import REPOSITORY, command, git_project, until, write_files

PEER = "sagaflow==0.10.26"
PEER_FOLDER = REPOSITORY / ".cache" / "peer"
SKILL = "---\nname: bench\ndescription: Work through the task\n---\nWork through the task with your tools.\n"


def install_peer():
    """It has our import name, so it needs a virtualenv of its own."""
    if not (PEER_FOLDER / "bin" / "sagaflow").exists():
        uv = shutil.which("uv")
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, PEER_FOLDER], check=True)
        subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "-p", PEER_FOLDER, PEER], check=True)


class Contender:
    def __init__(self, folder, model):
        self.home = write_files(folder / f"home-{self.name}", {".claude/skills/bench/SKILL.md": SKILL})
        files = {f"src/module_{number}.py": f"VALUE = {number}\n" * 40 for number in range(50)}
        self.project = git_project(folder / f"project-{self.name}", files)
        path = f"{Path(self.program).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | model.environment | {"HOME": str(self.home), "PATH": path}

    def start(self, *words):
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            [self.program, *words], env=self.environment, cwd=self.project, stdin=quiet, stdout=quiet, stderr=quiet
        )

    def timed(self, *words):
        began = time.perf_counter()
        code = self.start(*words).wait()
        assert code == 0, f"{self.name} {words} ended with {code}"
        return time.perf_counter() - began

    def run(self):
        return self.timed("launch", "bench", "--await")


class Ours(Contender):
    name = "sagaflow"
    program = command()

    def make_cold(self):
        """Nothing is running, not even the server."""
        self.stop()

    def stop(self):
        self.timed("worker", "stop")

    def worker(self):
        status = subprocess.check_output([self.program, "worker", "status", "--json"], env=self.environment)
        return psutil.Process(json.loads(status)["worker_pid"])

    def after_kill(self):
        pass

    def shell(self, line):
        return call("Bash", command=line)

    def delegate(self, task):
        return call("Agent", description="worker", prompt=task)


class Peer(Contender):
    name = "peer"
    program = str(PEER_FOLDER / "bin" / "sagaflow")
    server = None

    def make_cold(self):
        """It starts no server, so a stock one is up already. It is a new one, as the old lists a dead worker."""
        self.stop()
        database = self.home / f"temporal-{time.time_ns()}.db"
        words = [os.environ["SAGAFLOW_TEMPORAL_BIN"], "server", "start-dev", "--headless", "--db-filename", database]
        self.server = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", 7233)):
                return True

        until(listens)
        time.sleep(2)  # so that none of the server's own start is charged to the peer

    def stop(self):
        for process in self._workers():
            process.kill()
        if self.server:
            self.server.kill()
            self.server.wait()

    def worker(self):
        return max(self._workers(), key=lambda process: process.memory_info().rss)

    def after_kill(self):
        self.start("worker", "run")

    def shell(self, line):
        return call("bash", command=line)

    def delegate(self, task):
        return call("spawn_subagent", role="worker", system_prompt="Do the task.", user_prompt=task, tools=["bash"])

    def _workers(self):
        """The process table here is the benchmark's own, and the peer's HOME marks what it started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home) and "worker" in " ".join(process.cmdline()):
                    found.append(process)
        return found
