"""A stream through a proxy that breaks the link."""

import random

from harness import GIB, MIB, SANITIZED, SEED, CommandTest, main
from proxy import CuttingProxy


class BrokenLink(CommandTest):
    def test_a_file_survives_100_resets_at_random_offsets(self) -> None:
        size = 256 * MIB if SANITIZED else GIB
        path = self.file_of(size)
        receiver = self.receiver()
        offsets = random.Random(SEED).sample(range(1, size), 100)
        proxy = self.enterContext(CuttingProxy(receiver.await_address(), offsets))
        sender = self.sender(proxy.address, path)
        self.expect_output(receiver, size)
        sender.expect_exit(0, "over tcp", "broken links replaced")
        receiver.expect_exit(0, "over tcp", "broken links replaced")
        self.assertEqual(proxy.resets, 100)
        self.assertGreater(proxy.connections, 100)

    def test_a_frame_that_breaks_the_protocol_costs_only_the_link(self) -> None:
        receiver = self.receiver()
        proxy = self.enterContext(CuttingProxy(receiver.await_address()))
        sender = self.sender(proxy.address)
        self.pass_through(sender, receiver, b"before")
        proxy.inject(b"\xff" * 256)
        self.pass_through(sender, receiver, b"after")
        self.finish(sender, receiver)
        self.assertGreater(proxy.connections, 1)


if __name__ == "__main__":
    main()
