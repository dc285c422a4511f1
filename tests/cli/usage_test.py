"""Help, wrong usage, bad input that shows before any peer is involved, info and installing."""

import json
import os
import re
import socket
import subprocess

from harness import ANY_PORT, PROGRAM, CommandTest, main, unusable
from process import Process


class Usage(CommandTest):
    def test_every_help_shows_an_example(self) -> None:
        for command in ("", "demo", "info", "send", "recv", "bench", "status", "keygen"):
            with self.subTest(command):
                run = self.weft(*command.split(), "--help")
                self.assertRegex(run.read().decode(), rf"Examples?:\n  .*weft {command}")
                run.expect_exit(0)

    def test_wrong_usage_exits_2_and_names_the_mistake(self) -> None:
        peer = self.unanswered_address()
        cases: list[tuple[list[str], str]] = [
            ([], "a command"),
            (["sned"], "sned"),
            (["send"], "ADDR"),
            (["recv"], "--listen"),
            (["bench"], "ADDR or --listen"),
            (["info", "--xml"], "--xml"),
            (["bench", peer, "--listen", ANY_PORT], "excludes"),
            (["bench", peer, "--test", "speed"], "call, tagged, tagged-latency, put, get and"),
            (["bench", peer, "--test", "atomic", "--size", "16"], "4 or 8"),
            (["bench", peer, "--size", "0", "--test", "atomic"], "4 or 8"),
            (["bench", peer, "--test", "atomic", "--from-region"], "no payload"),
            (["bench", peer, "--test", "atomic", "--touch"], "no payload"),
            (["bench", peer, "--ranges", "2"], "put or get"),
            (["bench", peer, "--test", "get", "--ranges", "1500001"], "at most 1500000"),
            (["bench", peer, "--test", "get", "--ranges", "1025", "--size", "1MiB"], "1GiB in all"),
            (["bench", peer, "--test", "call", "--lend"], "latency or stream"),
            (["bench", peer, "--size", "4kb"], "4KiB"),
            (["bench", peer, "--size", "2GiB"], "largest"),
            (["bench", peer, "--size", "17179869184GiB"], "not a size"),
            (["bench", peer, "--count", "0"], "above zero"),
            (["bench", peer, "--count=-1"], "above zero"),
            (["send", peer, "--transport", "shm,pigeon"], "pigeon"),
            (["send", peer, "--transport", "shm,"], "--transport"),
            (["send", peer, "--session-timeout", "30"], "30s"),
            (["send", peer, "--session-timeout", "0s"], "at least 1 ms"),
            (["send", peer, "--metrics", "9100"], "--metrics"),
            (["send", peer, "--key-file", ""], "--key-file"),
            (["send", peer, "--encrypt", "yes"], "tcp, all, none"),
            (["status", peer, "--config", str(self.folder / "absent.toml")], "absent.toml"),
        ]
        for arguments, mistake in cases:
            with self.subTest(arguments):
                run = self.weft(*arguments)
                self.assertEqual(run.read(), b"")
                run.expect_exit(2, mistake, "--help")

    def test_a_malformed_address_is_quoted(self) -> None:
        for address in ("127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:x", "[::1:7400"):
            for command in (["send"], ["recv", "--listen"]):
                with self.subTest([*command, address]):
                    self.weft(*command, address).expect_exit(2, re.escape(address))


class Options(CommandTest):
    def test_flags_go_over_variables_and_those_over_the_file(self) -> None:
        config = self.folder / "weft.toml"
        config.write_text('name = "file"\nshards = 2\n')
        for variables, flags, name in (
            ({}, [], "file"),
            ({"WEFT_CFG_NAME": "variable"}, [], "variable"),
            ({"WEFT_CFG_NAME": "variable"}, ["--name", "flag"], "flag"),
        ):
            command = [PROGRAM, "recv", "--listen", ANY_PORT, *flags, "--config", str(config)]
            with Process(command, environment=os.environ | variables) as node:
                status = self.weft("status", node.await_address(), "--json")
                report = json.loads(status.read())
                self.assertEqual(report["name"], name)
                self.assertNotIn("runtime/shard-1", [actor["path"] for actor in report["actors"]])


class BadInput(CommandTest):
    def test_a_missing_file_is_named_without_waiting_for_the_receiver(self) -> None:
        sender = self.sender(self.unanswered_address(), str(self.folder / "absent"))
        sender.expect_exit(1, "absent: No such file")
        self.assertNotIn("waiting", sender.errors)

    def test_a_directory_is_not_a_file(self) -> None:
        self.sender(self.unanswered_address(), str(self.folder)).expect_exit(1, "is a directory")

    def test_a_busy_port_is_named(self) -> None:
        holder = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        busy = f"127.0.0.1:{holder.getsockname()[1]}"
        self.receiver(listen=busy).expect_exit(1, busy, "in use")
        self.weft("bench", "--listen", busy).expect_exit(1, busy, "in use")
        self.receiver("--metrics", busy).expect_exit(1, busy)

    def test_listening_beyond_loopback_has_to_be_asked_for(self) -> None:
        self.receiver(listen="0.0.0.0:0").expect_exit(1, "--key-file", "--allow-unauthenticated")

    def test_an_unusable_transport_comes_with_its_reason_and_remedy(self) -> None:
        problem = unusable("verbs")
        if problem is None:
            self.skipTest("this machine has RDMA, so no transport is unusable")
        self.assertTrue(all(problem))
        patterns = [re.escape(text) for text in problem]
        for command in (["recv", "--listen", ANY_PORT], ["send", self.unanswered_address()]):
            self.weft(*command, "--transport", "verbs").expect_exit(1, *patterns)
        for command, status in ((["info"], 0), (["demo", "--transport", "verbs"], 1)):
            run = self.weft(*command)
            self.assertRegex(run.read().decode(), "(?s)" + ".*".join(patterns))
            run.expect_exit(status)


class Info(CommandTest):
    def test_json_has_each_transport_and_the_limits_in_force(self) -> None:
        script = 'ulimit -S -l 64 -n 200 && exec "$0" info --json'
        run = self.enterContext(Process(["bash", "-c", script, PROGRAM]))
        info = json.loads(run.read())
        run.expect_exit(0)
        usable = {each["name"]: each["usable"] for each in info["transports"]}
        self.assertEqual(set(usable), {"shm", "verbs", "ud", "tcp"})
        self.assertTrue(usable["shm"] and usable["tcp"])
        self.assertEqual(info["limits"], {"memlock_bytes": 65536, "descriptors": 200})

    def test_output_that_cannot_be_written_is_a_failure(self) -> None:
        with open("/dev/full", "wb") as full:
            self.weft("info", stdout=full).expect_exit(1, "No space left")


class Installing(CommandTest):
    def test_the_command_lands_in_bin_and_runs(self) -> None:
        install = [os.environ["WEFT_CMAKE"], "--install", os.environ["WEFT_BUILD"]]
        subprocess.run([*install, "--prefix", self.folder], check=True, timeout=60)
        run = self.enterContext(Process([str(self.folder / "bin" / "weft"), "--version"]))
        self.assertRegex(run.read(), rb"^weft \d+\.\d+\.\d+\n$")
        run.expect_exit(0)


if __name__ == "__main__":
    main()
