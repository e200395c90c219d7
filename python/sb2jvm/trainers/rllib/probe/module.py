"""Runs an RLModule and its connectors on test episodes in the user's interpreter, as RLlib's EnvRunner would."""

import contextlib
import functools
import inspect
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Tuple
from unittest import mock

import torch
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from ....checking.probe import spaces, torch_graphs
from ....checking.probe.episodes import TestEpisodes
from ....checking.probe.tensors import NetworkTensors
from ....checking.probe.user_code import CODE, CheckpointUnpickler, KnownFailure, UserCode
from . import offline_ray

_CONSTRUCTOR_ARGUMENTS_FILE = "class_and_ctor_args.pkl"
_AGENT_MAPPING_CONNECTORS = ("AgentToModuleMapping", "ModuleToAgentUnmapping")


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    offline_ray.prevent_ray_from_starting()
    episodes, loader = (
        TestEpisodes(offline_ray.gym, job, folder),
        CheckpointUnpickler(UserCode(job["code"]), imports=job["imports"]),
    )
    module = _restore_module(Path(job["checkpoint"]), loader)
    player = ModulePlayer(module, job, episodes, loader)
    player.run_episodes()
    episodes.save()
    report: Dict[str, Any] = {"decides": player.decides}
    if job["trace"]:
        report["network"] = torch_graphs.trace(module, player.example_tensors(), player.forward, folder)
    return report


class ModulePlayer:
    """Runs an RLModule on test episodes, between fresh copies of the saved connectors. It can then be traced."""

    def __init__(self, module: Any, job: Dict[str, Any], episodes: TestEpisodes, loader: CheckpointUnpickler) -> None:
        self.decides = False
        self._module, self._episodes = module, episodes
        self._pipelines = _build_connector_pipelines(job, episodes, loader)
        self._batch_keyword = "data" if "data" in inspect.signature(self._pipelines[0].__call__).parameters else "batch"
        self._batch: Dict[str, Any] = {}

    def run_episodes(self) -> None:
        episodes, memory = self._episodes, None
        while not episodes.finished:
            memory = None if episodes.value_in_current_row("episode_start") else memory
            action, memory = self.act(
                episodes.observation(), memory, float(episodes.value_in_current_row("prev_reward"))
            )
            episodes.step(action)

    def act(self, observation: object, memory: Any, reward: float) -> Tuple[object, object]:
        """Returns the action for the environment, and the next `memory`. Pass None as `memory` to start an episode."""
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
        episodes.outputs = torch_graphs.tensors_to_numpy(self._logits_or_action(result))
        sent = module_to_env(**context, **{self._batch_keyword: result})
        columns = {name: _first_row(column) for name, column in sent.items()}
        action = columns.pop("actions")
        return columns.pop("actions_for_env", action), (episode, action, columns)

    def example_tensors(self) -> NetworkTensors:
        initial = [torch.as_tensor(part).detach().cpu() for part in tree.flatten(self._module.get_initial_state())]
        observation = spaces.observation_tensors(self._episodes.observation_space, self._batch["obs"])
        return NetworkTensors(observation, state=tree.flatten(self._batch.get("state_in", [])), initial_state=initial)

    def forward(self, given: NetworkTensors) -> NetworkTensors:
        inputs = self._copy_of_batch()
        inputs["obs"] = spaces.nest_tensors_like(self._episodes.observation_space, inputs["obs"], given.observation)
        if given.state:
            inputs["state_in"] = tree.unflatten_as(inputs["state_in"], given.state)
        with _patch_dueling_mean():
            result = self._module.forward_inference(inputs)
        next_state = tree.flatten(result.get("state_out", []))
        return given._replace(outputs=self._logits_or_action(result), next_state=next_state)

    def _copy_of_batch(self) -> Dict[str, Any]:
        """Copies the batch's dicts, since an RLModule may remove entries from its input."""
        return dict(tree.map_structure(lambda tensor: tensor, self._batch))

    def _logits_or_action(self, result: Dict[str, Any]) -> List[Any]:
        """Returns the inputs of the action distribution if that is RLlib's own. Otherwise returns the action itself."""
        if "actions" in result:
            action = result["actions"]
        else:
            inputs, kind = result["action_dist_inputs"], self._module.get_inference_action_dist_cls()
            if all(each.__module__.startswith(("ray.", "abc", "builtins")) for each in kind.__mro__):
                return [inputs]
            action = kind.from_logits(inputs).to_deterministic().sample()
        self.decides = True
        return spaces.observation_tensors(self._episodes.action_space, action)


