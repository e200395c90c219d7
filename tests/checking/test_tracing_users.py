"""Tests `--python` with real trainers as users meet it: with their own files, their mistakes, and `verify`."""

import json
import subprocess
import sys

import pytest

from cases import case, refusal, run
from environments.build import interpreter
from forgeries import reference, with_attributes
from interpreters import python_for, with_trainer
from onnx_replay import assert_parity

pytestmark = pytest.mark.trainers

OWN_POLICY = "sb3/a2c-custom-policy"
LAST_LINE = "        self.mlp_extractor = Gated(self.features_dim)\n"
FORWARD = "return self.actor(features)"


def case_with_edited_code(name, folder, old, new):
    """Returns a copy of a corpus case, with `old` replaced by `new` in the file that defines its network."""
    copy = case(name).copied_to(folder / name)
    code = copy.folder / copy.facts["code"]
    assert old in code.read_text()
    code.write_text(code.read_text().replace(old, new))
    return copy


def export_refusal(case, folder, *options):
    message = refusal("export", case.checkpoint, "-o", folder / "out.onnx", *case.options, *options)
    assert not (folder / "out.onnx").exists()
    assert "Traceback" not in message
    return message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (FORWARD, "return self.actor(torch.as_tensor(features.detach().numpy()))", "gated_policy.py, line 20, a value"),
        (FORWARD, f"{FORWARD} + torch.randn_like(features[:, :1])", "is random"),
        (
            LAST_LINE,
            f"{LAST_LINE}\n    def predict(self, observation, *rest, **named):\n"
            "        return super().predict(observation / 2, *rest, **named)\n",
            "its own `predict` in gated_policy.py, line",
        ),
        ("nn.Linear(features, 16)", "nn.Linear(features, 18)", "size mismatch"),
    ],
    ids=["numpy", "noise", "predict", "sizes"],
)
def test_what_a_trace_cannot_hold_is_refused(old, new, words, tmp_path):
    changed = case_with_edited_code(OWN_POLICY, tmp_path, old, new)
    assert words in export_refusal(changed, tmp_path, *with_trainer(changed))


@pytest.mark.ray
def test_an_old_torch_traces_both_sides_of_a_branch_and_refuses_a_number(tmp_path):
    """The test's branch halves the logits, which changes no argmax, so the recorded actions still apply."""
    recurrent, code = case("marllib/mappo-gru-mask-state"), tmp_path / "models.py"
    model = """from marllib.marl.models.zoo.rnn.cc_rnn import CentralizedCriticRNN
class Own(CentralizedCriticRNN):
    def forward(self, *arguments):
        scores, state = super().forward(*arguments)
        return {}, state
"""
    options = ["--python", python_for(recurrent), "--code", code]
    code.write_text(model.format("scores / max(scores.max().item(), 1e7)"))
    assert "models.py, line 5, a value" in export_refusal(recurrent, tmp_path, *options)
    code.write_text(model.format("scores / 2 if state[0].sum() > 0 else scores"))
    assert_parity(recurrent, recurrent.export(tmp_path / "out.onnx", *options))


def test_a_step_of_the_users_own_is_refused(tmp_path):
    own_step = "proba_step, value = LstmPolicy.proba_step, LstmPolicy.value\n\n"
    own_step += "    def step(self, obs, *rest, **named):\n        return LstmPolicy.step(self, -obs, *rest, **named)"
    old = "step, proba_step, value = LstmPolicy.step, LstmPolicy.proba_step, LstmPolicy.value"
    changed = case_with_edited_code("sb2/ppo2-custom-gru", tmp_path, old, own_step)
    assert "would differ from that of the trainer" in export_refusal(changed, tmp_path, *with_trainer(changed))


def test_an_operator_beyond_the_set_is_named(tmp_path):
    transposed = "return torch.conv_transpose1d(self.actor(features)[:, None], torch.full((1, 1, 1), 0.5))[:, 0]"
    changed = case_with_edited_code(OWN_POLICY, tmp_path, FORWARD, transposed)
    result = run("export", changed.checkpoint, "-o", tmp_path / "out.onnx", *changed.options, *with_trainer(changed))
    assert "uses ConvTranspose, so this file runs on ONNX Runtime only" in result.output


