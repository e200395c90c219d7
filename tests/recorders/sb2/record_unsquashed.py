"""Records the actions of DDPG's `predict` for an actor whose output leaves -1..1, as a custom actor's may.

    python record_unsquashed.py tests/trainers/sb2_unsquashed.npz

The actor of the case ddpg-clipped-obs is replaced by one that gives the first entries of its observation.
"""

import sys
from pathlib import Path

import numpy as np
from stable_baselines import DDPG

CASE = Path(__file__).resolve().parents[2] / "corpus" / "sb2" / "ddpg-clipped-obs"


def main() -> None:
    model = DDPG.load(str(CASE / "model.zip"))
    width = model.action_space.shape[0]
    model.actor_tf = model.obs_train[:, :width]
    observations = np.random.RandomState(0).uniform(-3, 3, (32, *model.observation_space.shape)).astype(np.float32)
    actions = model.predict(observations, deterministic=True)[0]
    np.savez_compressed(sys.argv[1], obs=observations[:, :width], action=actions)


if __name__ == "__main__":
    main()