@contextlib.contextmanager
def _patch_dueling_mean() -> Iterator[None]:
    """Makes DQN's dueling head take a plain mean. RLlib skips infinities by way of NaN, which ONNX cannot express.

    Where a network has infinities, the plain mean differs, and the export is refused.
    """

    def nan_to_num_keeping_infinities(
        original: Callable[..., object], x: object, *rest: object, **named: object
    ) -> object:
        return x if named.get("neginf") is torch.nan else original(x, *rest, **named)

    nan_to_num = functools.partial(nan_to_num_keeping_infinities, torch.nan_to_num)
    with mock.patch("torch.nan_to_num", nan_to_num), mock.patch("torch.Tensor.nanmean", torch.Tensor.mean):
        yield


def _first_row(column: object) -> object:
    """Returns the first row of a batch's column, which is a list of rows, or a Tuple or Dict of arrays."""
    return column[0] if isinstance(column, list) else tree.map_structure(lambda part: part[0], column)


def _load_class_and_arguments(folder: Path, loader: CheckpointUnpickler) -> Tuple[Any, Any, Dict[str, Any]]:
    saved = loader.loads((folder / _CONSTRUCTOR_ARGUMENTS_FILE).read_bytes())
    return (saved["class"], *saved["ctor_args_and_kwargs"])


def _restore_module(state: Path, loader: CheckpointUnpickler) -> Any:
    kind, arguments, keywords = _load_class_and_arguments(state.parent, loader)
    loader.code.load()
    # Some Ray releases save a deprecated config object beside the keywords that replace it, so the keywords win.
    module = kind(**keywords) if keywords else kind(*arguments)
    weights = loader.loads(state.read_bytes())
    missing = sorted(module.state_dict().keys() - weights.keys())
    if missing:  # RLModule.set_state would silently leave missing weights random.
        raise KnownFailure(
            f"The checkpoint has no weight {missing[0]}. Check that ", CODE, " is the file used in training."
        )
    module.set_state(weights)
    return module.eval()


def _build_connector_pipelines(job: Dict[str, Any], episodes: TestEpisodes, loader: CheckpointUnpickler) -> List[Any]:
    """Builds the connector pipelines to and from the RLModule. Multi-agent ones are built for the chosen agent only."""
    folders = [Path(folder) for folder in job["pipelines"]]
    constructors = [_load_class_and_arguments(folder, loader) for folder in folders]
    if constructors and "connectors" in constructors[0][2]:
        pipelines = [_rebuild_pipeline(kind, keywords["connectors"], episodes) for kind, _, keywords in constructors]
    else:
        pipelines = _build_default_pipelines(job, episodes)
    for piece in pipelines[0].connectors:
        if type(piece).__name__ == "MeanStdFilter":
            states = loader.loads((folders[0] / "MeanStdFilter" / "state.pkl").read_bytes())
            by_agent = {str(agent): state for agent, state in states.items()}
            piece.set_state({None: by_agent[str(job["agent"])]})
            piece._update_stats = False  # The export uses the saved statistics, so they must not change.
    return pipelines


def _rebuild_pipeline(kind: Any, listed: List[Any], episodes: TestEpisodes) -> Any:
    pieces = []
    for piece, arguments, settings in listed:
        if piece.__name__ in _AGENT_MAPPING_CONNECTORS:
            continue
        if "multi_agent" in settings:
            settings = {**settings, "multi_agent": False}
        pieces.append((piece, arguments, settings))
    return kind(episodes.observation_space, episodes.action_space, connectors=pieces)


def _build_default_pipelines(job: Dict[str, Any], episodes: TestEpisodes) -> List[Any]:
    """Builds RLlib's default connector pipelines, for a checkpoint that does not list its connectors."""
    from ray.rllib.connectors import env_to_module

    config = AlgorithmConfig().environment(
        normalize_actions="rescale" in job["action_steps"], clip_actions="clip" in job["action_steps"]
    )
    pieces = [getattr(env_to_module, name)() for name in job["observation_steps"]]
    config.env_runners(env_to_module_connector=lambda *arguments, **keywords: pieces)
    environment = offline_ray.gym.vector.SyncVectorEnv([episodes.environment])
    return [config.build_env_to_module_connector(environment), config.build_module_to_env_connector(environment)]
