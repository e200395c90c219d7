"""The probe for RLlib's new API stack: the saved connectors and the RLModule play the script, as an EnvRunner would."""

from pathlib import Path
from typing import Any, Dict, List, Tuple

import torch
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from ....tracing.probe import spaces, torch_graphs
from ....tracing.probe.script import Script
from ....tracing.probe.tensors import Tensors
from ....tracing.probe.user_code import Loader, Unusable, UserCode
from . import offline_ray

_ARGUMENTS = "class_and_ctor_args.pkl"
_AGENT_MAPPINGS = ("AgentToModuleMapping", "ModuleToAgentUnmapping")


def run(job: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    offline_ray.disconnect()
    offline_ray.freeze_filters()
    script, loader = Script(offline_ray.gym, job, folder), Loader(UserCode(job["code"]))
    module = _module(Path(job["checkpoint"]), loader)
    inward, outward = _pipelines(job, script, loader)
    while not script.finished:
        if script.present("episode_start"):
            episode = SingleAgentEpisode(observation_space=script.observation_space, action_space=script.action_space)
            episode.add_env_reset(script.observation())
        context = {"episodes": [episode], "rl_module": module, "explore": False, "shared_data": {}}
        batch = inward(**context)
        with torch.no_grad():
            result = module.forward_inference(tree.map_structure(lambda tensor: tensor, batch))
        outputs, decides = _outputs(module, result, script)
        script.outputs = torch_graphs.arrays(outputs)
        columns = {name: _only_row(column) for name, column in outward(batch=result, **context).items()}
        action = columns.pop("actions")
        observation, reward, _ = script.step(columns.pop("actions_for_env", action))
        episode.add_env_step(observation, action, reward, extra_model_outputs=columns)
    script.save()
    return {"decides": decides, **({"network": _trace(module, batch, script, folder)} if job["trace"] else {})}


def _only_row(column: Any) -> Any:
    """A column is a list of rows, or a Tuple or Dict of arrays."""
    return column[0] if isinstance(column, list) else tree.map_structure(lambda part: part[0], column)


def _constructor(folder: Path, loader: Loader) -> Tuple[Any, Any, Dict[str, Any]]:
    saved = loader.loads((folder / _ARGUMENTS).read_bytes())
    return (saved["class"], *saved["ctor_args_and_kwargs"])


def _module(state: Path, loader: Loader) -> Any:
    kind, arguments, keywords = _constructor(state.parent, loader)
    loader.code.load()
    module, weights = kind(*arguments, **keywords), loader.loads(state.read_bytes())
    missing = sorted(module.state_dict().keys() - weights.keys())
    if missing:  # set_state would leave them random.
        raise Unusable(f"The checkpoint has no weight {missing[0]}. Check that --code is the file used in training.")
    module.set_state(weights)
    return module.eval()


def _pipelines(job: Dict[str, Any], script: Script, loader: Loader) -> List[Any]:
    """Those of several agents are rebuilt for the chosen one alone."""
    if not job["pipelines"]:
        config = AlgorithmConfig().environment(normalize_actions=False, clip_actions=False)
        environment = offline_ray.gym.vector.SyncVectorEnv([script.environment])
        return [config.build_env_to_module_connector(environment), config.build_module_to_env_connector(environment)]
    pipelines = []
    for folder in map(Path, job["pipelines"]):
        kind, _, keywords = _constructor(folder, loader)
        pieces = [
            (piece, arguments, {key: False if key == "multi_agent" else value for key, value in settings.items()})
            for piece, arguments, settings in keywords["connectors"]
            if piece.__name__ not in _AGENT_MAPPINGS
        ]
        pipelines.append(kind(script.observation_space, script.action_space, connectors=pieces))
        for state in folder.glob("MeanStdFilter/state.pkl"):
            by_agent = {str(agent): each for agent, each in loader.loads(state.read_bytes()).items()}
            pipelines[-1].set_state({"MeanStdFilter": {None: by_agent[str(job["agent"])]}})
    return pipelines


def _outputs(module: Any, result: Dict[str, Any], script: Script) -> Tuple[List[Any], bool]:
    """A stock distribution's inputs where there are any, else the action itself; and which of the two."""
    if "actions" in result:
        return spaces.tensors(script.action_space, result["actions"]), True
    inputs, kind = result["action_dist_inputs"], module.get_inference_action_dist_cls()
    if all(each.__module__.startswith(("ray.", "abc", "builtins")) for each in kind.__mro__):
        return [inputs], False
    return spaces.tensors(script.action_space, kind.from_logits(inputs).to_deterministic().sample()), True


def _trace(module: Any, batch: Dict[str, Any], script: Script, folder: Path) -> Dict[str, Any]:
    space, memory = script.observation_space, batch.get("state_in", [])
    initial = [torch.as_tensor(part).detach() for part in tree.flatten(module.get_initial_state())]
    example = Tensors(spaces.tensors(space, batch["obs"]), state=tree.flatten(memory), initial_state=initial)

    def forward(given: Tensors) -> Tensors:
        inputs = {**batch, "obs": spaces.like(space, batch["obs"], given.observation)}
        if given.state:
            inputs["state_in"] = tree.unflatten_as(memory, given.state)
        result = module.forward_inference(inputs)
        next_state = tree.flatten(result.get("state_out", []))
        return given._replace(outputs=_outputs(module, result, script)[0], next_state=next_state)

    # The dueling head's mean skips infinities by way of NaN, which has no ONNX form. Where a network has any, the
    # plain mean differs, and the export is refused.
    nan_to_num = torch.nan_to_num
    torch.nan_to_num = lambda x, *rest, **named: (
        x if named.get("neginf") is torch.nan else nan_to_num(x, *rest, **named)
    )
    torch.Tensor.nanmean = torch.Tensor.mean
    return torch_graphs.trace(module, example, forward, folder)
