"""Puppets on hosts that a test has for itself, and so may damage."""

import contextlib

import pytest
from faults.puppets import Puppet, add_communicator

from hosts import spread
from hosts.namespaces import Lan, obstacle


class Network(Lan):
    def start(self, places, odd=None, **settings):
        """`places` has the name of each rank's host, as in "aaabcc". `odd` has further settings
        for some ranks."""
        puppets = []
        for rank, place in enumerate(places):
            host = self.hosts[ord(place) - ord("a")]
            own = spread.overlay(
                spread.network_settings(),
                {"NCCL_SOCKET_IFNAME": None, **settings, **(odd or {}).get(rank, {})},
            )
            puppets.append(Puppet(rank, own, host.enter, host.name))
            self._stack.callback(puppets[-1].end)
        return puppets

    def job(self, places, **settings):
        puppets = self.start(places, **settings)
        add_communicator(puppets, 0)
        return puppets


@contextlib.contextmanager
def network(count, mtu=1500, v6=False):
    if obstacle():
        pytest.skip(obstacle())
    if not spread.IN_NAMESPACES:
        spread.skip("it needs namespaces, which WEFT_TEST_HOSTS rules out")
    with contextlib.ExitStack() as stack:
        yield Network(stack, count, mtu, v6)
