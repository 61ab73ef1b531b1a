"""Examples of the manual that need more than a shell."""

import os

from faults.puppets import all_do, job
from harness import run
from settings import database

from docs import pages


def test_the_diagnosis_in_the_readme_is_what_a_rank_logs():
    with job(4) as ranks:
        all_do(ranks, "811*allreduce 1024")
        first, victim = ranks[0], ranks[2]
        victim.kill()
        first.tell("allreduce 1024")
        first.fails()
        [logged] = first.log()
    logged = logged.replace(f"weft: {first.host} ", "weft: node1 ")
    logged = logged.replace(victim.name, "rank 2 (node1, pid 4711)")
    assert logged == " ".join(pages.first_block("README.md", "text").splitlines())


def test_the_recipe_for_postgres_gives_a_job_its_rows():
    recipe = pages.first_block("configuration.md", "sh")
    recipe = recipe.replace("PREFIX/share/weft/postgres-schema.sql", str(database.SCHEMA))
    with database.server() as server:
        server.do("DROP SCHEMA weft CASCADE; CREATE ROLE jobs")
        client = {"PGHOST": server.folder, "PGUSER": "admin", "PSQLRC": os.devnull}
        client["PATH"] = f"{server.programs}:{os.environ['PATH']}"
        run("sh", "-ec", recipe, **database.NO_DEFAULTS | client)
        asking = "SELECT name, value FROM weft.settings_for('blue', 'gpu-b07', 'flaky')"
        rows = server.do(f"SET ROLE jobs; {asking}").stdout.splitlines()
    assert sorted(rows) == ["NCCL_DEBUG|INFO", "NCCL_IB_HCA|mlx5_2,mlx5_3", "WEFT_TIMEOUT|1800"]
