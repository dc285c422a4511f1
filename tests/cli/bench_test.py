"""weft bench and weft demo, on the transport under test."""

import json
import os
import re
import signal
import time

from harness import ANY_PORT, KIB, MIB, PROGRAM, TRANSPORT, CommandTest, main, scrape
from process import PATIENCE_S, Process

ENDLESS = ("--test", "stream", "--count", str(1 << 50))

# Sizes with their counts. With the warm-up, 600 of 8 B and 3 of 1 MiB use a slot a second time.
MESSAGE_RUNS = ((0, 100), (8, 500), (64 * KIB - 1, 20), (64 * KIB, 20), (MIB, 10))
OPERATION_RUNS = ((8, 600), (MIB, 3))
RUNS = {
    "latency": MESSAGE_RUNS,
    "stream": MESSAGE_RUNS,
    "call": ((8, 50), (MIB, 3)),
    "tagged": OPERATION_RUNS,
    "tagged-latency": ((8, 50), (MIB, 3)),
    "put": OPERATION_RUNS,
    "get": OPERATION_RUNS,
    "atomic": ((4, 50), (8, 600)),
}
ROUNDS = 600
SPELLINGS = {64 * KIB: "64KiB", MIB: "1MiB"}
PARTS_OF_A_ROUND_TRIP = {"latency": 2, "tagged-latency": 2, "call": 1}


