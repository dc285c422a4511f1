"""weft check, on the transport under test."""

import json

from harness import ANY_PORT, TRANSPORT, CommandTest, main

OPERATIONS = ["messages", "large messages", "loans", "tagged messages", "calls", "puts", "gets"]
STEPS = ["link", *OPERATIONS, "transfers", "atomics", "cut links", "latency", "rate"]


class Check(CommandTest):
    def check(self, served: str, *options: str, status: int) -> bytes:
        both = self.patient_links() if TRANSPORT == "verbs" else ()
        server = self.weft("bench", "--listen", ANY_PORT, "--transport", served, *both)
        options = ("--transport", TRANSPORT, *both, *options)
        client = self.weft("check", server.await_address(), *options)
        output = b"".join(iter(lambda: client.read(1), b""))
        client.expect_exit(status)
        return output

    def test_each_step_passes_on_each_port_and_on_all_together(self) -> None:
        report = json.loads(self.check(TRANSPORT, "--json", status=0))
        [local] = [each for each in report["host"]["transports"] if each["name"] == TRANSPORT]
        ports = [port["name"] for port in local["ports"]]
        wanted = [[port] for port in ports] + ([ports] if len(ports) != 1 else [])
        self.assertEqual([path["ports"] for path in report["paths"]], wanted)
        for path in report["paths"]:
            self.assertEqual([step["name"] for step in path["steps"]], STEPS)
            self.assertEqual({step["result"] for step in path["steps"][:-2]}, {"ok"})
            for step in path["steps"][-2:]:
                self.assertGreater(step["figure"], 0)
                self.assertEqual(step["result"], "slow" if step["remedy"] else "ok")

    def test_a_device_that_is_not_there_fails_although_another_transport_works(self) -> None:
        server = self.weft("bench", "--listen", ANY_PORT)
        wanted = ("--transport", "verbs,tcp", "--devices", "mlx5_99", "--json")
        client = self.weft("check", server.await_address(), *wanted)
        paths = json.loads(b"".join(iter(lambda: client.read(1), b"")))["paths"]
        client.expect_exit(1, "1 of the checks failed")
        self.assertEqual([path["steps"][0]["result"] for path in paths], ["failed", "ok"])
        self.assertEqual(paths[0]["ports"], ["mlx5_99"])

    def test_a_transport_that_the_server_lacks_fails_with_a_remedy(self) -> None:
        table = self.check("shm" if TRANSPORT == "tcp" else "tcp", status=1).decode()
        self.assertRegex(
            table, r"\n  link +failed +cannot connect.*\n +remedy: .*the server this transport"
        )
        self.assertNotIn("messages", table)


if __name__ == "__main__":
    main()
