"""Whole scripts in new processes. They are timed only: the other topics check the same calls' answers."""

from benchmarks.compare.race import Figure, Race, Target
from benchmarks.suite.startup import SCRIPTS, compiled_on_a_new_worker, script_pair


def races(scale):
    for name in SCRIPTS if scale >= 1 else ["accumulate", "linear"]:
        script = SCRIPTS[name]
        with script_pair(name) as (ours, theirs):
            targets = (Target(script.peer, within=script.within),)
            yield Race(
                script.title, {"gramfit": ours}, targets, {script.peer: theirs}, seconds=8, rivals=(script.peer,)
            )
    if scale >= 1:
        yield Figure(
            "new Dask workers that compile for their first task",
            compiled_on_a_new_worker(),
            "of 1",
            0,
            is_for_users=False,
        )
