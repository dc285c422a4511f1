import faulthandler
import os
import socket
import subprocess

import pytest
from nodes import Pair

# Dask, and the programs that the tests start, take their transport from here.
os.environ["WEFT_CFG_TRANSPORTS"] = os.environ.get("WEFT_TEST_TRANSPORT", "shm,tcp")


@pytest.fixture(autouse=True)
def watchdog():
    faulthandler.dump_traceback_later(180, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def pair():
    with Pair() as made:
        yield made


@pytest.fixture(scope="session")
def own_network():
    """Makes the empty network namespace of tests/stress/with-namespaces look like a host's."""
    assert not {"eth0", "near"} & {name for _, name in socket.if_nameindex()}
    commands = """link set lo up
        link add near type veth peer name far
        address add 192.0.2.1/24 dev near
        link set near up
        link set far up
        route add default via 192.0.2.254"""
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
