"""A real scheduler and worker processes, started with Dask's own commands, on loopback."""

import json
import os
import subprocess
import sys
import time

from distributed import Client


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


class Cluster:
    def __init__(self, folder, protocol="tcp"):
        self.folder, self.protocol, self.workers = folder, protocol, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", "--no-dashboard", f"--scheduler-file={file}")
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def _start(self, *arguments, env=None):
        loopback = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--protocol={self.protocol}"
        command = [sys.executable, "-m", "dask", *arguments, *loopback]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | (env or {}), stderr=subprocess.DEVNULL)

    def add_workers(self, count, env=None, options=()):
        options = "--nthreads=1", "--no-nanny", "--no-dashboard", f"--local-directory={self.folder}", *options
        self.workers += [self._start("worker", self.address, *options, env=env) for _ in range(count)]
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))

    def kill_workers(self, count=None):
        for worker in self.workers[:count]:
            worker.kill()
            worker.wait()
            self.workers.remove(worker)
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))

    def with_workers(self, count):
        """Some may have died in the last test."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        self.add_workers(count - len(self.workers))
        return self

    def close(self):
        self.client.close()
        for process in *self.workers, self.scheduler:
            process.kill()
            process.wait()
