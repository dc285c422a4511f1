"""Who gets a link, on the transport under test."""

import os
import time

from harness import ANY_PORT, PROGRAM, SANITIZED, TRANSPORT, CommandTest, main, scrape
from process import Process
from tap import Flow, Tap

PROPOSAL, ANSWER = 5, 6


class Admission(CommandTest):
    def test_the_wrong_key_or_none_is_refused_and_the_server_goes_on(self) -> None:
        key = self.key_file("right")
        receiver = self.receiver("--key-file", key, "--metrics", "127.0.0.1:0")
        address = receiver.await_address()
        for options in (["--key-file", self.key_file("wrong")], []):
            before = scrape(receiver)["weft_refused_peers_total"]
            started = time.monotonic()
            self.sender(address, *options).expect_exit(1, "authentication failed")
            if TRANSPORT in ("shm", "tcp") and not SANITIZED:
                self.assertLess(time.monotonic() - started, 2)
            print(f"refused after {time.monotonic() - started:.2f} s")
            self.assertGreater(scrape(receiver)["weft_refused_peers_total"], before)
        receiver.await_message("refused a connection.*authentication failed")

        sender = self.sender(address, "--key-file", key)
        self.pass_through(sender, receiver, b"let in")
        self.finish(sender, receiver)
        sender.await_message(f"over {TRANSPORT}")

    def test_the_systems_openssl_policy_is_in_force(self) -> None:
        key = self.key_file("right")

        def under_policy(groups: str, *arguments: str) -> Process:
            policy = self.folder / f"{groups}.cnf"
            policy.write_text(
                "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = policy\n"
                f"[policy]\nGroups = {groups}\n"
            )
            command = [PROGRAM, *arguments, "--key-file", key, "--transport", TRANSPORT]
            environment = {**os.environ, "OPENSSL_CONF": str(policy)}
            return self.enterContext(Process(command, environment=environment))

        receiver = under_policy("P-384", "recv", "--listen", ANY_PORT)
        address = receiver.await_address()
        under_policy("X25519", "send", address).expect_exit(1, "authentication failed")
        sender = under_policy("P-384", "send", address)
        self.pass_through(sender, receiver, b"let in")
        self.finish(sender, receiver)

    def test_a_link_is_not_attached_without_its_token(self) -> None:
        if TRANSPORT == "tcp":
            self.skipTest("its link is the handshake's own connection")
        for kind in (PROPOSAL,) if TRANSPORT == "shm" else (PROPOSAL, ANSWER):
            spoilt: list[Flow] = []

            def spoil(flow: Flow, data: bytearray) -> None:
                if data.startswith(b"weft" + bytes([kind])) and len(data) > 32:
                    details = 11 if kind == PROPOSAL else 12
                    # On verbs, nine bytes follow the token.
                    data[{"shm": details + 16, "verbs": -10, "ud": details}[TRANSPORT]] ^= 1
                    spoilt.append(flow)

            both = ("--transport", f"{TRANSPORT},tcp")
            receiver = self.weft("recv", "--listen", "127.0.0.1:0", *both)
            with self.subTest(kind), Tap(receiver.await_address(), spoil) as tap:
                sender = self.weft("send", tap.address, *both)
                self.pass_through(sender, receiver, b"by another way")
                self.finish(sender, receiver)
                sender.await_message("over tcp")
                self.assertTrue(spoilt)


if __name__ == "__main__":
    main()
