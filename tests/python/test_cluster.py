"""run_many on a real Dask cluster, on loopback."""

import logging
import os
import signal
import threading
import time
from unittest import mock

import kern_sandbox as kern
from distributed import Client, LocalCluster

from support import Case, eventually, processes


class Cluster(Case):
    def holdings(self):
        return list(self.private.glob("kern-*/*")), self.sleepers()  # Dask keeps fds and a process

    def assert_nothing_is_left(self, before):
        eventually(lambda: self.holdings() == before)  # each worker's kern-cell clears up after it

    def connect(self):
        # Dask would otherwise ask for the route to a public address, to learn the machine's own.
        local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
        local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **local)
        return self.use(Client(self.use(cluster)))

    def test_a_worker_keeps_its_templates_from_job_to_job(self):
        client = self.connect()
        # What is forked from one template has its hash seed, and any other interpreter has another.
        seed = "print(hash('a'))"

        def seeds(jobs, **settings):
            results = list(kern.run_many(jobs, executor=client.get_executor(), workers=32, **settings))
            self.assertEqual({(result.started, result.success) for result in results}, {("forked", True)})
            return {result.stdout for result in results}

        def with_a_pause():
            yield from [seed] * 50
            time.sleep(5)  # longer than a sandbox of run_code stays
            yield from [seed] * 50

        usual = seeds(with_a_pause())
        self.assertLessEqual(len(usual | seeds([seed] * 100)), 2)
        with_args = seeds([seed] * 100, args=["--hostname=judge"])
        self.assertLessEqual(len(with_args), 2)
        # An option may name a file that has changed since, so another batch starts anew.
        self.assertFalse(with_args & seeds([seed] * 10, args=["--hostname=judge"]))

    def test_a_worker_is_killed_midway(self):
        client = self.connect()
        workers = set(client.run(os.getpid).values())
        shared = self.dir / "shared"
        shared.mkdir()
        killed = []

        def kill_the_sleepers_worker():
            eventually(self.sleepers)
            parents, pid = {pid: parent for pid, parent, _ in processes()}, self.sleepers()[0]
            while pid not in workers:
                pid = parents[pid]
            os.kill(pid, signal.SIGKILL)
            killed.append(pid)

        # It hangs the first time, and is run again elsewhere.
        victim = {"argv": ["sh", "-c", f"mkdir /s/tried 2>/dev/null && sleep {self.mark}; echo again"]}
        same = "import os; print(os.urandom(8).hex())"
        jobs = [
            *(f"print({n})" for n in range(10)),
            victim,
            {"code": "while 1: 0", "timeout_s": 0.2},
            *[same] * 10,
        ]
        killer = threading.Thread(target=kill_the_sleepers_worker)
        killer.start()
        # The machine that submits needs no kern.
        with mock.patch("kern_sandbox._session.locate", side_effect=AssertionError):
            results = list(
                kern.run_many(jobs, executor=client.get_executor(), mounts={shared: "/s"}, timeout_s=80)
            )
        killer.join()

        self.assertEqual((len(workers), len(killed)), (2, 1))
        self.assertEqual(
            [result.stdout for result in results[:11]], [*(f"{n}\n" for n in range(10)), "again\n"]
        )
        self.assertEqual(results[11].fault.type, "timeout")
        self.assertEqual(len({result.stdout for result in results[12:] if result}), 10)
        eventually(lambda: not self.sleepers())
