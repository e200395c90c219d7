"""Tests the parsing of the spaces that users write in options, such as `Box(-1,1,(4,))`."""

import numpy as np
import pytest

from sb2jvm.errors import Refusal
from sb2jvm.policy.space_syntax import parse_space


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Box(-1,1,(4,))", "Box(-1, 1, (4,))"),
        ("Box([-1,0],[2,3])", "Box([-1, 0], [2, 3], (2,))"),
        ("Box(-inf, inf, (2, 3), float32)", "Box(-inf, inf, (2, 3))"),
        ("Box([-1.  0.], [2.e+00\n 3.e+00], (2,), float64)", "Box([-1, 0], [2, 3], (2,), float64)"),
        ("Box([[0 1]\n [2 3]], 9.0, (2, 2), float32)", "Box([0, 1, 2, 3], 9, (2, 2))"),
        ("Box(low=0, high=255, shape=(8, 8, 3), dtype=np.uint8)", "Box(0, 255, (8, 8, 3), uint8)"),
        ("Box(4,)", "Box(-inf, inf, (4,))"),
        ("Box(84, 84, 3)", "Box(-inf, inf, (84, 84, 3))"),
        (" Discrete( 3 ) ", "Discrete(3)"),
        ("Discrete(3, start=-1)", "Discrete(3, start=-1)"),
        ("MultiDiscrete([2,3])", "MultiDiscrete([2, 3])"),
        ("MultiDiscrete([2 3])", "MultiDiscrete([2, 3])"),
        ("MultiBinary(4)", "MultiBinary(4)"),
        ("Tuple(Discrete(2),Box(0,1,(1,)))", "Tuple(Discrete(2), Box(0, 1, (1,)))"),
        ("Tuple((Discrete(2), Discrete(3)))", "Tuple(Discrete(2), Discrete(3))"),
        ("Dict(a=Discrete(2),b=Tuple(Discrete(3)))", "Dict(a=Discrete(2), b=Tuple(Discrete(3)))"),
        ("Dict(lane-id:Discrete(2), Speed:Box(1,))", "Dict(lane-id=Discrete(2), Speed=Box(-inf, inf, (1,)))"),
        ("Dict('my key': Discrete(2), \"Box\": Discrete(3))", "Dict(my key=Discrete(2), Box=Discrete(3))"),
    ],
)
def test_every_spelling(text, words):
    assert str(parse_space(text, "--observation-space")) == words


def test_bounds_keep_their_places():
    space = parse_space("Box([[0 1] [2 3]], [[4 5] [6 7]], (2, 2), float32)", "--action-space")
    np.testing.assert_array_equal([space.low, space.high], np.arange(8).reshape(2, 2, 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends too soon"),
        ("Box(-1,1,(4,)", "ends too soon"),
        ("4", "stands where a space belongs"),
        ("Sphere(3)", "'Sphere' is unknown"),
        ("Discrete(3) Discrete(2)", "follows the space"),
        ("Discrete(0)", "must be positive"),
        ("Discrete(2.5)", "2.5"),
        ("Discrete(2,3,4)", "wrong arguments"),
        ("Box(-1,1)", "needs its shape"),
        ("Box(1,-1,(2,))", "above its upper bound"),
        ("Box(nan,1,(2,))", "above its upper bound"),
        ("Box([0,0],[1,1],(3,))", "is no space"),
        ("Box([0 ... 0],[1 ... 1],(2000,))", "'...'"),
        ("Box(0,1,(2,),object)", "no type of number"),
        ("Box(0,1,(99999,99999))", "the limit is"),
        ("Dict()", "is empty"),
        ("Dict(a=Discrete(2),a=Discrete(3))", "given twice"),
        ("Tuple(" * 2000, "is no space"),
        ("__import__('os').getcwd()", "is no space"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(Refusal) as refused:
        parse_space(text, "--observation-space")
    assert cause in str(refused.value)


def test_an_action_needs_the_bounds_that_early_gym_does_not_print():
    with pytest.raises(Refusal, match=r"--action-space .* needs its bounds"):
        parse_space("Tuple(Box(2,))", "--action-space", need_bounds=True)
