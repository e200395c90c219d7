"""The probe for RLlib's new API stack: its connectors and RLModule play the test episodes, as an EnvRunner would."""

import contextlib
import functools
import inspect
from pathlib import Path
from typing import Any, Dict, Iterator, List, Tuple
from unittest import mock

import torch
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from ....checking.probe import spaces, torch_graphs
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.tensors import Tensors
from ....checking.probe.user_code import CODE, Loader, Unusable, UserCode
from . import offline_ray

_ARGUMENTS = "class_and_ctor_args.pkl"
_AGENT_MAPPINGS = ("AgentToModuleMapping", "ModuleToAgentUnmapping")


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    offline_ray.disconnect()
    episodes, loader = TestEpisodes(offline_ray.gym, job, folder), Loader(UserCode(job["code"]), imports=job["imports"])
    module = _module(Path(job["checkpoint"]), loader)
    player = ModulePlayer(module, job, episodes, loader)
    player.play()
    episodes.save()
    report: Dict[str, Any] = {"decides": player.decides}
    if job["trace"]:
        report["network"] = torch_graphs.trace(module, player.example(), player.forward, folder)
    return report


class ModulePlayer:
    """Plays test episodes with a module, between new connectors like the saved ones. It can then be traced."""

    def __init__(self, module: Any, job: Dict[str, Any], episodes: TestEpisodes, loader: Loader) -> None:
        self.decides = False
        self._module, self._episodes = module, episodes
        self._pipelines = _pipelines(job, episodes, loader)
        self._batch_keyword = "data" if "data" in inspect.signature(self._pipelines[0].__call__).parameters else "batch"
        self._batch: Dict[str, Any] = {}

    def play(self) -> None:
        episodes, memory = self._episodes, None
        while not episodes.finished:
            memory = None if episodes.present("episode_start") else memory
            action, memory = self.act(episodes.observation(), memory, float(episodes.present("prev_reward")))
            episodes.step(action)

    def act(self, observation: Any, memory: Any, reward: float) -> Tuple[Any, Any]:
        """The action for the environment, and the next `memory`. The argument is None at an episode's start."""
        episodes = self._episodes
        env_to_module, module_to_env = self._pipelines
        if memory is None:
            episode = SingleAgentEpisode(
                observation_space=episodes.observation_space, action_space=episodes.action_space
            )
            episode.add_env_reset(observation)
        else:
            episode, action, columns = memory
            episode.add_env_step(observation, action, reward, extra_model_outputs=columns)
        context = {"episodes": [episode], "rl_module": self._module, "explore": False, "shared_data": {}}
        self._batch = env_to_module(**context, **{self._batch_keyword: {}})
        with torch.no_grad():
            result = self._module.forward_inference(self._copy_of_batch())
        episodes.outputs = torch_graphs.arrays(self._outputs(result))
        sent = module_to_env(**context, **{self._batch_keyword: result})
        columns = {name: _only_row(column) for name, column in sent.items()}
        action = columns.pop("actions")
        return columns.pop("actions_for_env", action), (episode, action, columns)

    def example(self) -> Tensors:
        initial = [torch.as_tensor(part).detach().cpu() for part in tree.flatten(self._module.get_initial_state())]
        observation = spaces.tensors(self._episodes.observation_space, self._batch["obs"])
        return Tensors(observation, state=tree.flatten(self._batch.get("state_in", [])), initial_state=initial)

    def forward(self, given: Tensors) -> Tensors:
        inputs = self._copy_of_batch()
        inputs["obs"] = spaces.like(self._episodes.observation_space, inputs["obs"], given.observation)
        if given.state:
            inputs["state_in"] = tree.unflatten_as(inputs["state_in"], given.state)
        with _plain_dueling_mean():
            result = self._module.forward_inference(inputs)
        return given._replace(outputs=self._outputs(result), next_state=tree.flatten(result.get("state_out", [])))

    def _copy_of_batch(self) -> Dict[str, Any]:
        """Copy the batch's dicts, since a module may remove entries from those that it is given."""
        return dict(tree.map_structure(lambda tensor: tensor, self._batch))

    def _outputs(self, result: Dict[str, Any]) -> List[Any]:
        """The inputs of the action distribution, if it is RLlib's own. Else set `decides`, and give the action."""
        if "actions" in result:
            action = result["actions"]
        else:
            inputs, kind = result["action_dist_inputs"], self._module.get_inference_action_dist_cls()
            if all(each.__module__.startswith(("ray.", "abc", "builtins")) for each in kind.__mro__):
                return [inputs]
            action = kind.from_logits(inputs).to_deterministic().sample()
        self.decides = True
        return spaces.tensors(self._episodes.action_space, action)