def test_a_missing_module_asks_for_the_code(tmp_path):
    own = case(OWN_POLICY)
    message = export_refusal(own, tmp_path, "--python", python_for(own))
    assert "No module named 'gated_policy'" in message
    assert "pass its file with --code" in message


def test_renamed_code_and_a_command_on_the_path_give_the_same_bytes(tmp_path, monkeypatch):
    own = case(OWN_POLICY)
    usual = own.export(tmp_path / "usual.onnx", *with_trainer(own))
    moved = own.copied_to(tmp_path / "moved")
    code = (moved.folder / own.facts["code"]).rename(moved.folder / "my networks.py")
    monkeypatch.setenv("PATH", str(python_for(own).parent))
    monkeypatch.chdir(moved.folder)
    assert (
        moved.export(tmp_path / "moved.onnx", "--python", "python", "--code", code.name).read_bytes()
        == usual.read_bytes()
    )
    assert not list(moved.folder.rglob("__pycache__"))


def test_code_in_a_package_gets_the_name_that_the_pickle_uses(tmp_path):
    copy = case("sb3/ppo-custom-residual").copied_to(tmp_path / "sb3" / "case")
    (copy.folder / "utils").mkdir()
    code = (copy.folder / copy.facts["code"]).rename(copy.folder / "utils" / "utils.py")
    code.with_name("widths.py").write_text("WIDTH = 16\n")
    code.write_text("from utils.widths import WIDTH\n" + code.read_text().replace("int = 16", "int = WIDTH"))
    pickled = b"(Vfeatures_extractor_class\ncutils.utils\nResidualExtractor\nVnet_arch\n(I16\nI12\nld."
    copy.checkpoint.write_bytes(with_attributes(copy.checkpoint, policy_kwargs=pickled))
    assert_parity(copy, copy.export(tmp_path / "out.onnx", "--python", python_for(copy), "--code", code))


def test_bytecode_of_another_python_gives_way_to_the_code(tmp_path):
    by_value, older = case("sb3/sac-custom-attention"), interpreter("sb3_legacy")
    assert "Another version of Python" in export_refusal(by_value, tmp_path, "--python", older)
    code = tmp_path / "attention.py"
    code.write_text((by_value.folder / by_value.facts["code"]).read_text().replace("gymnasium", "gym"))
    assert_parity(by_value, by_value.export(tmp_path / "out.onnx", "--python", older, "--code", code))


def test_a_wrong_activation_is_found_out(tmp_path):
    tanh = case("sb2/ppo2-zip-named-pkl")
    (tmp_path / "model.zip").write_bytes(with_attributes(tanh.checkpoint, policy=reference("mine.Policy")))
    (tmp_path / "mine.py").write_text("from stable_baselines.common.policies import MlpPolicy as Policy\n")
    wrong = ["export", tmp_path / "model.zip", "-o", tmp_path / "out.onnx", "--activation", "relu"]
    assert run(*wrong).exit_code == 0
    message = refusal(*wrong, "--python", python_for(tanh), "--code", tmp_path / "mine.py")
    assert "would differ from that of the trainer" in message
    assert "--activation" in message


def test_verify_asks_the_trainer_without_loading_tensorflow(tmp_path):
    normalised = case("sb2/ppo2-normalize-then-stack")
    exports = [
        normalised.export(tmp_path / "right.onnx"),
        normalised.export(tmp_path / "raw.onnx", "--no-vec-normalize"),
    ]
    for export, status in zip(exports, (0, 1), strict=True):
        words = [
            "verify",
            export,
            "--checkpoint",
            normalised.checkpoint,
            *normalised.options,
            *with_trainer(normalised),
        ]
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "sb2jvm", *words], capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout
        assert "shares export's idea of the wrappers" in done.stdout
        assert " tensorflow\n" not in done.stderr


