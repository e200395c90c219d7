"""These tests check that JavaEnv passes observations to Python and actions to the simulator unchanged."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence

import sb2jvm


@pytest.fixture(scope="module")
def mirror_env(classes):
    with sb2jvm.JavaEnv("Mirror", classpath=[classes]) as env:
        yield env


@pytest.fixture(scope="module")
def shop_env(classes):
    with sb2jvm.JavaEnv("Shop", classpath=str(classes), config={"length": 3}) as env:
        yield env


@pytest.fixture(scope="module")
def queue_env(classes):
    with sb2jvm.JavaEnv("Queue", classes) as env:
        yield env


def test_each_kind_of_space_arrives_as_gymnasium_would_sort_it(mirror_env):
    expected = spaces.Dict(
        {
            'z "é"': spaces.Box(np.float32([-1, 0]), np.float32([1, np.inf])),
            "grid": spaces.Box(-2, 2, (2, 3)),
            "gear": spaces.Discrete(4, start=-1),
            "pair": spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(2)]),
            "Camera": spaces.Box(0, 255, (2, 2, 3), np.uint8),
            "clock": spaces.Box(0, 2e9, (1,), np.float64),
        }
    )
    assert mirror_env.observation_space == expected
    assert list(mirror_env.observation_space) == list(expected)
    assert mirror_env.action_masks().tolist() == [True] * (4 + 2 + 5 + 2 * 2)


def test_fields_that_java_sets_by_name_arrive_under_those_names(mirror_env):
    expected = {
        'z "é"': np.float32([0.5, 7]),
        "grid": np.float32([[0, 0.25, 0.5], [0.75, 1, 1.25]]),
        "gear": np.int64(-1),
        "pair": (np.int64([1, 4]), np.int8([1, 0])),
        "Camera": np.uint8([0, 1, 2, 3, 4, 5, 127, 128, 200, 253, 254, 255]).reshape(2, 2, 3),
        "clock": np.float64([1700000000.25]),
    }
    assert data_equivalence(mirror_env.reset(), (expected, {}), exact=True)


def test_an_action_arrives_in_the_layout_of_its_space(mirror_env):
    mirror_env.reset()
    mirror_env.action_space.seed(0)
    for _ in range(10):
        action = mirror_env.action_space.sample() | {"clock": np.float64([5])}
        assert data_equivalence(mirror_env.step(action)[0], action, exact=True)


def test_a_seed_reaches_java_and_decides_the_later_ones(mirror_env):
    def java_seeds_of_three_resets(seed):
        found = []
        for each in (seed, None, None):
            observation, _ = mirror_env.reset(seed=each)
            found.append(mirror_env.step(observation)[1])
        return found

    assert java_seeds_of_three_resets(0)[0] == 0
    assert java_seeds_of_three_resets(2**63 - 1)[0] == 775807
    assert java_seeds_of_three_resets(7) == java_seeds_of_three_resets(7)
    assert java_seeds_of_three_resets(2**127) == java_seeds_of_three_resets(2**127)
    assert (
        len({*java_seeds_of_three_resets(7), *java_seeds_of_three_resets(2**127), *java_seeds_of_three_resets(2**126)})
        == 9
    )


def test_a_value_outside_an_image_or_a_choice_is_refused(mirror_env):
    for name, value, message in [
        ("Camera", np.full((2, 2, 3), 0.5), r"action\[0\], in field Camera, is 0.5, expected a whole number from 0"),
        ("gear", 3, "is 3.0, expected a whole number from -1 to 2"),
        ("gear", -2, "is -2.0, expected a whole number from -1 to 2"),
    ]:
        action = mirror_env.reset()[0] | {name: value}
        with pytest.raises(sb2jvm.JavaError, match=message):
            mirror_env.step(action)


# Gymnasium's checker warns about infinite bounds and about the missing spec.
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["mirror_env", "shop_env", "queue_env"])
def test_gymnasiums_checker_passes(name, request):
    check_env(request.getfixturevalue(name))


def test_masks_rewards_and_the_time_limit_arrive(shop_env):
    observation, info = shop_env.reset(seed=2)
    for tick in (1, 2, 3):
        assert shop_env.action_masks().tolist() == info["action_mask"].tolist() == observation["open"].tolist()
        action, price = shop_env.action_space.sample(info["action_mask"]), observation["price"][0]
        observation, reward, terminated, truncated, info = shop_env.step(action)
        assert reward == pytest.approx(price * (action + 1))
        assert (observation["tick"], terminated, truncated) == (tick, False, tick == 3)
    with pytest.raises(sb2jvm.JavaError, match=r"The episode is over. Call reset\(\)"):
        shop_env.step(0)


def test_a_forbidden_action_that_the_simulator_throws_for_ends_the_episode(shop_env):
    observation, _ = shop_env.reset(seed=3)
    assert data_equivalence(shop_env.step(observation["open"].argmin()), (observation, 0.0, True, False, {}))


def test_an_exception_is_excused_only_for_a_forbidden_action(mirror_env):
    allowed = mirror_env.reset(seed=13)[0] | {"gear": 1}
    with pytest.raises(sb2jvm.JavaError, match="Unlucky"):
        mirror_env.step(allowed)
    for forbidden in ({"gear": 0}, {"pair": ([1, 3], [0, 0])}):
        mirror_env.reset(seed=13)
        assert mirror_env.step(allowed | forbidden)[2]


def test_a_simulation_is_stepped_from_decision_to_decision(queue_env):
    queue_env.reset(seed=1)
    queue_env.step(1)
    # The observation's last entry counts running simulations, so 1 shows that the abandoned one has ended.
    assert queue_env.reset(seed=4)[0].tolist() == [4, 0, 1]
    assert queue_env.action_masks().tolist() == [False, True, True]
    steps = [queue_env.step(action) for action in (2, 0, 1)]
    assert [(step[0][1], *step[1:4]) for step in steps] == [
        (1, 2, False, False),
        (2, 10, False, False),
        (3, 21, False, True),
    ]


def test_a_copy_has_a_simulator_of_its_own(queue_env):
    queue_env.reset(seed=1)
    with pickle.loads(pickle.dumps(copy.deepcopy(queue_env))) as other:
        with pytest.raises(sb2jvm.JavaError, match="Call reset"):
            other.step(1)
        assert other.reset(seed=2)[0].tolist() == [2, 0, 1]
    assert queue_env.step(1)[0].tolist() == [1, 1, 1]