class Bench(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        options = ("--transport", TRANSPORT, "--metrics", ANY_PORT)
        self.server = self.weft("bench", "--listen", ANY_PORT, *options)

    def client(self, *options: str) -> Process:
        return self.weft("bench", self.server.await_address(), "--transport", TRANSPORT, *options)

    def messages_received(self) -> float:
        return scrape(self.server).get("weft_messages_received_total", 0)

    def await_traffic(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while self.messages_received() < 100:
            self.assertLess(time.monotonic(), deadline)

    def test_json_describes_a_verified_run_of_each_test_and_size(self) -> None:
        for test, runs in RUNS.items():
            for size, count in runs:
                text = SPELLINGS.get(size, str(size))
                with self.subTest(test=test, size=size):
                    before = self.messages_received()
                    client = self.client(
                        "--test", test, "--size", text, "--count", str(count), "--verify", "--json"
                    )
                    output = client.read()
                    client.expect_exit(0)
                    if test in ("latency", "stream"):
                        self.assertGreater(self.messages_received() - before, count)
                    self.check_report(output, test, size, count)
        self.server.send_signal(signal.SIGTERM)
        self.server.expect_exit(0)

    def test_each_test_runs_with_each_other_kind_of_threading(self) -> None:
        for threading in ("own_threads", "host_first"):
            options = ("--transport", TRANSPORT, "--threading", threading)
            server = self.weft("bench", "--listen", ANY_PORT, *options)
            runs = [(test, ()) for test in RUNS] + [("call", ("--blocking",))]
            for test, more in runs:
                with self.subTest(threading=threading, test=test, more=more):
                    run = ("--test", test, "--count", str(ROUNDS), "--verify", "--json", *more)
                    client = self.weft("bench", server.await_address(), *options, *run)
                    output = client.read()
                    client.expect_exit(0)
                    self.check_report(output, test, 8, ROUNDS)
                    report = json.loads(output)
                    self.assertEqual(report["threading"], threading)
                    self.assertEqual(report["blocking"], bool(more))
            server.send_signal(signal.SIGTERM)
            server.expect_exit(0)

    def test_blocking_calls_need_a_thread_to_turn_the_shard(self) -> None:
        self.client("--test", "call", "--blocking").expect_exit(2, "--threading own_threads")

    def test_payloads_from_a_region_arrive_intact(self) -> None:
        run = ("--test", "stream", "--size", "1MiB", "--count", "3", "--verify", "--json")
        client = self.client(*run, "--from-region")
        output = client.read()
        client.expect_exit(0)
        self.check_report(output, "stream", MIB, 3)

    def test_scattered_ranges_arrive_intact(self) -> None:
        for test, more in (("put", ()), ("get", ("--touch",)), ("get", ("--from-region",))):
            with self.subTest(test=test, more=more):
                run = ("--test", test, "--size", "100", "--count", "3", "--verify", "--json")
                client = self.client(*run, "--ranges", "2000", *more)
                report = json.loads(client.read())
                client.expect_exit(0)
                self.assertEqual((report["ranges"], report["verified"]), (2000, True))
                self.assertAlmostEqual(report["bytes_per_s"] * report["elapsed_s"], 600_000, 3)

    def test_lent_messages_arrive_intact(self) -> None:
        for test in ("latency", "stream"):
            with self.subTest(test=test):
                run = ("--test", test, "--size", "1MiB", "--count", "5", "--verify", "--json")
                client = self.client(*run, "--lend", "--touch")
                output = client.read()
                client.expect_exit(0)
                self.check_report(output, test, MIB, 5)
                self.assertTrue(json.loads(output)["lent"] and json.loads(output)["touched"])

    def check_report(self, output: bytes, test: str, size: int, count: int) -> None:
        report = json.loads(output)
        self.assertEqual(
            [report[key] for key in ("test", "transport", "size", "count", "verified")],
            [test, TRANSPORT, size, count, True],
        )
        self.assertAlmostEqual(report["messages_per_s"] * report["elapsed_s"], count, 3)
        self.assertAlmostEqual(report["bytes_per_s"] * report["elapsed_s"], count * size, 3)
        self.assertEqual("latency_ns" in report, test in PARTS_OF_A_ROUND_TRIP)
        if latency := report.get("latency_ns"):
            elapsed_ns = report["elapsed_s"] * 1e9
            parts = PARTS_OF_A_ROUND_TRIP[test]
            self.assertAlmostEqual(latency["mean"], elapsed_ns / count / parts, delta=0.1)
            self.assertTrue(0 < latency["p50"] <= latency["p99"] <= latency["p999"], latency)
            # No more than half of any samples can exceed twice their mean.
            self.assertLessEqual(latency["p50"], 2 * latency["mean"])
            self.assertLess(latency["p999"], elapsed_ns / parts)

    def test_the_server_outlives_a_client_that_dies(self) -> None:
        doomed = self.client(*ENDLESS)
        self.await_traffic()
        doomed.send_signal(signal.SIGKILL)
        client = self.client("--count", "100")
        self.assertRegex(client.read().decode(), f"over {TRANSPORT}: 100 round trips of 8 B")
        client.expect_exit(0)
        self.server.send_signal(signal.SIGINT)
        self.server.expect_exit(0)

    def test_a_client_whose_server_leaves_fails_and_prints_no_figures(self) -> None:
        client = self.client(*ENDLESS, "--json")
        self.await_traffic()
        self.server.send_signal(signal.SIGTERM)
        self.server.expect_exit(0)
        self.assertEqual(client.read(), b"")
        client.expect_exit(1, "lost the server")


class Demo(CommandTest):
    def test_it_breaks_the_link_and_loses_nothing(self) -> None:
        # Its two processes must agree, whatever a container's variables say.
        environment = os.environ | {"WEFT_CFG_KEY_FILE": str(self.folder / "cluster.key")}
        (self.folder / "cluster.key").write_bytes(self.weft("keygen").read())
        command = [PROGRAM, "demo", "--transport", TRANSPORT]
        demo = self.enterContext(Process(command, environment=environment))
        report = demo.read().decode()
        demo.expect_exit(0)
        self.assertRegex(report, rf"\n{TRANSPORT}\n  rate +[1-9][\d.]* .?B/s")
        pause = re.search(r"pause +[1-9][\d.]* .?s at the median, over (\d+) broken links", report)
        assert pause, report
        self.assertGreaterEqual(int(pause[1]), 5)
        self.assertRegex(report, r"loss +0 of [1-9]\d* messages lost; 0 repeated")


if __name__ == "__main__":
    main()
