"""Real brokers and real processes, for the tests, the soak and the benchmark.

Every broker listens on a free loopback port, and everything that a rig starts ends with it.
"""

import getpass
import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from netsim.mqtt.centre.journal import Journal
from tests.forking import Fork

ROOT = Path(__file__).parent.parent.parent
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
MOSQUITTO = shutil.which("mosquitto", path=PATH)

# With these thresholds, lfc decides when ones lead zeros by three, or zeros lead by three.
SCENARIO = """
seed = 1
[[sensors]]
name = "meter"
count = 4
source = { kind = "bernoulli", p = 0.8, q = 0.2 }
flip = [0.1, 0.1]
[centres.lfc]
thresholds = [-3, 3]
[centres.efc]
thresholds = [-5, 5]
"""
LEADS = {"lfc": 3, "efc": 4}


def by_hand(symbols, lead):
    """The (hypothesis, reading) of each decision of SCENARIO, worked out without netsim."""
    level, decisions = 0, []
    for reading, symbol in enumerate(symbols, 1):
        level += 2 * symbol - 1
        if abs(level) == lead:
            decisions.append((int(level > 0), reading))
            level = 0
    return decisions


def eventually(check, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def journalled(path):
    """All symbols in order, and each (sensor, boot)'s own."""
    ordered, streams = [], defaultdict(list)
    with Journal(path) as journal:
        for run in (run for block in journal.blocks() for run in block):
            ordered += run.symbols
            streams[run.sensor, run.boot] += run.symbols
    return ordered, dict(streams)


def decided(path, centre):
    with Journal(path) as journal:
        return [(each.hypothesis, each.reading) for each in journal.decisions(centre)]


class Process:
    """A command that can be killed and started again."""

    def __init__(self, call, folder, log, forks=False, **options):
        self.call, self.folder, self.log, self.options = [*map(str, call)], folder, log, options
        self.forks = forks and self.call[0] == sys.executable
        self.start()

    def start(self):
        if self.forks:
            files = self.log.with_suffix(".out"), self.log
            self.child = Fork(self.call[1:], self.folder, *files, **self.options)
            return self
        with self.log.open("w") as log, self.log.with_suffix(".out").open("w") as out:
            self.child = subprocess.Popen(
                self.call, cwd=self.folder, stdout=out, stderr=log, **self.options
            )
        return self

    def ready(self):
        eventually(lambda: "ready" in self.stderr or self.child.poll() is not None, 120)
        assert "ready" in self.stderr, self.stderr
        return self

    @property
    def stderr(self):
        return self.log.read_text()

    @property
    def stdout(self):
        return self.log.with_suffix(".out").read_text()

    def wait(self, seconds=60):
        return self.child.wait(seconds)

    def stop(self):
        self.child.terminate()
        return self.wait()

    def kill(self):
        self.child.kill()
        self.child.wait()

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


class Peer:
    """A plain paho client, which shares no code with netsim's."""

    def __init__(self, port, topic, login=None):
        self.inbox, subscribed = queue.SimpleQueue(), threading.Event()
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        if login:
            client.username_pw_set(*login)
        client.on_connect = lambda *_: client.subscribe(topic)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: self.inbox.put(message)
        client.reconnect_delay_set(0.05, 0.2)
        client.connect("127.0.0.1", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        assert subscribed.wait(30)

    def send(self, topic, content, **options):
        payload = content if isinstance(content, str | bytes) else json.dumps(content)
        return self.client.publish(topic, payload, **options)

    def next(self):
        return json.loads(self.inbox.get(timeout=60).payload)

    def drain(self):
        return [self.inbox.get() for _ in range(self.inbox.qsize())]

    def report(self, sensor, seq, symbols, boot="b", **more):
        """Send a report, and return the `next` of its answer."""
        self.send(
            f"netsim/reports/{sensor}", {"boot": boot, "seq": seq, "symbols": symbols, **more}
        )
        answer = self.next()
        assert answer.keys() == {"boot", "next"}
        assert answer["boot"] == boot
        return answer["next"]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Job:
    """A long-running function of the Python API, in a thread."""

    def __init__(self, function, *arguments, **options):
        self._stop, self.latest, pool = threading.Event(), None, ThreadPoolExecutor(1)
        self._future = pool.submit(
            function, *arguments, watch=self._watch, stop=self._stop, **options
        )
        pool.shutdown(wait=False)
        eventually(lambda: self.latest or self._future.done(), 120)
        if self._future.done():
            self._future.result()

    def _watch(self, state):
        self.latest = state

    def result(self):
        return self._future.result(60)

    def stop(self):
        self._stop.set()
        return self.result()


class Rig(ExitStack):
    def __init__(self, folder, forks=False):
        """With `forks`, netsim starts at once, but its time and memory are not a user's."""
        super().__init__()
        self.forks = forks
        self.folder, self.port, self._logs = folder, free_port(), 0
        self.url, self.journal = f"mqtt://127.0.0.1:{self.port}", folder / "journal.db"
        self.scenario = folder / "scenario.toml"
        self.scenario.write_text(SCENARIO)

    def spawn(self, *call, env=None, **options):
        self._logs += 1
        env = {**os.environ, "PATH": PATH, "PYTHONPATH": str(ROOT), **(env or {})}
        log = self.folder / f"{self._logs}.log"
        process = Process(call, self.folder, log, self.forks, env=env, **options)
        self.callback(process.kill)
        return process

    def netsim(self, *arguments, **options):
        return self.spawn(sys.executable, "-m", "netsim", "mqtt", *arguments, **options)

    def command(self, name, *arguments, **options):
        return self.netsim(name, self.scenario, "--broker", self.url, *arguments, **options)

    def broker(self, kind="mosquitto", settings="allow_anonymous true"):
        if kind == "embedded":
            return self.netsim("broker", "--port", self.port).ready()
        config = self.folder / "mosquitto.conf"
        config.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        process = self.spawn(MOSQUITTO, "-c", config)
        eventually(lambda: listening(self.port))
        return process

    def peer(self, topic="netsim/acks/+", login=None):
        return self.enter_context(closing(Peer(self.port, topic, login)))

    def job(self, function, *arguments, **options):
        job = Job(function, self.scenario, options.pop("broker", self.url), *arguments, **options)
        self.callback(job.stop)
        return job
