"""Names the RLlib settings that are ignored when a policy is restored. sb2jvm's own process imports this too."""

import re

IGNORED_SETTINGS_PATTERN = re.compile(
    r"env(_config|_task_fn)?|(observation|action)_space|callbacks.*|multiagent|policies.*|policy_map.*|count_steps_by|"
    r"evaluation_.*|custom_eval.*|(in|out)put.*|off_policy_.*|logger_.*|log_level|monitor|(record|render)_env|"
    r"num_(gpus|cpus|envs|aggregation|multi_gpu).*|_fake_gpus|remote_.*|sample_async|custom_resources.*|"
    r"(soft_)?horizon|no_done_at_end|rollout_fragment_length|sample_batch_size|batch_mode|algo_class|"
    r"(local_)?tf_session_args|replay_buffer_config|buffer_size|simple_optimizer|torch_compile.*"
)
"""These settings concern the environment, other policies, machines or logs, so restoring leaves them at defaults."""
