"""JavaEnv gives Python what the simulator gave, and the simulator what Python gave."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence

import sb2jvm


@pytest.fixture(scope="module")
def mirror(classes):
    with sb2jvm.JavaEnv("Mirror", classpath=[classes]) as env:
        yield env


@pytest.fixture(scope="module")
def shop(classes):
    with sb2jvm.JavaEnv("Shop", classpath=str(classes), config={"length": 3}) as env:
        yield env


@pytest.fixture(scope="module")
def queue(classes):
    with sb2jvm.JavaEnv("Queue", classes) as env:
        yield env


def test_each_kind_of_space_arrives_as_gymnasium_would_sort_it(mirror):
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
    assert mirror.observation_space == expected
    assert list(mirror.observation_space) == list(expected)
    assert mirror.action_masks().tolist() == [True] * (4 + 2 + 5 + 2 * 2)


def test_fields_that_java_sets_by_name_arrive_under_those_names(mirror):
    expected = {
        'z "é"': np.float32([0.5, 7]),
        "grid": np.float32([[0, 0.25, 0.5], [0.75, 1, 1.25]]),
        "gear": np.int64(-1),
        "pair": (np.int64([1, 4]), np.int8([1, 0])),
        "Camera": np.uint8([0, 1, 2, 3, 4, 5, 127, 128, 200, 253, 254, 255]).reshape(2, 2, 3),
        "clock": np.float64([1700000000.25]),
    }
    assert data_equivalence(mirror.reset(), (expected, {}), exact=True)


def test_an_action_arrives_in_the_layout_of_its_space(mirror):
    mirror.reset()
    mirror.action_space.seed(0)
    for _ in range(10):
        action = mirror.action_space.sample() | {"clock": np.float64([5])}
        assert data_equivalence(mirror.step(action)[0], action, exact=True)


def test_a_seed_reaches_java_and_decides_the_later_ones(mirror):
    def seeds_from(seed):
        found = []
        for each in (seed, None, None):
            observation, _ = mirror.reset(seed=each)
            found.append(mirror.step(observation)[1])
        return found

    assert seeds_from(0)[0] == 0
    assert seeds_from(2**63 - 1)[0] == 775807
    assert seeds_from(7) == seeds_from(7)
    assert seeds_from(2**127) == seeds_from(2**127)
    assert len({*seeds_from(7), *seeds_from(2**127), *seeds_from(2**126)}) == 9


def test_a_value_outside_an_image_or_a_choice_is_refused(mirror):
    for name, value, message in [
        ("Camera", np.full((2, 2, 3), 0.5), r"action\[0\], in field Camera, is 0.5, expected a whole number from 0"),
        ("gear", 3, "is 3.0, expected a whole number from -1 to 2"),
        ("gear", -2, "is -2.0, expected a whole number from -1 to 2"),
    ]:
        action = mirror.reset()[0] | {name: value}
        with pytest.raises(sb2jvm.JavaError, match=message):
            mirror.step(action)


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checker remarks on infinite bounds and on the missing spec.
@pytest.mark.parametrize("name", ["mirror", "shop", "queue"])
def test_gymnasiums_checker_passes(name, request):
    check_env(request.getfixturevalue(name))


def test_masks_rewards_and_the_time_limit_arrive(shop):
    observation, info = shop.reset(seed=2)
    for tick in (1, 2, 3):
        assert shop.action_masks().tolist() == info["action_mask"].tolist() == observation["open"].tolist()
        action, price = shop.action_space.sample(info["action_mask"]), observation["price"][0]
        observation, reward, terminated, truncated, info = shop.step(action)
        assert reward == pytest.approx(price * (action + 1))
        assert (observation["tick"], terminated, truncated) == (tick, False, tick == 3)
    with pytest.raises(sb2jvm.JavaError, match=r"The episode is over. Call reset\(\)"):
        shop.step(0)


def test_a_forbidden_action_that_the_simulator_throws_for_ends_the_episode(shop):
    observation, _ = shop.reset(seed=3)
    assert data_equivalence(shop.step(observation["open"].argmin()), (observation, 0.0, True, False, {}))


def test_an_exception_is_excused_only_for_a_forbidden_action(mirror):
    allowed = mirror.reset(seed=13)[0] | {"gear": 1}
    with pytest.raises(sb2jvm.JavaError, match="Unlucky"):
        mirror.step(allowed)
    for forbidden in ({"gear": 0}, {"pair": ([1, 3], [0, 0])}):
        mirror.reset(seed=13)
        assert mirror.step(allowed | forbidden)[2]


def test_a_simulation_is_stepped_from_decision_to_decision(queue):
    queue.reset(seed=1)
    queue.step(1)
    # The last entry counts open runs, so the abandoned one has unwound.
    assert queue.reset(seed=4)[0].tolist() == [4, 0, 1]
    assert queue.action_masks().tolist() == [False, True, True]
    steps = [queue.step(action) for action in (2, 0, 1)]
    assert [(step[0][1], *step[1:4]) for step in steps] == [
        (1, 2, False, False),
        (2, 10, False, False),
        (3, 21, False, True),
    ]


def test_a_copy_has_a_simulator_of_its_own(queue):
    queue.reset(seed=1)
    with pickle.loads(pickle.dumps(copy.deepcopy(queue))) as other:
        with pytest.raises(sb2jvm.JavaError, match="Call reset"):
            other.step(1)
        assert other.reset(seed=2)[0].tolist() == [2, 0, 1]
    assert queue.step(1)[0].tolist() == [1, 1, 1]
