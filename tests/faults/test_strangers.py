"""Connections to a job's control socket that are not its ranks'."""

import contextlib
import os
import random
import socket
import struct

import pytest
from hosts import spread

from faults.puppets import INVALID_USAGE, all_do, all_succeed, assert_quiet, started

JOIN = 1
NOBODY = 65534


class Id:
    """Its layout, and that of a frame, are the same in every release."""

    def __init__(self, text):
        self.text = text
        name, self.secret, self.inbox = struct.unpack_from("16s16s32x16s", bytes.fromhex(text), 8)
        self.socket = f"\0weft-{name.hex()}"

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        connection.connect(self.socket)
        return connection

    def frame(self, kind, body_bytes, rank=1):
        return struct.pack(
            "=IIiHHQ40s16s88s", kind, body_bytes, rank, 0, 0, 0, b"", self.inbox, b""
        )


def is_dropped(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def intrude(unique_id):
    unique_id.connect().close()
    noise = random.Random(1).randbytes
    join = unique_id.frame(JOIN, 4) + struct.pack("I", 99)
    for data in (noise(4096), bytes(16) + join, unique_id.secret + unique_id.frame(JOIN, 1 << 31)):
        with unique_id.connect() as connection:
            connection.sendall(data)
            assert is_dropped(connection)


def finish_init(puppets, unique_id):
    puppets[1].tell(f"init {unique_id.text} 1 2")
    all_succeed(puppets)
    all_do(puppets, "allreduce 1")


@pytest.fixture
def waiting():
    """Two ranks, of which the first has begun its init."""
    spread.skip("this socket serves its own host alone; tests/hosts has strangers on the TCP port")
    with started(2) as puppets:
        unique_id = Id(puppets[0].do("id"))
        puppets[0].tell(f"init {unique_id.text} 0 2")
        yield puppets, unique_id


def test_junk_is_dropped_and_logged_once_during_init_and_after(waiting):
    puppets, unique_id = waiting
    intrude(unique_id)
    finish_init(puppets, unique_id)
    intrude(unique_id)
    all_do(puppets, "split; allreduce 1")
    (line,) = puppets[0].log()
    assert f"dropped a control connection from pid {os.getpid()}" in line
    assert "lacks the secret" in line
    assert_quiet(puppets[1:])


def test_a_crowd_of_silent_connections_is_dropped_and_costs_few_descriptors(waiting):
    puppets, unique_id = waiting
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(unique_id.connect()) for _ in range(150)]
        assert is_dropped(crowd[0])
        assert len(os.listdir(f"/proc/{puppets[0].process.pid}/fd")) < 100
        finish_init(puppets, unique_id)
    assert "did not send the secret in time" in puppets[0].log()[0]


def test_another_user_is_refused_even_with_the_secret(waiting):
    if os.geteuid() != 0:
        pytest.skip("only root can connect as another user")
    puppets, unique_id = waiting
    os.seteuid(NOBODY)
    try:
        connection = unique_id.connect()
    finally:
        os.seteuid(0)
    with connection, contextlib.suppress(BrokenPipeError):
        connection.sendall(unique_id.secret + unique_id.frame(JOIN, 4) + struct.pack("I", 99))
        assert is_dropped(connection)
    assert f"of user {NOBODY}, which is another user's" in puppets[0].await_log("dropped")
    finish_init(puppets, unique_id)


def test_a_rank_with_another_wire_version_is_named(waiting):
    puppets, unique_id = waiting
    with unique_id.connect() as connection:
        connection.sendall(unique_id.secret + unique_id.frame(JOIN, 4) + struct.pack("I", 99))
        puppets[0].fails("rank 1 speaks wire version 99", code=INVALID_USAGE)
