"""A rank of JAX with one device. With JAX_PLATFORMS=cpu it uses Gloo, and checks only itself."""

import os

import jax
import numpy as np

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def main():
    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(address, RANKS, RANK, [0], coordinator_bind_address=address)
    ring = [(rank, (rank + 1) % RANKS) for rank in range(RANKS)]

    def exchange(x):
        return jax.lax.psum(x, "i"), jax.lax.all_gather(x, "i"), jax.lax.ppermute(x, "i", ring)

    results = jax.pmap(exchange, axis_name="i")(np.full((1, 1000), RANK + 1, np.float32))
    total, gathered, passed = (np.asarray(it.addressable_data(0)) for it in results)
    assert (total == RANKS * (RANKS + 1) / 2).all()
    assert all((row == rank + 1).all() for rank, row in enumerate(gathered.reshape(RANKS, -1)))
    assert (passed == (RANK - 1) % RANKS + 1).all()
    jax.distributed.shutdown()
    print(f"rank {RANK} is done")


main()