@contextlib.contextmanager
def _plain_dueling_mean() -> Iterator[None]:
    """Let DQN's dueling head take a plain mean. It skips infinities by way of NaN, which ONNX cannot express.

    Where a network has infinities, the plain mean differs, and the export is refused.
    """

    def keeping_infinities(original: Any, x: Any, *rest: Any, **named: Any) -> Any:
        return x if named.get("neginf") is torch.nan else original(x, *rest, **named)

    nan_to_num = functools.partial(keeping_infinities, torch.nan_to_num)
    with mock.patch("torch.nan_to_num", nan_to_num), mock.patch("torch.Tensor.nanmean", torch.Tensor.mean):
        yield


def _only_row(column: Any) -> Any:
    """The first row of a batch's column, which is a list of rows, or a Tuple or Dict of arrays."""
    return column[0] if isinstance(column, list) else tree.map_structure(lambda part: part[0], column)


def _constructor(folder: Path, loader: Loader) -> Tuple[Any, Any, Dict[str, Any]]:
    saved = loader.loads((folder / _ARGUMENTS).read_bytes())
    return (saved["class"], *saved["ctor_args_and_kwargs"])


def _module(state: Path, loader: Loader) -> Any:
    kind, arguments, keywords = _constructor(state.parent, loader)
    loader.code.load()
    # Some releases save the deprecated config object beside the keywords that replace it.
    module = kind(**keywords) if keywords else kind(*arguments)
    weights = loader.loads(state.read_bytes())
    missing = sorted(module.state_dict().keys() - weights.keys())
    if missing:  # set_state would leave them random.
        raise Unusable(
            f"The checkpoint has no weight {missing[0]}. Check that ", CODE, " is the file used in training."
        )
    module.set_state(weights)
    return module.eval()


def _pipelines(job: Dict[str, Any], episodes: TestEpisodes, loader: Loader) -> List[Any]:
    """Build the connector pipelines to and from the module. Those for several agents are built for the chosen one."""
    folders = [Path(folder) for folder in job["pipelines"]]
    constructors = [_constructor(folder, loader) for folder in folders]
    if constructors and "connectors" in constructors[0][2]:
        pipelines = [_listed_pipeline(kind, keywords["connectors"], episodes) for kind, _, keywords in constructors]
    else:
        pipelines = _default_pipelines(job, episodes)
    for piece in pipelines[0].connectors:
        if type(piece).__name__ == "MeanStdFilter":
            states = loader.loads((folders[0] / "MeanStdFilter" / "state.pkl").read_bytes())
            by_agent = {str(agent): state for agent, state in states.items()}
            piece.set_state({None: by_agent[str(job["agent"])]})
            piece._update_stats = False  # An export holds the saved statistics.
    return pipelines


def _listed_pipeline(kind: Any, listed: List[Any], episodes: TestEpisodes) -> Any:
    pieces = []
    for piece, arguments, settings in listed:
        if piece.__name__ in _AGENT_MAPPINGS:
            continue
        if "multi_agent" in settings:
            settings = {**settings, "multi_agent": False}
        pieces.append((piece, arguments, settings))
    return kind(episodes.observation_space, episodes.action_space, connectors=pieces)


def _default_pipelines(job: Dict[str, Any], episodes: TestEpisodes) -> List[Any]:
    """Build RLlib's default pipelines, for a module whose connectors are not saved, or are saved without a list."""
    from ray.rllib.connectors import env_to_module

    config = AlgorithmConfig().environment(
        normalize_actions="rescale" in job["action_steps"], clip_actions="clip" in job["action_steps"]
    )
    pieces = [getattr(env_to_module, name)() for name in job["observation_steps"]]
    config.env_runners(env_to_module_connector=lambda *arguments, **keywords: pieces)
    environment = offline_ray.gym.vector.SyncVectorEnv([episodes.environment])
    return [config.build_env_to_module_connector(environment), config.build_module_to_env_connector(environment)]