@pytest.mark.ray
def test_a_model_that_the_training_script_registers_is_found_in_the_code(tmp_path):
    registration = 'ModelCatalog.register_custom_model("masked_policy", MaskedPolicy)'
    changed = case_with_edited_code("rllib/ray18-ppo-custom-mask", tmp_path, registration, "")
    assert "No model is registered as 'masked_policy'" in export_refusal(
        changed, tmp_path, "--python", python_for(changed)
    )
    assert_parity(changed, changed.export(tmp_path / "out.onnx", *with_trainer(changed)))


@pytest.mark.ray
def test_weights_that_the_code_does_not_build_are_refused(tmp_path):
    changed = case_with_edited_code(
        "rllib/ray086-ppo-custom-mask", tmp_path, 'activation="elu"', 'activation="elu", use_bias=False'
    )
    assert "not those of the network that the code builds" in export_refusal(changed, tmp_path, *with_trainer(changed))


@pytest.mark.ray
@pytest.mark.current_ray
def test_the_users_environment_is_never_imported(tmp_path, monkeypatch):
    own = case("rllib/ray253-custom-model-imports-env")
    monkeypatch.setenv("MARK", str(tmp_path / "imported"))  # The environment's module writes this file.
    own.export(tmp_path / "out.onnx", *with_trainer(own))
    assert not (tmp_path / "imported").exists()


@pytest.mark.ray
@pytest.mark.current_ray
def test_a_package_that_cannot_be_imported_is_named_as_the_cause(tmp_path):
    own = case("rllib/ray253-custom-model-imports-env").copied_to(tmp_path / "rllib" / "ray253-copy")
    (own.folder / "game" / "__init__.py").write_text("import absent_simulator\n")
    message = export_refusal(own, tmp_path, *with_trainer(own))
    assert "No module named 'absent_simulator'" in message
    assert "outside the package" in message
    assert "release of RLlib" not in message


@pytest.mark.ray
def test_a_model_whose_arguments_were_not_saved_leads_to_params_json(tmp_path):
    constructor = "def __init__(self, *arguments):"
    changed = case_with_edited_code(
        "rllib/ray110-custom-model-no-params", tmp_path, constructor, constructor[:-2] + ", width):"
    )
    assert "to a params.json beside the checkpoint" in export_refusal(changed, tmp_path, *with_trainer(changed))
    model = {"custom_model": "handover", "custom_model_config": {"width": 3}, "fcnet_hiddens": [12, 10]}
    changed.checkpoint.with_name("params.json").write_text(json.dumps({"framework": "torch", "model": model}))
    assert_parity(changed, changed.export(tmp_path / "out.onnx", *with_trainer(changed)))


@pytest.mark.ray
@pytest.mark.current_ray
def test_a_copy_of_rays_masking_module_is_traced(tmp_path):
    copy = case("rllib/ray261-example-action-masking").copied_to(tmp_path / "rllib" / "ray261-copy")
    (arguments,) = copy.folder.rglob("default_policy/class_and_ctor_args.pkl")
    arguments.write_bytes(arguments.read_bytes().replace(b"ray.rllib.examples.", b"own.rllib.examples."))
    code = tmp_path / "masking.py"
    code.write_text("from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule\n")
    export = copy.export(tmp_path / "out.onnx", *with_trainer(copy), "--code", code)
    assert b"was traced" in export.read_bytes()
    assert_parity(copy, export)


@pytest.mark.ray
def test_a_policy_class_of_an_unnamed_algorithm_loads(tmp_path):
    renamed = case("rllib/ray113-pg-template")
    assert_parity(renamed, renamed.export(tmp_path / "out.onnx", *with_trainer(renamed)))


@pytest.mark.ray
def test_a_marllib_model_of_the_users_own_is_traced(tmp_path):
    recurrent, code = case("marllib/mappo-gru-mask-state"), tmp_path / "models.py"
    code.write_text(
        "from marllib.marl.models.zoo.rnn.cc_rnn import CentralizedCriticRNN\nclass Own(CentralizedCriticRNN): pass\n"
    )
    assert_parity(recurrent, recurrent.export(tmp_path / "out.onnx", "--python", python_for(recurrent), "--code", code))
