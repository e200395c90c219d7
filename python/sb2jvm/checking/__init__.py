"""Checks an export against the user's running policy: under `--python`, as a live model, or as an actor.

Each of those routes supplies a `Player` (player.py), which runs the real policy. `check.describe_and_check` then takes
four steps. First it generates observations (episodes.py, edge_cases.py). Second, the player acts on them. Third, the
player describes its network: from the saved weights if the trainer built the network, and otherwise by a trace
(live_torch.py, networks.py). Fourth, the exported graph runs in NumPy on the same observations, and the export is
refused if an action differs by more than rounding explains (agreement.py, rounding.py, ties.py).

With `play=`, the graph must also give the actions of real episodes, which `trainers/real_play.py` records first.
With `--python`, the player runs in the user's interpreter (launching.py, probe/). This package knows no trainer.
"""
