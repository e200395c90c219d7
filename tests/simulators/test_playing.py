"""These tests play an export in a Java simulator, with both in one JVM."""

import pytest

import sb2jvm
from cases import run
from java_simulators import ROOT
from sb2jvm.environments.java.playing import play_in_jvm


@pytest.fixture(scope="module")
def cartpole_jar(tmp_path_factory):
    jar = tmp_path_factory.mktemp("export") / "CartPole.jar"
    assert run("export", ROOT / "examples/cartpole/model.pkl", "--format", "jar", "-o", jar).exit_code == 0
    return jar


def test_each_episode_is_reported_as_it_ends(cartpole_jar, classes):
    seen = []
    settings = {"episodes": 2, "seed": 0, "sample": False, "max_steps": 500}
    play = play_in_jvm(
        cartpole_jar, "CartPoleEnv", classes, **settings, on_episode=lambda *episode: seen.append(episode)
    )
    assert seen == list(zip(play.returns, play.lengths, strict=True)) == [(500, 500)] * 2
    assert play.findings == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("CartPoleEnv", "^CartPoleEnv: The episode with the seed 3 has not ended after 499 steps"),
        ("Queue", r"^Queue: The simulator's observation space is Box.*, but the policy's is Box"),
    ],
)
def test_an_endless_episode_or_another_space_is_refused(cartpole_jar, classes, name, message):
    with pytest.raises(sb2jvm.Refusal, match=message):
        play_in_jvm(cartpole_jar, name, classes, episodes=1, seed=3, sample=False, max_steps=499)
