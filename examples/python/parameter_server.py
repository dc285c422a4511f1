"""A parameter server in asyncio, and two trainers in processes of their own.

The weights are in a region, from which the trainers get them. They send gradients as messages, and
count their steps with an atomic.
"""

import asyncio
import multiprocessing

import numpy

import weft

DESCRIBE = 1
GRADIENT = 2

WEIGHTS = 100_000
STEPS = 50
TRAINERS = 2


def train(address: str) -> None:
    """Pulls the weights towards 1, in the blocking form."""
    with weft.Runtime() as node, node.connect(address) as server:
        memory = weft.Descriptor(server.call(DESCRIBE, timeout=60).wait())
        weights = numpy.empty(WEIGHTS)
        for step in range(STEPS):
            server.get(weights, memory, offset=8).wait()
            server.send(GRADIENT, weights - 1).wait()
            server.atomic("add", memory, 0, 1).wait()
            if step % 10 == 5:
                server.drop_link()  # It costs a pause, and no step.


async def serve() -> None:
    async with weft.AsyncRuntime() as node:
        region = node.allocate(8 + 8 * WEIGHTS, weft.Access.REMOTE_READ | weft.Access.ATOMIC)
        steps = numpy.frombuffer(region.data[:8], numpy.uint64)
        weights = numpy.frombuffer(region.data[8:], numpy.float64)

        def descend(gradient: weft.Message) -> None:
            weights[:] -= 0.1 * numpy.frombuffer(gradient.data)

        node.on_call(DESCRIBE, lambda request: bytes(region.descriptor))
        node.on_message(GRADIENT, descend)
        address = node.listen("127.0.0.1:0")

        with multiprocessing.get_context("spawn").Pool(TRAINERS) as pool:
            await asyncio.to_thread(lambda: pool.map(train, [address] * TRAINERS))

    print(f"after {steps[0]} steps the weights are {weights.mean():.2f}")
    if steps[0] != STEPS * TRAINERS:
        raise SystemExit("a step was lost")


if __name__ == "__main__":
    asyncio.run(serve())
